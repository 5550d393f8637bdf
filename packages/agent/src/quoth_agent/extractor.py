"""Decides when facts are extracted, so that no answer has to wait for much of that work."""

import asyncio
import threading
from collections import deque
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context

from quoth_core import JournalError, Request
from quoth_core._internal import ASYNC, SYNC, Driver, current_journal, run_sync
from quoth_memory._internal import DrivenMemory, describe_error
from quoth_memory.types import Extraction
from quoth_store import StoreError

from .parts import AgentParts

# A turn that finds a backlog clears some of it, so that no answer waits for all of it.
_BATCHES_IN_TURN = 4


class ExtractionScheduler:
    """Runs fact extraction within a turn or in the background, and collects its problems.

    The database marks which messages are still to be read, so giving up here loses nothing.
    """

    def __init__(self, parts: AgentParts) -> None:
        self._parts = parts
        self._starting = threading.Lock()
        self._ended: Future[None] = Future()
        self._ended.set_result(None)
        self._task: asyncio.Task[None] | None = None
        self._problems: deque[str] = deque(maxlen=4)

    async def run(
        self,
        driver: Driver,
        prefix: Request | None = None,
        session_id: str | None = None,
        batches: int | None = None,
    ) -> Extraction:
        """Extract now from the scope or one session, and raise any error."""
        parts = self._parts
        model, instructions = parts.budgeted_model(prefix), parts.prompts.briefing("extractor")
        memory = DrivenMemory(driver, parts.memory)
        return await memory.extract(model, instructions, session_id, batches)

    async def within_turn(self, driver: Driver, prefix: Request | None) -> None:
        """Extract from the turn that has just been answered."""
        await self._extract_and_report(
            driver, prefix, self._parts.session_key.session_id, _BATCHES_IN_TURN
        )

    async def after_turn(self, driver: Driver, prefix: Request | None) -> None:
        """Start on a batch in the background, if there is one and none is under way."""
        if not await DrivenMemory(driver, self._parts.memory).has_full_batch():
            return
        with self._starting:
            if not self._ended.done():
                return
            ended = self._ended = Future()
            ended.set_running_or_notify_cancel()
        context = copy_context()
        context.run(current_journal.set, None)  # It outlives any workflow step that started it.
        if driver.is_async:
            task = asyncio.create_task(self._in_background(ASYNC, prefix), context=context)
            task.add_done_callback(lambda _: ended.set_result(None))
            self._task = task
            return

        def work() -> None:
            try:
                run_sync(self._in_background(SYNC, prefix))
            finally:
                ended.set_result(None)

        self._task = None
        threading.Thread(target=context.run, args=(work,), name="quoth", daemon=True).start()

    async def _in_background(self, driver: Driver, prefix: Request | None) -> None:
        with suppress(StoreError):  # The agent has been closed, or else the next turn will say so.
            await self._extract_and_report(driver, prefix, None, 1)

    async def _extract_and_report(
        self, driver: Driver, prefix: Request | None, session_id: str | None, batches: int
    ) -> None:
        try:
            done = await self.run(driver, prefix, session_id, batches)
        except JournalError:
            raise
        except Exception as error:
            self._problems.append(f"Extraction failed: {describe_error(error)}")
            return
        if done.unreadable:
            self._problems.append(f"Extraction gave no usable reply for {done.unreadable} messages")
        if done.dropped:
            self._problems.append(f"Extraction dropped {done.dropped} facts with no true quotation")
        if done.unchecked:
            self._problems.append(f"Extraction could not fully check {done.unchecked} facts")

    def take_problems(self) -> list[str]:
        """Return what has gone wrong since this was last called."""
        with self._starting:
            return [self._problems.popleft() for _ in range(len(self._problems))]

    async def wait_for_batch(self, driver: Driver) -> None:
        """Wait for the batch that is running in the background."""
        # Not for a task that cannot go on meanwhile: sync code may be what blocks its loop.
        if self._task is None or (driver.is_async and self._task.get_loop().is_running()):
            await driver.blocking(wait, [self._ended])

    def cancel(self) -> None:
        """Cancel the background task. A thread instead ends when it finds the database closed."""
        if self._task and not self._task.get_loop().is_closed():
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)
