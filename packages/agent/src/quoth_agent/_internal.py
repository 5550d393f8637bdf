"""What Quoth's other packages need from the agent. Users are promised none of it."""

from .optimizer.cases import read_cases
from .optimizer.search import optimize
from .parts import ContextMode, ExtractMode
from .serving import ServedConversation
from .tables import SCHEMA

__all__ = ["SCHEMA", "ContextMode", "ExtractMode", "ServedConversation", "optimize", "read_cases"]
