"""`Workflow`: the block in which a run is owned, recorded and replayed."""

import asyncio
import json
import os
import threading
import time
import warnings
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from quoth_core import JournalError
from quoth_core._internal import ASYNC, SYNC, Driver, current_journal, run_sync
from quoth_inbox._internal import current_requester
from quoth_store._internal import Database, Location

from .codec.arguments import Arguments
from .codec.exceptions import summary
from .errors import WorkflowError
from .replay.attempt import Attempt
from .replay.helpers import Helper
from .replay.steps import cancel_waits
from .replay.threads import carry_steps_into_threads, scope_of
from .storage.journal import JobHooks, RunJournal
from .storage.runs import check_run_id
from .storage.tables import SCHEMA

T = TypeVar("T")

# Seconds that the tasks which a body has left running get when the block ends.
_GRACE, _GRACE_WHEN_PAID = 2.0, 120.0

_open_attempts: set[Attempt] = set()


class Workflow:
    """Records the `@workflow` functions and model calls of its block, and replays what it has.

    Args:
        database: A path, or a Postgres URL.
        run_id: Names the run. Entering with the same one resumes it.
        inputs: Data that the run stands for. Resuming with other inputs is an error.
        version: Stands for the templates and helpers. Resuming with another is an error.
        record_messages: Whether the messages of each model call are stored, for the review page.
            A replay does not need them.
    """

    _steal = False
    _hooks: JobHooks | None = None

    def __init__(
        self,
        database: Location,
        *,
        run_id: str,
        inputs: Any = None,
        version: str | int | None = None,
        record_messages: bool = True,
    ) -> None:
        check_run_id(run_id)
        if not isinstance(inputs, Mapping):
            inputs = {} if inputs is None else {"inputs": inputs}
        arguments = Arguments(inputs, receivers=())
        if arguments.objects:
            raise WorkflowError(
                f"The inputs of the run {run_id!r} hold an object that is not data, so a change "
                "could not be seen. Pass text, numbers, lists, dictionaries or Pydantic models."
            )
        self._database, self._run_id, self._inputs = database, run_id, arguments.text
        self._version = None if version is None else str(version)
        self._record_messages = record_messages
        self._root: Helper | None = None

    async def __aenter__(self) -> Self:
        await self._enter(ASYNC)
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        await self._exit(ASYNC, error)

    def __enter__(self) -> Self:
        run_sync(self._enter(SYNC))
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        run_sync(self._exit(SYNC, error))

    async def _open_database(self, driver: Driver) -> Database:
        return await Database.open(driver, self._database, SCHEMA)

    async def _enter(self, driver: Driver) -> Attempt:
        carry_steps_into_threads()
        with ExitStack() as stack:
            # Closing the database also frees the run, whatever else has failed.
            db = stack.enter_context(await self._open_database(driver))
            journal = await RunJournal.open(
                driver, db, self._run_id, self._inputs, self._version, self._steal, self._hooks
            )
            # A program may work through a `map` in portions, with so many tokens for each start.
            journal.spent.count_earlier(journal.token, only_cost=journal.had_reached_its_end)
            stack.callback(lambda: journal.spent.mark_counted(journal.token))
            attempt = Attempt(journal, self._record_messages)
            self._root = stack.enter_context(Helper(attempt, None, None))
            stack.callback(current_requester.reset, current_requester.set(_Requester(attempt)))
            _open_attempts.add(attempt)
            stack.callback(_open_attempts.discard, attempt)
            self._stack = stack.pop_all()
        return attempt

    async def _exit(self, driver: Driver, error: BaseException | None) -> None:
        root, self._root = self._root, None
        assert root is not None
        attempt, journal = root.attempt, root.journal
        with self._stack:
            try:
                if driver.is_async and (attempt.bodies or attempt.background):
                    await _end_tasks(attempt, is_patient=isinstance(error, Exception | None))
            finally:
                attempt.is_closed = True
                try:
                    await journal.close(driver, self._hooks, **_ending(root, error))
                except JournalError as failure:
                    if error is None:
                        raise journal.broken or failure from None
                    if not isinstance(error, JournalError):
                        error.add_note(f"The end of the run could not be recorded: {failure}")
        if journal.broken and error is None:
            raise journal.broken


async def _end_tasks(attempt: Attempt, is_patient: bool) -> None:
    """End the tasks that outlive their body. The steps that they have in hand are worth having."""
    loop, started = asyncio.get_running_loop(), time.monotonic()

    def tasks() -> list[asyncio.Task[Any]]:
        return [t for body in attempt.bodies.copy() for t in body.tasks if t.get_loop() is loop]

    try:
        while is_patient and tasks() and attempt.waits() is None and not attempt.is_suspended:
            is_paid = any(step.record.kind in ("model", "tool") for step in attempt.active.copy())
            is_stuck = not attempt.has_work_in_hand()
            if is_stuck or time.monotonic() - started > (_GRACE_WHEN_PAID if is_paid else _GRACE):
                break
            await asyncio.wait(tasks(), timeout=0.05)
    finally:
        for body in attempt.bodies.copy():
            body.abandon()
    while running := [task for task in tasks() if not task.done()]:
        await asyncio.wait(running)
    await attempt.finish_background()


def _ending(root: Helper, error: BaseException | None) -> dict[str, Any]:
    """Return the run's status, with its error or its number of failed items."""
    attempt, journal = root.attempt, root.journal
    if attempt.is_suspended:
        return {"status": "suspended"}
    error = journal.broken or error
    failed = [f.record for f in root.failures if f.record.path.isdigit() and not f.record.final]
    if isinstance(error, Exception) or failed:
        text = json.dumps(summary(error)) if error else failed[-1].outcome
        return {"status": "failed", "error": text}
    if error or attempt.was_interrupted or attempt.active:
        return {"status": "waiting" if journal.waiting else "stopped"}
    cancel_waits(journal)
    failed_items = sum(attempt.failed_items.values()) + len(attempt.loose_tasks)
    return {"status": "partial" if failed_items else "done", "failed_items": failed_items}


class _Requester:
    """What an inbox knows of the run."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self.run_id = attempt, attempt.journal.run_id

    def key(self) -> str:
        return idempotency_key()

    async def wait(self, driver: Driver, channel: str, wait: Callable[[], Awaitable[T]]) -> T:
        scope = scope_of(current_journal.get())
        return await (scope.wait(driver, channel, wait) if isinstance(scope, Helper) else wait())

    def in_background(self, work: Coroutine[Any, Any, Any]) -> None:
        self._attempt.in_background(work)


def idempotency_key() -> str:
    """Return a key for the step or tool in progress, the same if a crash makes it run again.

    No other step of any run has it. Outside a `Workflow`, each call gives a new key.
    """
    journal = current_journal.get()
    if journal is None or scope_of(journal) is None:
        _warn_of_a_stray_thread()
        return os.urandom(10).hex()
    if (key := journal.key()) is None:
        raise WorkflowError(
            "Only a step has an idempotency key. Call idempotency_key() inside a function that a "
            "@workflow body awaits, or inside a tool."
        )
    return key


def _warn_of_a_stray_thread() -> None:
    is_worker = threading.current_thread() is not threading.main_thread()
    if (
        is_worker
        and not asyncio._get_running_loop()
        and any(a.active for a in _open_attempts.copy())
    ):
        warnings.warn(
            "idempotency_key() is random here, since no step started this thread. If the thread "
            "works for a step, take the key in the step and pass it along.",
            RuntimeWarning,
            stacklevel=3,
        )
