"""What Quoth's other packages need from learn. Users are promised none of it."""

from .browsing import LearnBrowser
from .measuring.history import ReportSummary
from .optimizer.search import Search, Trial
from .optimizer.teaching import rewritten
from .tables import SCHEMA

__all__ = ["SCHEMA", "LearnBrowser", "ReportSummary", "Search", "Trial", "rewritten"]
