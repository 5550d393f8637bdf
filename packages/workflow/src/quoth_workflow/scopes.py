"""Steps in progress. They form a tree, and each finds the records of the steps inside it."""

from __future__ import annotations

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from quoth_core import Reply
from quoth_core._internal import Driver

from .arguments import difference, digest
from .errors import MismatchError, WorkflowError
from .journal import RunJournal
from .tables import Record, State


class Failure(NamedTuple):
    """A failure that is tried again on resume, unless the program shows that it handled it."""

    record: Record
    problem: str | None = None
    """Why its error could not be replayed."""


@dataclass(eq=False)
class Timer:
    """The deadline of a `wait_for`."""

    record: Record
    overdue: bool
    """It passed before this attempt, so what is on record replays and nothing else may start."""
    timeout: asyncio.Timeout
    struck: bool = False

    @property
    def fired(self) -> bool:
        """Whether it is cancelling what it waits for."""
        return self.struck or self.timeout.expired()

    def strike(self) -> asyncio.CancelledError:
        """What to raise in place of a step that this deadline cuts short."""
        self.struck = True
        return asyncio.CancelledError()


class Attempt:
    """What all scopes share, from entering a `Workflow` to leaving it."""

    def __init__(self, journal: RunJournal) -> None:
        self.journal = journal
        self.active: set[Scope] = set()
        self.branches: set[asyncio.Task[Any]] = set()
        self.on_change: Callable[[], None] | None = None
        """Called when the run may have become idle."""
        self.ending = False
        self.suspended = False

    def waits(self) -> list[Scope] | None:
        """The steps that wait for a reply or for time to pass, if nothing else is going on."""
        active = self.active.copy()
        tips = list(active - {scope.parent for scope in active})
        return tips if tips and all(scope.is_waiting for scope in tips) else None


# In ordinary code only a later step of the same task, or of one that it starts, follows a failure.
_latest: ContextVar[tuple[Failure, ...]] = ContextVar("quoth_failures", default=())


def running_task() -> asyncio.Task[Any] | None:
    """The current task. Sync code has none."""
    loop = asyncio._get_running_loop()
    return asyncio.current_task(loop) if loop else None


