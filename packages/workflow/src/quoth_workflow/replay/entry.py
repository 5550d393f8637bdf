"""An outermost call of a workflow, and the tasks in which its body runs.

The body has a task of its own, so that the task which called it can be cancelled from outside only.
Each cancellation of a body's task is then known for what it is: the body's own doing, which is
recorded and happens again in a replay, or a stop from outside, after which only cleanup runs.
"""

from __future__ import annotations

import asyncio
import gc
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context
from typing import Any, Literal, TypeVar

from quoth_core import JournalError
from quoth_core._internal import ASYNC, current_journal

from ..codec.calls import Call
from ..errors import WorkflowError
from .attempt import Attempt
from .failures import BodyFailures, Failure
from .order import Order, resolve
from .steps import RunStep

T = TypeVar("T")

Canceller = Literal["body", "step", "timer"]
"""`step` is a helper, which a replay skips. `timer` is a deadline that the engine does not keep."""


class BodyTask(asyncio.Task[Any]):
    """A task that runs a body, or one of its branches."""

    step: RunStep | None = None
    """The step whose own code is running in this task."""
    cancellations = 0
    cancelled_by: Canceller = "body"
    has_failed = False
    is_interrupted = False
    """Whether a stop from outside has reached it, so that its handlers are cleanup."""

    def __init__(self, entry: Entry, coroutine: Coroutine[Any, Any, Any], **options: Any) -> None:
        self.entry, self._number = entry, entry.count_task()
        self.seen: list[Failure] = []
        """The failures that have reached it since it last started a step."""
        super().__init__(coroutine, loop=entry.loop, **options)
        entry.tasks.add(self)
        self.add_done_callback(entry.forget_task)

    def __hash__(self) -> int:
        # So that a set of tasks, such as `asyncio.wait` gives, has the same order in a replay.
        return self._number

    def cancel(self, msg: Any = None) -> bool:
        """Cancel it as any task, having noted who does so."""
        if not self.done():
            scope: Any = current_journal.get()
            canceller = scope.canceller_of(self) if hasattr(scope, "canceller_of") else None
            if canceller:
                self.cancellations += 1
                self.cancelled_by = canceller
            elif self.step is None and not self.entry.cause:
                # A step may be cancelled for reasons of its own, such as a client's timeout.
                self.entry.stop(asyncio.CancelledError(*[msg] if msg else []), spare=self)
            self.is_interrupted = self.entry.cause is not None
        return super().cancel(msg)

    def result(self) -> Any:
        """Return the result, and show its failures to whoever asks."""
        self.show_failures()
        if self.done():
            self.entry.attempt.loose_tasks.discard(self)
        return super().result()

    def exception(self) -> BaseException | None:
        """Return the error, and show its failures to whoever asks."""
        self.show_failures()
        return super().exception()

    def show_failures(self) -> None:
        """Let the task that looks at this one see the failures with which it ended."""
        if self.seen and self.done():
            observer = getattr(current_journal.get(), "task", None)
            if observer and observer is not self and observer.entry is self.entry:
                observer.seen += self.seen


