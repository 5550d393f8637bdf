"""Does a job through a vendor's batch API, in rounds.

A round runs the unfinished rows up to their first call that has no reply, and sends those calls in
batches. The next round finds the replies in the record. So no row holds a thread while it waits,
and a row that asks again, or makes several calls, simply takes part in another round.

A large round goes in parts, since a part's requests are all in memory. Each part but the last is
submitted and left, so that the vendor works on all at once. They are then collected in turn, just
as the batches of a start that was killed are.
"""

import asyncio
import json
import logging
import math
import threading
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from quoth_core import ProviderError, Reply, UsageLimitError
from quoth_core._internal import ASYNC, Driver, Step, current_journal

from .calls import Call, ModelCalls, NotAskedError
from .estimates import estimated_usage
from .record import Record
from .running import RowRunner

T = TypeVar("T")

_MAX_CALLS = 50_000
_MAX_CHARACTERS = 200_000_000
_RETRIES = 2
"""The further batches for a request that expired, or met a passing fault."""


class _Budget:
    """Lets those calls into one round that fit, by their estimates, in what is left to spend."""

    def __init__(self, calls: ModelCalls, max_cost: float | None) -> None:
        self._calls = calls
        self._left = math.inf if max_cost is None else max_cost - calls.record.spent()
        self._planned = 0.0
        self._taken = 0
        self.is_spent = False

    def takes(self, call: Call) -> bool:
        if not self.is_spent:
            usage = estimated_usage(call, self._calls.sizes)
            self._planned += call.model.provider.estimate_cost(usage, batch=True) or 0
            # A batch cannot be stopped at the limit, so a mere guess may spend only a tenth of it.
            share = 1 if self._calls.sizes["output_tokens"] or not self._taken else 0.1
            self.is_spent = self._planned > self._left * share
            self._taken += 1
        return not self.is_spent


class _Part:
    """As many calls as fit in memory, of those that `takes` accepts."""

    def __init__(self, takes: Callable[[Call], bool]) -> None:
        self._takes = takes
        self.calls: dict[str, Call] = {}
        self._characters = 0

    def add(self, call: Call) -> None:
        if call.key not in self.calls and self._takes(call):
            self.calls[call.key] = call
            for message in call.request.messages:
                attached = sum(len(media.data or "") for media in message.media)
                self._characters += len(message.text) + attached

    def is_full(self) -> bool:
        return len(self.calls) >= _MAX_CALLS or self._characters >= _MAX_CHARACTERS


class _CallJournal:
    """Stands in for a workflow around one call, so that `Batched` notes its batch in the record.

    It is both core's `Journal` and its `RemoteWork`.
    """

    def __init__(self, record: Record, key: str, on_submitted: Callable[[], object]) -> None:
        self._record, self._key = record, key
        self.run: object = record
        self.state: Any = None
        self._on_submitted, self._has_note = on_submitted, False

    async def run_step(self, driver: Driver, step: Step, run: Callable[[], Awaitable[T]]) -> T:
        return await run()

    async def reject(self, driver: Driver, reply: Reply) -> None:
        pass

    def key(self) -> None:
        pass

    def will_change(self, restorable: object, is_new: bool) -> None:
        pass

    def remote_work(self) -> Self:
        return self

    def notes(self) -> Any:
        return json.loads(self._record.batched.get(self._key, "null"))

    def note(self, notes: Any) -> None:
        self._record.note(self._key, notes)
        if self._has_note:  # The first note precedes the batch, and the second has its id.
            self._on_submitted()
        self._has_note = True

    async def commit(self, driver: Driver) -> None:
        self._record.commit_notes()

    def rest(self, until: float | None) -> None:
        pass


