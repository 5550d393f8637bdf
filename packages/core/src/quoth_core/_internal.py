"""What Quoth's other packages need from core. Users are promised none of it."""

from .adapters import adapter_for, per_type
from .files import read_text
from .layout import Layout
from .media import ATTACHABLE, is_attachment
from .messages import as_matched, format_cost
from .printable import escape_controls
from .prompting.runner import PromptRunner
from .prompting.tasks import Task
from .prompts import compose
from .providers.base import as_provider, exchange, given_as
from .providers.batching import batch_senders
from .providers.calls import SingleCall
from .providers.describing import Tools, as_function, describe, tools_by_name
from .providers.embedder import EmbedderChoice
from .providers.limits import SoftLimit, TrialLimit
from .providers.plugins import ProviderChoice, as_embedder, require
from .providers.prices import cost_at, is_amount, with_cost
from .providers.schemas import Dialect, SchemaRewriter
from .providers.settings import Settings as CallSettings
from .providers.tokenizing import load_tokenizer
from .replies.parsing import Output
from .replies.reader import ReplyReader
from .replies.schemas import Schema, decode_keeping_digits
from .runtime.approval import StoringApprover, Verdict
from .runtime.drivers import ASYNC, SYNC, Driver, run_sync
from .runtime.journal import (
    RemoteWork,
    Restorable,
    Step,
    current_journal,
    request_identity,
    request_recorder,
)
from .runtime.observers import is_observed, span
from .runtime.parking import wait_parked
from .runtime.processes import run_process
from .runtime.reuse import reusing_replies
from .runtime.review import Review, Reviewer, ReviewRequest
from .runtime.streams import emit
from .runtime.usage import Spending, allows_a_call, require_price
from .throttling.buckets import Allowance
from .throttling.listening import RequestListener
from .toolspec import FromDocstring

__all__ = [
    "ASYNC",
    "ATTACHABLE",
    "SYNC",
    "Allowance",
    "CallSettings",
    "Dialect",
    "Driver",
    "EmbedderChoice",
    "FromDocstring",
    "Layout",
    "Output",
    "PromptRunner",
    "ProviderChoice",
    "RemoteWork",
    "ReplyReader",
    "RequestListener",
    "Restorable",
    "Review",
    "ReviewRequest",
    "Reviewer",
    "Schema",
    "SchemaRewriter",
    "SingleCall",
    "SoftLimit",
    "Spending",
    "Step",
    "StoringApprover",
    "Task",
    "Tools",
    "TrialLimit",
    "Verdict",
    "adapter_for",
    "allows_a_call",
    "as_embedder",
    "as_function",
    "as_matched",
    "as_provider",
    "batch_senders",
    "compose",
    "cost_at",
    "current_journal",
    "decode_keeping_digits",
    "describe",
    "emit",
    "escape_controls",
    "exchange",
    "format_cost",
    "given_as",
    "is_amount",
    "is_attachment",
    "is_observed",
    "load_tokenizer",
    "per_type",
    "read_text",
    "request_identity",
    "request_recorder",
    "require",
    "require_price",
    "reusing_replies",
    "run_process",
    "run_sync",
    "span",
    "tools_by_name",
    "wait_parked",
    "with_cost",
]
