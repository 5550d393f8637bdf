"""What everything in a run shares, from entering a `Workflow` block to leaving it."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextlib import suppress
from operator import attrgetter
from typing import Any, Protocol

from quoth_core import QuothError

from ..codec.captured import Captures
from ..storage.forks import Unmatched, failed_items_in
from ..storage.journal import RunJournal
from ..storage.tables import CONTAINERS, Record, lineage
from .steps import RunStep


class RunningBody(Protocol):
    """What an attempt knows of an `Entry`."""

    tasks: Any
    deadlines: dict[Any, float]

    @property
    def is_at_rest(self) -> bool:
        """Whether it can do nothing until a step ends or a deadline passes."""

    def abandon(self) -> None:
        """Stop it, since the block is ending."""


class Attempt:
    """One process's stay in a run."""

    def __init__(self, journal: RunJournal, records_messages: bool = True) -> None:
        self.records_messages = records_messages
        self.journal, self.process = journal, os.getpid()
        self.active: set[RunStep] = set()
        """The steps whose code is running."""
        self.checkpoints: set[RunStep] = set()
        """Those that a body awaits, also while they wait to start, to commit or for their turn."""
        self.bodies: set[RunningBody] = set()
        self.background: set[asyncio.Task[None]] = set()
        self.captures = Captures()
        self.patches: dict[str, bool] = {}
        self.lost_sessions: set[str] = set()
        """The places of sessions that a replayed step had made, and so are missing now."""
        self.on_change: Callable[[], None] | None = None
        """Called when the run may have become idle."""
        self.is_closed = self.is_suspended = self.was_interrupted = False
        self.unmatched = Unmatched(journal)
        self.made_by_bodies: dict[int, Any] = {}
        """By `id`, how each lock or queue that a body has made is used."""
        self.task_groups: dict[int, Any] = {}
        self.loose_tasks: set[Any] = set()
        """Tasks of no group that run, were cut off, or have an error that was never raised."""
        self.strayed_sources: dict[int, tuple[Any, Record]] = {}
        """By `id`, the generators that have given other values than those on record."""
        self.outside_iterators: dict[int, Any] = {}
        self.failed_items: dict[Record, int] = {}
        """The items of a `map`, and branches of a `gather`, whose errors became results."""
        self._turns: dict[int | None, list[Record]] = defaultdict(list)
        for record in journal.recorded.values():
            if record.turn is not None:
                self._turns[record.entry].append(record)
            elif (failed := failed_items_in(record)) and self._is_sealed(record):
                self.failed_items[record] = failed

    def _is_sealed(self, record: Record) -> bool:
        """Whether it is inside a step that a replay does not enter."""
        around = map(self.journal.recorded.get, lineage(record.path)[:-1])
        return any(step and step.final and step.kind not in CONTAINERS for step in around)

    def outcomes_of(self, entry: Record) -> list[Record]:
        """Return what the body of `entry` received in earlier attempts, in that order."""
        return sorted(self._turns.pop(entry.number, ()), key=attrgetter("turn"))

    def changed(self) -> None:
        """Tell whoever watches that the run may have become idle."""
        if self.on_change:
            self.on_change()

    def waits(self) -> list[RunStep] | None:
        """Return the steps that wait for a reply or for time, or None if anything is at work."""
        active, bodies = self.active | self.checkpoints, self.bodies.copy()
        innermost = active - {step.parent for step in active}
        waits = [step for step in innermost if step.record.kind not in CONTAINERS]
        is_idle = all(step.is_waiting for step in waits) and all(b.is_at_rest for b in bodies)
        has_reason = waits or any(body.deadlines for body in bodies)
        return waits if is_idle and has_reason and not self.background else None

    def has_work_in_hand(self) -> bool:
        """Return whether a step is running or waiting, or a body is about to do something."""
        steps = self.active | self.checkpoints
        has_step = any(step.record.kind not in CONTAINERS for step in steps)
        return has_step or not all(body.is_at_rest for body in self.bodies.copy())

    def in_background(self, work: Coroutine[Any, Any, Any]) -> None:
        """Do bookkeeping where no cancellation reaches it. The block waits for it at its end."""

        async def run() -> None:
            with suppress(QuothError):  # A failed commit has broken the journal, which says so.
                await work

        def forget(task: asyncio.Task[None]) -> None:
            work.close()
            self.background.discard(task)
            self.changed()

        self.background.add(task := asyncio.create_task(run()))
        task.add_done_callback(forget)

    async def finish_background(self) -> None:
        """Wait for the work of `in_background` that runs on this event loop."""
        loop = asyncio.get_running_loop()
        if tasks := [task for task in self.background.copy() if task.get_loop() is loop]:
            await asyncio.wait(tasks)
