"""Usage totals for a block of code, and limits that stop a runaway.

A workflow replays the calls that it made before a restart, so no meter sees them. It reports them
with `Spending.count_earlier` instead, and they count towards the limits.
"""

import math
import threading
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from ..errors import InputError, UsageLimitError
from ..messages import Usage, add_costs, format_cost
from .observers import Span, observing


class Spending(NamedTuple):
    """The totals that limits apply to. The `cost` is None if that of any call is unknown."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0

    @classmethod
    def of(cls, calls: int, usage: Usage) -> Self:
        """Return the totals of `calls` that took `usage`."""
        cost = usage.cost if calls or usage.total_tokens else usage.cost or 0.0
        return cls(calls, usage.input_tokens, usage.output_tokens, cost)

    @property
    def total_tokens(self) -> int:
        """The sum of input and output tokens."""
        return self.input_tokens + self.output_tokens

    def plus(self, other: "Spending", times: int = 1) -> "Spending":
        """Return these totals with `other` added, or with `times=-1` taken away."""
        return Spending(
            self.calls + other.calls * times,
            self.input_tokens + other.input_tokens * times,
            self.output_tokens + other.output_tokens * times,
            add_costs(self.cost, other.cost and other.cost * times),
        )

    def check(self, limits: "UsageLimits", earlier: str = "") -> None:
        """Raise `UsageLimitError` unless another call may start after these totals."""
        for name, limit in vars(limits).items():
            if limit is None:
                continue
            if (spent := getattr(self, name)) is None:
                raise UsageLimitError(
                    "Stopped before the next model call: the cost of an earlier one is unknown, so "
                    f"the limit of {format_cost(limit)} cannot be kept. Its model had no known "
                    "price, or its server counted no tokens. Limit calls or tokens instead."
                )
            if spent >= limit:
                show = format_cost if name == "cost" else str
                raise UsageLimitError(
                    f"Stopped before the next model call: {name} is at {show(spent)}{earlier}, and "
                    f"its limit is {show(limit)}. Raise UsageLimits({name}=...) to allow more."
                )

    def count_earlier(
        self, key: Hashable, around: Sequence[Hashable] = (), *, only_cost: bool = False
    ) -> None:
        """Count these totals, of the earlier attempts of a run or a step, towards the limits here.

        A meter counts them under `key` once, and not at all if it has counted one of the runs or
        steps `around` it, whose totals include it.
        """
        for meter in _meters.get():
            with meter._lock:
                if not any(outer in meter._counted for outer in around):
                    new = self.plus(meter._counted.get(key, Spending()), -1)
                    meter._earlier = meter._earlier.plus(
                        Spending(cost=new.cost) if only_cost else new
                    )
                    meter._counted[key] = self

    def mark_counted(self, key: Hashable) -> None:
        """Note that a run ends with these totals, so that its next attempt adds none again."""
        for meter in _meters.get():
            with meter._lock:
                if key in meter._counted:
                    meter._counted[key] = self


@dataclass(frozen=True, kw_only=True)
class UsageLimits:
    """Limits on calls, tokens and `cost` in dollars. Once one is reached, no model call starts."""

    calls: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cost: float | None = None

    def __post_init__(self) -> None:
        cost = self.cost
        if cost is not None and (not isinstance(cost, int | float) or math.isnan(cost)):
            raise InputError(f"UsageLimits(cost=) is a number of dollars, not {cost!r:.80}.")


def require_price(limits: UsageLimits | None, provider: Any) -> None:
    """Raise `UsageLimitError` if there is a limit on cost that `provider` could not be held to."""
    if limits and limits.cost is not None and (unpriced := provider._unpriced()):
        raise UsageLimitError(
            f"The price of {unpriced} is unknown, so a limit of {format_cost(limits.cost)} cannot "
            "be kept. Set the provider's prices to Prices(input=..., output=...), in dollars for a "
            f"million tokens, or for a command set QUOTH_PRICES={unpriced}=INPUT,OUTPUT."
        )


class UsageMeter:
    """The `calls` started and the `usage` reported so far.

    `answered_by` counts the calls of prompt functions that a `model`, the `examples` alone or a
    `person` answered.
    """

    def __init__(self, limits: UsageLimits | None) -> None:
        self.calls = 0
        self.usage: Usage = Usage()
        self.answered_by: Counter[str] = Counter()
        self._cost: float | None = 0.0
        self._earlier = Spending()
        self._counted: dict[Hashable, Spending] = {}
        """For each run or step of a workflow, how much of its spending this meter has counted."""
        self._limits = limits
        self._lock = threading.Lock()

    @property
    def cost(self) -> float | None:
        """The dollars spent so far, or None if the cost of any call is unknown."""
        return self._cost

    @contextmanager
    def _watch(self, work: Span) -> Iterator[None]:
        if work.kind != "model":
            yield
            if work.kind == "prompt":
                with self._lock:
                    self.answered_by[work.data.get("answered_by", "model")] += 1
            return
        require_price(self._limits, work.data["provider"])
        with self._lock:
            self._check(self.calls)
            self.calls += 1
        try:
            yield
        except UsageLimitError:  # An inner block's limit, or a second check: no call was made.
            with self._lock:
                self.calls -= 1
            raise
        usage = work.data["reply"].usage
        with self._lock:
            self._cost = add_costs(self._cost, usage.cost)
            self.usage += usage
            if self.usage.cost != self._cost:  # A sum passes over a reply that counted nothing.
                self.usage = replace(self.usage, cost=self._cost)

    def _check(self, calls: int) -> None:
        if self._limits:
            usage, earlier = self.usage, self._earlier
            now = Spending(calls, usage.input_tokens, usage.output_tokens, self._cost)
            note = " with what the run spent before" if any(earlier) else ""
            now.plus(earlier).check(self._limits, note)


_meters: ContextVar[tuple[UsageMeter, ...]] = ContextVar("quoth_limited_meters", default=())


@contextmanager
def track_usage(limits: UsageLimits | None = None) -> Iterator[UsageMeter]:
    """Count the model calls of a block, with those of its tasks and of `map`. Blocks nest."""
    meter = UsageMeter(limits)
    token = _meters.set((*_meters.get(), meter) if limits else _meters.get())
    try:
        with observing(meter._watch):
            yield meter
    finally:
        _meters.reset(token)


def check_limits_again() -> None:
    """Raise `UsageLimitError` if a limit was reached while this model call waited to be sent."""
    for meter in _meters.get():
        with meter._lock:
            meter._check(-1 - meter._earlier.calls)  # It has its place among the calls already.


def allows_a_call(provider: Any) -> bool:
    """Return whether the limits in force here would let a call to `provider` start."""
    try:
        for meter in _meters.get():
            require_price(meter._limits, provider)
            with meter._lock:
                meter._check(meter.calls)
    except UsageLimitError:
        return False
    return True
