"""What Quoth's other packages need from the agent. Users are promised none of it."""

from .optimizer.cases import read_cases
from .optimizer.search import Outcome, Step, optimize
from .parts import ContextMode, ExtractMode
from .profile import TaskName, profile_for
from .records import list_sessions, read_calls
from .tables import SCHEMA

__all__ = [
    "SCHEMA",
    "ContextMode",
    "ExtractMode",
    "Outcome",
    "Step",
    "TaskName",
    "list_sessions",
    "optimize",
    "profile_for",
    "read_calls",
    "read_cases",
]
