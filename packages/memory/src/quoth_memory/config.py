"""The settings of search and of packing."""

from dataclasses import dataclass, fields, replace
from typing import Any, get_args

from quoth_core import InputError
from quoth_core._internal import SoftLimit

from .types import SearchMode

DEFAULT_TOTAL, _DEFAULT_REPLY = SoftLimit(4096), SoftLimit(512)


@dataclass(frozen=True, kw_only=True)
class RetrievalConfig:
    """The settings of a search. Rewriting and HyDE each cost a model call."""

    search_mode: SearchMode = "hybrid"
    use_instruct: bool = True
    """Embed the query with the prefix that the embedder wants, if it wants one."""
    use_rewrite: bool = False
    """Also search with a model's rewording of the query, made to stand alone."""
    use_hyde: bool = False
    """Also search with an answer that a model drafts."""
    memory_gate: bool = True
    """Rank bare questions below statements. They are still stored and found."""
    embedder_timeout: float | None = 15
    """Seconds after which an embedder counts as down. None means no limit."""
    min_relevance: float = 0
    """Find nothing unless a line matches at least this well, from 0 to 1."""

    def __post_init__(self) -> None:
        check_mode(self.search_mode)
        check_relevance(self.min_relevance)
        seconds = self.embedder_timeout
        if seconds is not None and not (type(seconds) in (int, float) and seconds > 0):
            raise InputError(f"embedder_timeout is seconds above 0, or None, not {seconds!r:.60}.")


def check_relevance(value: float) -> None:
    """Raise `InputError` unless this is a number from 0 to 1."""
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise InputError(f"min_relevance is a number from 0 to 1, not {value!r:.60}.")


def check_mode(mode: SearchMode) -> SearchMode:
    """Return a search mode, or raise `InputError`."""
    if mode not in get_args(SearchMode):
        raise InputError(f"There is no search mode {mode!r}. Use hybrid, dense or lexical.")
    return mode


@dataclass(frozen=True)
class Budget:
    """A token budget for one model call. `reply` is kept for the reply and sent as its limit.

    `recall`, `history` and `question` are upper limits. None means whatever is left. If `reply` is
    left out, a model that reasons may go past it: up to `total` if that is given, else without end.
    `outdated` is the most of `recall` that goes to lines that were corrected later.
    """

    total: int = DEFAULT_TOTAL
    reply: int = _DEFAULT_REPLY
    recall: int = 800
    history: int | None = None
    question: int | None = None
    outdated: int | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            is_switch = field.name == "outdated" and isinstance(value, bool)  # True would be 1.
            is_count = isinstance(value, int) and value >= 0 and not is_switch
            if value is not field.default and not is_count:
                raise InputError(f"A budget's {field.name} is a number of tokens, not {value!r}.")


def with_total(budget: Budget, total: int) -> Budget:
    """Return a budget with another total, and at most a quarter of that for the reply."""
    reply = min(budget.reply, Budget(total).total // 4)
    is_default = isinstance(budget.reply, SoftLimit)
    return replace(budget, total=total, reply=SoftLimit(reply) if is_default else reply)


def as_budget(budget: Budget | int, provider: Any = None) -> Budget:
    """Return a `Budget`. A plain number is the total, with at most a quarter for the reply.

    A budget never raises the `provider`'s own limit on a reply.
    """
    if not isinstance(budget, Budget):
        budget = with_total(Budget(), budget)
    own = getattr(provider, "max_output_tokens", None)
    return replace(budget, reply=min(own, budget.reply)) if type(own) is int else budget


def reply_limit(budget: Budget, prompt_tokens: int, enough: int | None = None) -> int | None:
    """Return a request's output limit. `enough` is what its answer needs, if that is known.

    It is soft as far as the budget allows: reasoning may take what the user has not ruled out.
    """
    limit = min(filter(None, (enough, budget.reply)), default=None)
    if limit is None:
        return None
    if budget.reply and not isinstance(budget.reply, SoftLimit):
        return SoftLimit(limit, budget.reply) if limit < budget.reply else budget.reply
    is_open = isinstance(budget.total, SoftLimit)
    return SoftLimit(limit, None if is_open else max(budget.total - prompt_tokens, limit))
