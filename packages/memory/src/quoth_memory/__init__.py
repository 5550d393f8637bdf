"""Memory that finds the right line, fits a token budget and shows a receipt."""

from . import types as types
from .config import Budget, RetrievalConfig
from .errors import BudgetError, EmbedderError
from .lance import LanceVectorStore
from .local import LocalEmbedder
from .memory import Memory
from .packing import Packed
from .receipts import ContextReceipt
from .types import VectorHit, VectorQuery, VectorRecord, VectorStore

__all__ = [
    "Budget",
    "BudgetError",
    "ContextReceipt",
    "EmbedderError",
    "LanceVectorStore",
    "LocalEmbedder",
    "Memory",
    "Packed",
    "RetrievalConfig",
    "VectorHit",
    "VectorQuery",
    "VectorRecord",
    "VectorStore",
]
