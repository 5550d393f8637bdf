"""What Quoth's other packages need from session. Users are promised none of it."""

from .calling import rewriting_tool_errors
from .errors import HistoryRepeatedError
from .loop import LoopOptions
from .prompts import RESUME
from .serving import ChatState, SessionChecks
from .storage.references import ConversationReference
from .storage.tables import SCHEMA

__all__ = [
    "RESUME",
    "SCHEMA",
    "ChatState",
    "ConversationReference",
    "HistoryRepeatedError",
    "LoopOptions",
    "SessionChecks",
    "rewriting_tool_errors",
]
