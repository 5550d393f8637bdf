"""What Quoth's other packages need from core. Users are promised none of it."""

from .adapters import adapter_for, per_type
from .approval import Approver, DrivenApprover, Verdict, denial
from .batch import AsyncBatch
from .calls import as_context, single_call
from .decorator import PromptRunner
from .drivers import ASYNC, SYNC, Driver, run_sync
from .errors import (
    ArgumentError,
    InputError,
    JournalError,
    MissingExtraError,
    UnsupportedModeError,
)
from .files import read_text
from .finder import without_reasoning
from .journal import (
    Journal,
    Restorable,
    Step,
    changed_objects,
    current_journal,
    recorded,
    reject,
    step_key,
    will_change,
)
from .messages import Finish, request_digest
from .observers import Span, observing, process_observers, span
from .parsing import Output, output_for
from .plugins import Choice, choose_provider, require
from .processes import Finished, run_process
from .prompts import inline
from .provider import as_provider, exchange
from .schemas import OPENAI, Dialect, as_object, enforceable, inlined, needs_wrapper
from .streams import AsyncStream, Stream, emit
from .tasks import OnText, Task, answer, compose, read_value
from .tokenizing import load_tokenizer
from .toolspec import Tools, as_function, describe, describe_all, named_tools
from .usage import check_limits

__all__ = [
    "ASYNC",
    "OPENAI",
    "SYNC",
    "Approver",
    "ArgumentError",
    "AsyncBatch",
    "AsyncStream",
    "Choice",
    "Dialect",
    "DrivenApprover",
    "Driver",
    "Finish",
    "Finished",
    "InputError",
    "Journal",
    "JournalError",
    "MissingExtraError",
    "OnText",
    "Output",
    "PromptRunner",
    "Restorable",
    "Span",
    "Step",
    "Stream",
    "Task",
    "Tools",
    "UnsupportedModeError",
    "Verdict",
    "adapter_for",
    "answer",
    "as_context",
    "as_function",
    "as_object",
    "as_provider",
    "changed_objects",
    "check_limits",
    "choose_provider",
    "compose",
    "current_journal",
    "denial",
    "describe",
    "describe_all",
    "emit",
    "enforceable",
    "exchange",
    "inline",
    "inlined",
    "load_tokenizer",
    "named_tools",
    "needs_wrapper",
    "observing",
    "output_for",
    "per_type",
    "process_observers",
    "read_text",
    "read_value",
    "recorded",
    "reject",
    "request_digest",
    "require",
    "run_process",
    "run_sync",
    "single_call",
    "span",
    "step_key",
    "will_change",
    "without_reasoning",
]
