"""What Quoth's other packages need from workflows. Users are promised none of it."""

from .jobs.app import BaseApp
from .jobs.control import RunControl
from .storage.browsing import RunBrowser
from .storage.info import Status
from .storage.tables import SCHEMA

__all__ = ["SCHEMA", "BaseApp", "RunBrowser", "RunControl", "Status"]
