"""A conversation in which a model works with tools to a typed answer."""

from .errors import SessionError, TurnLimitError
from .events import RunFinished, TextDelta, ToolFinished, ToolStarted
from .session import Session

__all__ = [
    "RunFinished",
    "Session",
    "SessionError",
    "TextDelta",
    "ToolFinished",
    "ToolStarted",
    "TurnLimitError",
]
