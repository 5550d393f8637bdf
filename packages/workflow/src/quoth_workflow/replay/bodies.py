"""The scope of a `@workflow` body, and the steps that are made of other steps.

A container, such as a nested workflow or a `gather`, runs again in a replay over the records of the
steps inside it.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from quoth_core import JournalError
from quoth_core._internal import Driver, Step

from ..storage.tables import Record
from .entry import BodyTask, Canceller, Entry
from .failures import Failure
from .helpers import Helper
from .outcomes import end_container, observed
from .scopes import Scope
from .steps import RunStep

T = TypeVar("T")


class Body(Helper):
    """A scope whose steps are found by position, and whose outcomes arrive in order."""

    entry: Entry
    task: BodyTask
    step: RunStep
    coroutine: Any = None
    workflow = ""
    """The qualified name of the function."""
    steady_variables: frozenset[str] | None = None
    """If it gives the time or the like to a step: its variables that hold no such thing."""
    position: int | None = None
    """That of the next step, where a branch was given one when it was made."""

    @classmethod
    def inside(cls, parent: Scope, step: RunStep, task: BodyTask) -> Body:
        """Return the scope of a step whose code is a body."""
        body = cls(parent.attempt, parent, step)
        body.entry, body.task = task.entry, task
        body.workflow = getattr(parent, "workflow", "")
        body.steady_variables = getattr(parent, "steady_variables", None)
        if parent.entry is not task.entry:
            body.timers = ()
        return body

    def key(self) -> str | None:
        """Return None, since only a step has an idempotency key, and not the code between."""
        return super().key() if self.step.record.kind == "call" else None

    def where(self) -> str:
        """Describe the line that this body, or the nearest around it, has come to."""
        if frame := getattr(self.coroutine, "cr_frame", None):
            return f"{frame.f_code.co_filename}, line {frame.f_lineno}"
        return super().where()

    def _as_canceller(self, task: BodyTask) -> Canceller | None:
        # Only an outcome moves a body. At rest, it is a callback that the body left with the loop.
        is_running = self.entry.order.is_stirring or asyncio.current_task(task.get_loop())
        return "body" if is_running else "timer"

    async def run_step(self, driver: Driver, work: Step, run: Callable[[], Awaitable[T]]) -> T:
        """Run or replay an item of a `map`, which the body does not await by itself."""
        if not driver.is_async and not self.attempt.is_closed:
            raise self.refuse(
                "a sync model call cannot be made in a workflow's own body. Await an async prompt "
                "function, or move the call into an awaited helper."
            )
        return await super().run_step(driver, work, run)

    def cleanup_if_interrupted(self) -> Helper:
        """Return this scope, which the body's own handlers have marked as cleanup or not."""
        return self

    async def go_on(self, driver: Driver, step: RunStep) -> None:
        """Do nothing, since an item does not show that the body has gone on."""

    def next_step(
        self, kind: str, name: str, arguments: str, captured: str | None = None
    ) -> RunStep:
        """Return the body's next step."""
        position, self.position = self.position, None
        step = self.at(position, kind, name, arguments, captured)
        self.act_on_failures(step.record)
        return step

    def act_on_failures(self, by: Record) -> None:
        """Note that the body goes on to `by`, so a replay must repeat the failures it has seen."""
        if not self.is_cleanup and (failure := self.entry.failures.act_on(self.task.seen, by)):
            raise self.refuse(
                f"the body went on after step {failure.record.number}, {failure.record.name}, "
                f"raised an error that cannot be replayed: {failure.problem}. Catch it inside "
                "that function, and return a value or raise an error that holds only data."
            )

    def add_failures(self, *failures: Failure) -> None:
        """Note that the body's task has seen these failures."""
        if not self.is_cleanup:
            for failure in failures:
                self.entry.failures.add(failure)
            self.task.seen += failures

    @property
    def must_not_start(self) -> bool:
        """Whether a step that came now could not be recorded, and is no cleanup either."""
        attempt = self.attempt
        return not self.is_cleanup and (
            self.entry.cause is not None or attempt.is_suspended or attempt.is_closed
        )

    async def refuse_to_start(self) -> NoReturn:
        """Raise what is stopping the body, in place of a step."""
        self.task.is_interrupted = True
        await asyncio.sleep(0)  # A cancellation that is on its way must not hit the cleanup.
        if self.journal.broken:
            raise self.journal.broken
        cause = self.entry.cause
        if cause is None and not self.attempt.is_suspended:
            raise self.refuse("the `with Workflow` block has ended. Await the workflow inside it.")
        if isinstance(cause, asyncio.CancelledError | None) or self.task is not self.entry.main:
            raise asyncio.CancelledError(*cause.args[:1] if cause else ())
        raise cause

    def is_outcome(self, error: BaseException | None) -> bool:
        """Return whether a step that ended so came to an outcome, and was not stopped."""
        if error is not None:
            self.journal.check(error)
            if not isinstance(error, Exception | asyncio.CancelledError):
                self.entry.stop(error, spare=self.task)
                self.task.is_interrupted = True
            elif self.journal.broken and isinstance(error, Exception):
                if not isinstance(error, JournalError):
                    raise self.journal.broken from error
                return False
        return not (self.is_stopping or self.is_cleanup or self.attempt.is_closed)

    def stop_if_interrupted(self, catches_all: bool) -> bool:
        """Stop the body if it is handling a Ctrl-C, say. Return whether it handles any such."""
        error = sys.exception()
        if error is None or isinstance(error, Exception | GeneratorExit):
            return False
        is_exit = isinstance(error, KeyboardInterrupt | SystemExit)
        if (catches_all or is_exit) and not isinstance(error, asyncio.CancelledError):
            self.entry.stop(error, spare=self.task)
            self.task.is_interrupted = True
        return True

    @contextmanager
    def handling(self, handler: str, catches_all: bool) -> Iterator[None]:
        """Mark the steps of an `except` or a `finally` block, which after a stop are cleanup."""
        is_interruption = self.stop_if_interrupted(catches_all)
        before = self.handler, self.is_cleanup
        self.handler = handler
        if self.entry.cause is not None and self.task.is_interrupted:
            self.is_cleanup = True
            if is_interruption and handler.startswith("except"):  # An undisturbed run skips it.
                self.handler = f"{handler}, stopped"
        try:
            yield
        finally:
            self.handler, self.is_cleanup = before


async def contain(inner: Body, run: Callable[[Body], Awaitable[T]], outer: Body | None) -> T:
    """Do `run(inner)` as a container, whose failure the `outer` body sees."""
    step = inner.step
    record = step.record
    with observed(step):
        if not record.final:
            step.start()
            step.announce()
        try:
            with inner:
                value = await run(inner)
        except BaseException as error:
            if inner.is_outcome(error) and not inner.journal.broken:
                end_container(step, error)
                (outer or inner).add_failures(Failure(record))
            raise
        if inner.journal.broken:
            raise inner.journal.broken
        if inner.is_outcome(None) and record.turn is None:
            end_container(step, None)
        return value