class Entry:
    """A workflow that a block or a helper has called, with all the bodies and tasks inside it."""

    main: BodyTask

    def __init__(self, attempt: Attempt, step: RunStep, call: Call) -> None:
        self.attempt, self.step = attempt, step
        self.given = [*call.args, *call.kwargs.values()]
        """The workflow's arguments, for as long as it runs."""
        self.loop = asyncio.get_running_loop()
        outcomes = [] if step.is_cleanup else attempt.outcomes_of(step.record)
        self.order = Order(attempt.journal, step.record, outcomes, on_rest=self._rest)
        self.failures = BodyFailures(attempt.journal)
        self.tasks: set[BodyTask] = set()
        self.deadlines: dict[Any, float] = {}
        self.cause: BaseException | None = None
        """What is stopping it from outside."""
        self.has_failed = False
        self.when_stuck: dict[RunStep, Callable[[], Exception]] = {}
        """For each wait that may never end, the error to stop with if nothing else is going on."""
        self._task_count = 0
        if step.is_cleanup:
            self.order.stop()

    @property
    def is_at_rest(self) -> bool:
        """Whether it can do nothing until a step ends or a deadline passes."""
        return not self.order.is_stirring

    def _rest(self) -> None:
        attempt, journal = self.attempt, self.attempt.journal
        # A deadline, say, is otherwise committed only when the next step starts.
        if journal.is_behind and not (attempt.background or attempt.is_closed or journal.broken):
            attempt.in_background(journal.commit(ASYNC))
        if self.when_stuck and not (self.deadlines or attempt.has_work_in_hand()):
            self.stop(self.when_stuck.popitem()[1]())
        attempt.changed()

    def count_task(self) -> int:
        """Return the number of the next task."""
        self._task_count += 1
        return self._task_count

    def forget_task(self, task: BodyTask) -> None:
        """Note that a task has ended."""
        self.tasks.discard(task)
        has_failed = self.cause is not None if task.cancelled() else task.has_failed
        if not has_failed:
            self.attempt.loose_tasks.discard(task)
        if task is not self.main:
            self.order.remove_branch()
        if not self.tasks:
            self.attempt.bodies.discard(self)
            self.given.clear()

    def new_branch(self, coroutine: Coroutine[Any, Any, Any], **options: Any) -> BodyTask:
        """Start a task beside the body."""
        self.attempt.bodies.add(self)
        self.order.add_branch()
        return BodyTask(self, coroutine, **options)

    def spawn(self, work: Callable[[BodyTask], Awaitable[Any]]) -> BodyTask:
        """Start `work(task)` as a branch."""

        async def run() -> Any:
            return await self.run_branch(task, lambda: work(task))

        task = self.new_branch(run())
        return task

    def stop(self, cause: BaseException, *, spare: BodyTask | None = None) -> None:
        """Stop the body from outside. The task to `spare` learns of it in another way.

        A signal handler may call this between any two lines, so it changes little at once.
        """
        if self.cause is None:
            self.cause = cause
            self.loop.call_soon_threadsafe(self.order.stop)
            if spare:
                spare.is_interrupted = True
            if spare is not self.main:
                is_cancellation = isinstance(cause, asyncio.CancelledError)
                self.main.cancel(*cause.args[:1] if is_cancellation else ())

    def abandon(self) -> None:
        """Stop what still runs when the block ends."""
        if self.loop.is_closed():
            return
        message = "the `with Workflow` block has ended. Await the workflow inside it."
        error = WorkflowError(f"Run {self.attempt.journal.run_id!r}: {message}")
        self.stop(asyncio.CancelledError() if self.main.done() else error)
        for task in list(self.tasks):
            if not task.is_interrupted:  # A second time would interrupt its cleanup.
                task.cancel()

    async def run(self, body: Callable[[BodyTask], Awaitable[T]]) -> T:
        """Run `body(task)` in a task of its own, and return its result."""
        results: list[T] = []
        errors: list[BaseException] = []

        async def main() -> None:
            try:
                results.append(await body(self.main))
            except BaseException as error:  # Or else a KeyboardInterrupt would skip the caller.
                errors.append(error)
                self.has_failed = True

        ending = _Ending(self)
        self.attempt.bodies.add(self)
        # The two share their context variables and tokens, as in a plain call.
        self.main = BodyTask(self, main(), context=_current_context())
        self.main.add_done_callback(lambda _: resolve(ending))
        await ending
        cause = self.cause
        if errors and cause is not None and not isinstance(cause, asyncio.CancelledError):
            # A task group may have wrapped it, or a cancellation has brought the news of it.
            raise errors.pop() if isinstance(errors[0], Exception) else cause
        if errors:
            raise errors.pop()
        if self.main.cancelled():
            raise cause or asyncio.CancelledError()
        return results.pop()

    async def run_branch(self, task: BodyTask, work: Callable[[], Awaitable[T]]) -> T:
        """Run the work of a branch. What is no step's outcome stops the whole body."""
        try:
            value = await work()
        except BaseException as error:
            task.has_failed = True
            if isinstance(error, JournalError) or not isinstance(
                error, Exception | asyncio.CancelledError
            ):
                self.stop(error)
                raise asyncio.CancelledError from error
            raise
        finally:
            self.order.stir()
        self.failures.task_returned(task.seen)
        return value


class _Ending(asyncio.Future[None]):
    """What the caller of a workflow awaits. Cancelling it stops the body, and lets it clean up."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(loop=entry.loop)
        self._entry, self._message = entry, None

    def cancel(self, msg: Any = None) -> bool:
        entry = self._entry
        if entry.main.done():
            return super().cancel(msg)
        if entry.cause is None:
            entry.stop(asyncio.CancelledError(*[msg] if msg else []))
        elif msg is None or msg != self._message:  # anyio repeats its own, past any shield.
            entry.main.cancel(msg)
        self._message = msg
        return True


def _current_context() -> Context:
    """Return the context itself, not a copy. Python 3.11 has no call for it, but tokens hold it."""
    current_journal.reset(token := current_journal.set(None))
    return next(held for held in gc.get_referents(token) if isinstance(held, Context))
