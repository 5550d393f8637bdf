"""What Quoth's other packages need from memory. Users are promised none of it."""

from .claims import EXTRACT_INSTRUCTIONS, Claim, extraction_request, read_claims
from .config import as_budget
from .counting import Counter
from .embedders import EmbedderChoice
from .extracting import EXTRACT_BATCH, count_unextracted, extract
from .facts import read_facts
from .packing import pack
from .reading import (
    read_by_id,
    read_history,
    read_messages,
    read_receipts,
    read_scopes,
    read_sessions,
    read_stats,
    save_receipt,
)
from .receipts import Cut, Line
from .rewriting import REWRITE_INSTRUCTIONS, rewrite_request
from .searching import recall_limit, retrieve
from .tables import SCHEMA
from .values import explain
from .words import key_terms
from .writing import MAX_TEXT, add_message, open_session, scope_lock

__all__ = [
    "EXTRACT_BATCH",
    "EXTRACT_INSTRUCTIONS",
    "MAX_TEXT",
    "REWRITE_INSTRUCTIONS",
    "SCHEMA",
    "Claim",
    "Counter",
    "Cut",
    "EmbedderChoice",
    "Line",
    "add_message",
    "as_budget",
    "count_unextracted",
    "explain",
    "extract",
    "extraction_request",
    "key_terms",
    "open_session",
    "pack",
    "read_by_id",
    "read_claims",
    "read_facts",
    "read_history",
    "read_messages",
    "read_receipts",
    "read_scopes",
    "read_sessions",
    "read_stats",
    "recall_limit",
    "retrieve",
    "rewrite_request",
    "save_receipt",
    "scope_lock",
]
