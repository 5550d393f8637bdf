"""What Quoth's other packages need from memory. Users are promised none of it."""

from .config import with_total
from .context.packing import PromptParts
from .context.recalled_lines import render_hits
from .driven import DrivenMemory
from .errors import describe_error
from .facts.statements import ExtractionPrompt
from .model_calls import BudgetedModel
from .records import ScopeRecords
from .search.rewriting import RewritePrompt
from .sharing import SharedMemories
from .storage.tables import SCHEMA
from .storage.writing import MAX_TEXT
from .text.tokens import TokenCounter
from .text.words import key_terms

__all__ = [
    "MAX_TEXT",
    "SCHEMA",
    "BudgetedModel",
    "DrivenMemory",
    "ExtractionPrompt",
    "PromptParts",
    "RewritePrompt",
    "ScopeRecords",
    "SharedMemories",
    "TokenCounter",
    "describe_error",
    "key_terms",
    "render_hits",
    "with_total",
]
