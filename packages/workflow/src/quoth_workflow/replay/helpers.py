"""The scope of code that is not a body: a helper, a tool, an item, or the block itself.

It is core's `Journal`, through which model calls, tools, approvals and requests become steps.
"""

from __future__ import annotations

import asyncio
import os
import sys
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Self, TypeVar

from quoth_core import JournalError, Reply, Request
from quoth_core._internal import (
    ASYNC,
    Driver,
    Restorable,
    Step,
    Task,
    as_matched,
    current_journal,
    request_identity,
    request_recorder,
)
from quoth_inbox._internal import current_requester

from ..codec.arguments import Arguments
from ..codec.sessions import Mark, note_change
from ..errors import WorkflowError
from ..storage.sent import add_to_sent
from ..storage.tables import Record
from .failures import Failure
from .outcomes import end_container, end_with_error, end_with_result, observed, replayed
from .remote import RemoteStep
from .scopes import Scope
from .steps import RunStep, cancel_waits

T = TypeVar("T")

WAITS = ("request", "message", "approval", "reply", "sleep", "result")
IN_ANOTHER_PROCESS = (
    "A step cannot make model calls, tool calls or requests in another process, where they would "
    "not be recorded. Make them in the step's own process, or in a thread."
)
_REPLIES_KEPT = 1000

# In ordinary code only a later step of the same task, or of one that it starts, follows a failure.
_latest_failures: ContextVar[tuple[Failure, ...]] = ContextVar("quoth_failures", default=())
# A re-ask is the next model call of the same task.
_latest_call: ContextVar[Record | None] = ContextVar("quoth_latest_call", default=None)


