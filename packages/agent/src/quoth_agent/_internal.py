"""What Quoth's other packages need from the agent. Users are promised none of it."""

from .records import list_sessions, read_calls, read_stack
from .stack import Frame
from .tables import SCHEMA

__all__ = ["SCHEMA", "Frame", "list_sessions", "read_calls", "read_stack"]