class Scope:
    """A step in progress, or the run itself, which has no `record` and no `parent`."""

    count = 0
    is_waiting = False
    closed = False
    stopped = False
    """Something other than an error interrupted it, so its remaining steps are only cleanup."""
    cancelled = False
    timed_out: Timer | None = None
    is_known = False
    """Whether its record has been noted or written while it runs."""
    coroutine: Any = None
    """Of a `@workflow` body."""
    seen: Counter[str] | None = None
    _replies: deque[tuple[Reply, Record]] | None = None

    def __init__(self, attempt: Attempt, parent: Scope | None, record: Record | None) -> None:
        self.attempt, self.journal, self.parent = attempt, attempt.journal, parent
        self.record: Record = record  # type: ignore[assignment]
        self.prefix = f"{record.path}." if record else ""
        self.timers: tuple[Timer, ...] = parent.timers if parent else ()
        self.failures: list[Failure] = []
        self.task = running_task()
        self.cancels = self.task.cancelling() if self.task else 0

    @property
    def detached(self) -> bool:
        """Whether what happens here is cleanup, or has outlived the step, and is not recorded."""
        if self.closed or self.attempt.ending or (self.stopped and self.parent):
            return True
        return self.is_cancelling and self.task is running_task()

    @property
    def is_cancelling(self) -> bool:
        """Whether its task has been cancelled since it began."""
        return self.task is not None and self.task.cancelling() > self.cancels

    def interrupt(self) -> None:
        """A step inside this one was stopped from outside, and has no record."""
        self.stopped, self.cancelled = True, self.is_cancelling

    def cut_short(self, timer: Timer) -> None:
        """`timer` has cancelled a step inside this one. The cleanup that follows is recorded."""
        if self.coroutine and timer in self.timers:
            self.timers = self.timers[: self.timers.index(timer)]
            self.cancels = self.task.cancelling() if self.task else 0

    def stop_timer(self) -> None:
        """If this is a `wait_for`, its step came in time, however long the commit then takes."""
        timer = self.timers[-1]
        if timer.record is self.record and not timer.fired:
            timer.timeout.reschedule(None)

    def where(self) -> str:
        """The line that the nearest workflow body has come to."""
        if frame := getattr(self.coroutine, "cr_frame", None):
            return f"{frame.f_code.co_filename}, line {frame.f_lineno}"
        return self.parent.where() if self.parent else "outside any @workflow function"

    def refuse(self, message: str, kind: type[WorkflowError] = WorkflowError) -> WorkflowError:
        """Stop the run, and give the error to raise."""
        error = kind(f"Run {self.journal.run_id!r} ({self.where()}): {message}")
        self.journal.check(error)
        return error

    def mismatch(self, record: Record, what: str) -> WorkflowError:
        """The error for a step that is not as it was recorded."""
        return self.refuse(
            f"step {record.number}, {record.name}, {what}. The code or its data has changed, or "
            "the body depends on time or chance. Undo the change, or redo the run from here with "
            f"`quoth runs fork RUN --from {record.number}`.",
            MismatchError,
        )

    def at(self, position: int | None, kind: str, name: str, arguments: str) -> Record:
        """The record at a position, by default the next. It has to be of the same call."""
        if position is None:
            position = self.count = self.count + 1
        path = f"{self.prefix}{position}"
        record = self._find(path, kind, name, arguments)
        if (record.kind, record.name, record.arguments) == (kind, name, arguments):
            return record
        unbegun = record.state == "running" and not self._has_inside(record)
        if not record.final and (record.state == "failed" or unbegun):
            # Nothing came of it, so this may be the fix.
            record.kind, record.name, record.arguments = kind, name, arguments
            record.state, record.deadline = "failed", None
            return record
        if record.name != name:
            raise self.mismatch(record, f"is on record, but {name} was called in its place")
        if record.kind != kind:
            raise self.mismatch(record, "has gained or lost @workflow")
        raise self.mismatch(record, f"has changed: {difference(record.arguments, arguments)}")

    def _has_inside(self, record: Record) -> bool:
        prefix = f"{record.path}."
        return any(path.startswith(prefix) for path in self.journal.recorded)

    def like(self, kind: str, name: str, arguments: str, identity: str) -> Record:
        """The record of the next such call, for code whose calls may come in any order."""
        key = digest(f"{kind}\n{name}\n{identity}")
        with self.journal.lock:
            seen = self.seen = self.seen or Counter()
            occurrence = seen[key] = seen[key] + 1
        return self._find(f"{self.prefix}{key}-{occurrence}", kind, name, arguments)

    def _find(self, path: str, kind: str, name: str, arguments: str) -> Record:
        journal = self.journal
        if journal.broken:
            raise journal.broken
        if record := journal.recorded.pop(path, None):
            return record
        number = next(journal.numbers)
        return Record(journal.token, number, path, kind, name, arguments, time.time())

    def announce(self) -> None:
        """Have this step and those around it saved no later than a step inside it."""
        scope = self
        while scope.parent and not scope.is_known:
            scope.is_known = True
            self.journal.note(scope.record)
            scope = scope.parent

    def fail(self, *failures: Failure) -> None:
        """A step inside this one has ended with these failures unhandled."""
        self.failures += failures
        _latest.set(failures)

    async def go_on(self, driver: Driver, record: Record, *, in_order: bool) -> None:
        """`record` is the next step here, so the failures before it have been handled."""
        if self.parent and self.record.kind == "gather":
            return
        if in_order and self.coroutine:
            handled = list(self.failures)
            for failure in handled:
                if failure.problem:
                    raise self.refuse(
                        f"the body went on after step {failure.record.number}, "
                        f"{failure.record.name}, raised an error that cannot be replayed: "
                        f"{failure.problem}. Catch it inside that function, and return a value or "
                        "raise an error that holds only data."
                    )
        else:
            handled = [f for f in _latest.get() if f in self.failures and not f.problem]
        if handled:
            await self.settle(driver, handled, record)

    async def settle(self, driver: Driver, handled: list[Failure], by: Record) -> None:
        """Commit that these failures are to be replayed."""
        self.announce()
        with self.journal.lock:
            gone = set(handled)
            self.failures[:] = [failure for failure in self.failures if failure not in gone]
        for failure in handled:
            failure.record.handled_by = by.number
        await self.journal.commit(driver, "handled", by, *(failure.record for failure in handled))

    def spend(self, record: Record, reply: Reply) -> None:
        """Count a reply's tokens for its step, those around it, and the run."""
        usage, journal, scope = reply.usage, self.journal, self
        records = [record]
        while scope.parent:
            records.append(scope.record)
            scope = scope.parent
        with journal.lock:
            journal.tokens[0] += usage.input_tokens
            journal.tokens[1] += usage.output_tokens
            for counted in records:
                counted.input_tokens += usage.input_tokens
                counted.output_tokens += usage.output_tokens
        for counted in records:
            journal.note(counted)

    def remember(self, reply: Reply, record: Record) -> None:
        """Keep a reply in mind, in case it turns out to be no answer."""
        with self.journal.lock:
            self._replies = self._replies or deque(maxlen=1000)
            self._replies.appendleft((reply, record))

    def source_of(self, reply: Reply) -> Record | None:
        """The step that gave `reply`. A session may hand back an equal copy."""
        with self.journal.lock:
            replies = list(self._replies or ())
        same = (record for known, record in replies if known is reply)
        return next(same, None) or next((r for known, r in replies if known == reply), None)

    def end(self, state: State, outcome: str | None) -> None:
        """Fill in the record, as far as all kinds of step have it."""
        record = self.record
        record.state, record.outcome, record.ended = state, outcome, time.time()
        self.journal.waiting.discard(record)

    def abandon_waits(self) -> None:
        """Nothing inside this step waits any longer."""
        for record in list(self.journal.waiting):
            if record.path.startswith(self.prefix):
                record.state, record.ended = "cancelled", time.time()
                self.journal.waiting.discard(record)
                self.journal.note(record)