class Helper(Scope):
    """A scope whose steps are found by their content."""

    marks: dict[int, Mark] | None = None
    """The sessions that have changed inside this step."""
    failures: tuple[Failure, ...] | list[Failure] = ()
    """Those that are tried again on resume, unless this code shows that it went on."""
    function: Any = None
    """The function that a body called as this step."""
    is_doomed = False
    """Whether the record shows that this is about to be cancelled."""
    _replies: deque[tuple[Reply, RunStep]] | None = None
    _remote: RemoteStep | None = None

    def __enter__(self) -> Self:
        if self.step and not self.is_copy:
            self.attempt.active.add(self.step)
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self.step and not self.is_copy:
            self.attempt.active.discard(self.step)
            self.attempt.changed()

    def key(self) -> str | None:
        """Return the idempotency key of the step that this is the inside of."""
        self.check_process()
        return self.step.key() if self.step else None

    def check_process(self) -> None:
        """Refuse a forked worker, which inherits the step that made it and may outlive that."""
        if self.attempt.process != os.getpid():
            raise WorkflowError(IN_ANOTHER_PROCESS)

    def will_change(self, restorable: Restorable, is_new: bool) -> None:
        """Tell the steps around this that the coming change to a session is theirs."""
        scope: Scope | None = self
        while scope:
            if isinstance(scope, Helper) and scope.step and not scope.is_closed:
                scope.marks = scope.marks or {}
                note_change(scope.marks, restorable, is_new)
            scope = scope.parent

    def remote_work(self) -> RemoteStep | None:
        """Return the model call that this is the inside of, for a provider to keep notes on."""
        step = self.step
        if step is None or step.record.kind != "model" or self.is_closed or self.is_cleanup:
            return None
        self._remote = self._remote or RemoteStep(self, step)
        return self._remote

    def _note_request(self, request: Request, model: str) -> None:
        """Have what this model call sends stored with its outcome."""
        step = self.step
        # Background work inherits the recorder, and leaves the journal.
        if step and not (self.is_closed or step.is_cleanup) and current_journal.get():
            with self.journal.lock:
                is_kept = self.attempt.records_messages
                sent = self.journal.messages.add(request) if is_kept else {}
                add_to_sent(step.record, model=model, **sent)

    async def _run_inside(self, run: Callable[[], Awaitable[T]]) -> T:
        """Run the model call that this is the inside of."""
        token = request_recorder.set(self._note_request)
        try:
            return await run()
        finally:
            with suppress(ValueError):  # The collector may close it in another context.
                request_recorder.reset(token)

    def _link_reask(self, record: Record, request: Request) -> None:
        earlier, text = _latest_call.get(), "".join(m.text for m in request.messages[-1:])
        _latest_call.set(record)
        is_ours = earlier and earlier.number and record.number and earlier.run == record.run
        if earlier and is_ours and not record.final and Task.is_reask(text):
            with self.journal.lock:
                add_to_sent(record, reasks=earlier.number)
                add_to_sent(earlier, reasked_in=record.number)
                self.journal.note(earlier)

    async def run_step(self, driver: Driver, work: Step, run: Callable[[], Awaitable[T]]) -> T:
        """Run or replay a model call, a tool, an approval, a request or an item."""
        if self.attempt.is_closed:
            return await outside_the_run(run)
        self.check_process()
        if work.kind == "turn" and self.journal.has_positional_keys:
            return await run()  # Format 1 had no such step, and the later ones keep their keys.
        if work.undo and self.attempt.background:
            await self.attempt.finish_background()
        step = self.cleanup_if_interrupted()._find_by_content(work)
        # Nothing tells items apart that are live objects, so only their model calls are replayed.
        is_container = work.kind == "item" and bool(Arguments({"item": _item_of(work)}).objects)
        if work.kind == "model":
            self._link_reask(step.record, work.arguments)
        with observed(step):
            await self.go_on(driver, step)
            if step.record.final and not is_container:
                value = self._replay(step, work)
            else:
                if self.entry and self.task and driver.is_async and self._is_to_be_cancelled():
                    await self.entry.order.until_live()
                value = await self._run(driver, step, work, run, is_container)
        if work.kind == "model" and isinstance(value, Reply):
            with self.journal.lock:
                self._replies = self._replies or deque(maxlen=_REPLIES_KEPT)
                self._replies.appendleft((value, step))
        return value  # type: ignore[no-any-return]

    def _is_to_be_cancelled(self) -> bool:
        return self.is_doomed or any(timer.has_passed for timer in self.timers)

    def cleanup_if_interrupted(self) -> Helper:
        """Return this scope, or one that stores nothing if its code is unwinding from a stop."""
        handled = sys.exception()
        if handled is None or isinstance(handled, Exception | GeneratorExit) or self.is_cleanup:
            return self
        if self.entry and not self.is_stopping:
            return self
        cleanup = self.copy()
        cleanup.is_cleanup = True
        return cleanup

    def _find_by_content(self, work: Step) -> RunStep:
        if work.kind != "model":
            text = arguments_of(work).text
            return self.like(work.kind, work.name, text, text)
        asked = "".join(message.text for message in work.arguments.messages[-1:])
        text = Arguments({"prompt": asked} if asked else {}).text
        identify = None if self.journal.has_positional_keys else request_identity.get()
        identity = (identify and identify(work.arguments)) or as_matched(work.arguments).digest()
        return self.like(work.kind, work.name, text, identity)

    def _replay(self, step: RunStep, work: Step) -> Any:
        record = step.record
        if record.state == "failed" and work.kind == "item":
            self.attempt.failed_items[record] = 1
        if record.handled_by == record.number:
            self.add_failures(Failure(record))
        return replayed(self, record, work.result_type)

    async def _run(
        self,
        driver: Driver,
        step: RunStep,
        work: Step,
        run: Callable[[], Awaitable[Any]],
        is_container: bool,
    ) -> Any:
        if not step.record.final:
            step.start()
        if work.kind == "tool":  # After a crash, the record shows that it may have acted.
            step.save()
            await self.journal.commit(driver, "intent")
        inner, cancellations = Helper(self.attempt, self, step), _cancellations()
        try:
            with inner:
                value = await (inner._run_inside(run) if work.kind == "model" else run())
        except Exception as error:
            self.journal.check(error)
            if self.journal.broken and not isinstance(error, JournalError):
                raise self.journal.broken from error
            if not (self.journal.broken or self.is_stopping or self._stores_nothing(step)):
                if is_container:
                    end_container(step, error)
                    self.add_failures(*inner.failures, Failure(step.record))
                else:
                    self.add_failures(end_with_error(inner, error))
                if work.kind == "item":
                    self.attempt.failed_items[step.record] = 1
                await self._commit(driver, inner, work)
            raise
        except asyncio.CancelledError:
            self._undo(step, work)
            raise
        if self._stores_nothing(step):
            return value
        # What comes of a stop is not the step's real result, unless the step never noticed it.
        is_stopped = self.is_stopping and _cancellations() > cancellations and driver.is_async
        if is_stopped and (stop := await pending_cancellation()):
            if not is_container:
                end_with_result(inner, value, work.result_type)
                step.save(urgent=True)
            raise stop
        if is_stopped:
            return value
        if is_container:
            end_container(step, None)
            return value
        value = end_with_result(inner, value, work.result_type)
        await self._commit(driver, inner, work)
        return value

    def _stores_nothing(self, step: RunStep) -> bool:
        return step.is_cleanup or self.attempt.is_closed

    async def _commit(self, driver: Driver, inner: Helper, work: Step) -> None:
        step = inner.step
        assert step is not None
        if inner.numbering.occurrences:
            cancel_waits(self.journal, inner.prefix)
        step.save(urgent=True)
        try:
            await self.journal.commit(driver)
        except asyncio.CancelledError:
            self._undo(step, work)
            raise

    def _undo(self, step: RunStep, work: Step) -> None:
        """Put back what a cancelled step took, since its caller will never get it."""
        if work.undo and not (self.is_stopping or self._stores_nothing(step)):
            step.move("cancelled")
            step.save(urgent=True)
            self.give_back(step)
            self.undo_in_background(step, work.undo)

    def undo_in_background(self, step: RunStep, undo: Callable[[str], Awaitable[None]]) -> None:
        """Commit that `step` was cancelled, and only then let others have what it took."""

        async def commit_and_undo() -> None:
            await self.journal.commit(ASYNC)
            await undo(step.key())

        self.attempt.in_background(commit_and_undo())

    async def reject(self, driver: Driver, reply: Reply) -> None:
        """Have the model asked again on resume, unless the program goes on."""
        with self.journal.lock:
            replies = list(self._replies or ())
        # A session may hand back an equal copy.
        same = (step for known, step in replies if known is reply)
        step = next(same, None) or next((s for known, s in replies if known == reply), None)
        if step and step.record.state == "done" and not self._stores_nothing(step):
            step.move("rejected")
            self.add_failures(Failure(step.record))
            step.save(urgent=True)
            await self.journal.commit(driver, "rejected")

    async def wait(
        self, driver: Driver, channel: str | None, wait: Callable[[], Awaitable[T]]
    ) -> T:
        """Put on record that this step only waits, for its deadline or for `channel`, and wait."""
        step = self.step
        if step is None or step.record.kind not in WAITS or self.attempt.is_closed:
            return await wait()
        if (step.record.state, step.record.channel) != ("waiting", channel):
            step.record.channel = channel
            step.move("waiting")
            step.save(urgent=True)
            await self.journal.commit(driver, "wait")
        return await self.idle(wait, can_suspend=driver.is_async)

    async def idle(self, wait: Callable[[], Awaitable[T]], *, can_suspend: bool = True) -> T:
        """Wait, and let the run be suspended meanwhile. A thread cannot be."""
        step = self.step
        assert step is not None
        if self.entry and step.record in self.entry.order.looking:
            self.entry.order.looking.discard(step.record)
            self.entry.order.stir()
        step.is_waiting = can_suspend
        self.attempt.changed()
        try:
            return await wait()
        finally:
            step.is_waiting = False

    def add_failures(self, *failures: Failure) -> None:
        """Note that a step inside this scope has ended with these failures."""
        if not failures:
            return
        with self.journal.lock:
            if not isinstance(self.failures, list):
                self.failures = []
            self.failures.extend(failures)
        _latest_failures.set(failures)

    async def go_on(self, driver: Driver, step: RunStep) -> None:
        """Note that `step` comes next here, so the failures before it have been handled."""
        if not self.failures or step.is_cleanup:
            return
        with self.journal.lock:
            handled = {f for f in _latest_failures.get() if not f.problem} & set(self.failures)
            self.failures = [failure for failure in self.failures if failure not in handled]
            for failure in handled:
                failure.record.handled_by = step.record.number
                self.journal.note(failure.record, urgent=True)
        if handled:
            step.announce()
            await self.journal.commit(driver, "handled")


async def outside_the_run(run: Callable[[], Awaitable[T]]) -> T:
    """Do the work of a task that a step started, and that has outlived the whole block."""
    journal, requester = current_journal.set(None), current_requester.set(None)
    try:
        return await run()
    finally:
        current_journal.reset(journal)
        current_requester.reset(requester)


def arguments_of(work: Step) -> Arguments:
    """Return the arguments of a step that came through the journal's seam."""
    if work.kind == "item":
        *args, kwargs = work.arguments
        return Arguments({"item": _item_of(work), "with": args if kwargs else args[:-1]})
    return Arguments(
        work.arguments if isinstance(work.arguments, dict) else {"_args": work.arguments}
    )


def _item_of(work: Step) -> Any:
    *args, kwargs = work.arguments
    return kwargs or (args[-1:] and args[-1])


async def pending_cancellation() -> asyncio.CancelledError | None:
    """Return the cancellation that was on its way to this task, if there was one."""
    try:
        await asyncio.sleep(0)
    except asyncio.CancelledError as cancellation:
        return cancellation
    return None


def _cancellations() -> int:
    loop = asyncio._get_running_loop()
    task = asyncio.current_task(loop) if loop else None
    return task.cancelling() if task else 0