@dataclass(frozen=True)
class Batches:
    """The batches of a job. Unless it `may_submit` any, it only collects earlier ones."""

    runner: RowRunner
    calls: ModelCalls
    may_submit: bool
    max_cost: float | None
    has_every_row: bool

    def run(self) -> None:
        """Run rounds until every row has an outcome, or the job stops."""
        ASYNC.run(self._run())  # One event loop, since a user's async client cannot change loops.

    async def _run(self) -> None:
        calls = self.calls
        if calls.record.batched:  # First, so that the budget knows their cost.
            await self._warn_of_earlier()
            await self._collect()
        if not self.may_submit:  # What the batch did not answer is asked directly.
            calls.failed_in_batch.clear()
        while self.may_submit and await self._run_round():
            pass

    async def _run_round(self) -> bool:
        """Send the rows' next calls and wait for them. Return whether there were any."""
        calls, budget = self.calls, _Budget(self.calls, self.max_cost)
        numbers, has_sent, must_collect = self.runner.numbers(), False, False

        def takes(call: Call) -> bool:
            nonlocal must_collect
            must_collect |= (is_in_batch := call.key in calls.record.batched)
            return not is_in_batch and budget.takes(call)

        while (part := await self._next_part(takes, numbers)).calls:
            has_sent, must_collect = True, must_collect or part.is_full()
            await _send(part, calls, _RETRIES, leave=part.is_full())
        if must_collect:
            await self._collect()
        elif budget.is_spent and not has_sent:
            calls.stopped_by = UsageLimitError("The next call would cost more than is left.")
        return has_sent or must_collect

    async def _collect(self) -> None:
        """Wait for the calls that are in batches already."""
        numbers, batched = self.runner.numbers(), self.calls.record.batched
        while (part := await self._next_part(lambda call: call.key in batched, numbers)).calls:
            await _send(part, self.calls, _RETRIES if self.may_submit else 0, leave=False)

    async def _warn_of_earlier(self) -> None:
        batched, log = self.calls.record.batched, logging.getLogger("quoth")
        asked: set[str] = set()
        await self._try_rows(lambda call: asked.add(call.key), self.runner.numbers(), lambda: False)
        needed = len(asked & batched.keys())
        if self.has_every_row and needed < len(batched):
            log.warning(
                "No row needs %s of the calls that an earlier start put into a batch. They are "
                "charged unless you cancel it at the vendor, and the cost here leaves them out.",
                f"{len(batched) - needed:,}",
            )
        if needed:
            log.warning(
                "An earlier start put %s of the calls into a batch, so this one waits for that. "
                "To end the wait sooner, cancel the batch at the vendor.",
                f"{needed:,}",
            )

    async def _next_part(self, takes: Callable[[Call], bool], numbers: Iterator[int]) -> _Part:
        part = _Part(takes)
        await self._try_rows(part.add, numbers, part.is_full)
        return part

    async def _try_rows(
        self, put_off: Callable[[Call], None], numbers: Iterator[int], until: Callable[[], bool]
    ) -> None:
        """Run the unfinished rows in order, and give `put_off` each call that has no reply."""
        has_ended = threading.Event()
        self.calls.put_off = put_off
        try:
            await asyncio.to_thread(
                self.runner.run, 1, lambda: has_ended.is_set() or until(), numbers
            )
        finally:
            has_ended.set()
        self.calls.put_off = None


async def _send(part: _Part, calls: ModelCalls, retries: int, *, leave: bool) -> None:
    """Send calls, and store their replies. With `leave`, return once the vendor has them all."""
    from quoth_providers_api import Batched

    models = {call.model.identity: call.model.provider for call in part.calls.values()}
    batched = {identity: Batched(model, retries=retries) for identity, model in models.items()}
    failed: list[str] = []

    async def send(call: Call) -> None:
        task: Any = asyncio.current_task()
        journal = _CallJournal(calls.record, call.key, task.cancel if leave else lambda: None)
        current_journal.set(journal)  # For this task only.
        try:
            await calls.send(ASYNC, call, batched[call.model.identity])
        except ProviderError as error:
            calls.failed_in_batch[call.key] = error
            failed.append(call.key)
        except NotAskedError as stop:
            if isinstance(stop.__cause__, ProviderError):
                failed.append(call.key)

    # One batch that cannot be read must not keep the replies of the others from being stored.
    outcomes = await asyncio.gather(*map(send, part.calls.values()), return_exceptions=True)
    calls.record.forget_batched(failed)
    part.calls.clear()  # Or two parts would be in memory at once.
    for outcome in outcomes:
        if leave and isinstance(outcome, asyncio.CancelledError):
            calls.left_in_batches += 1
        elif outcome:
            raise outcome
