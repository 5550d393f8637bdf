"""A step, its states, and the one method that moves it between them.

    running ◄─► waiting ──┬─► done ──► rejected (the model's reply was no answer)
                          ├─► failed
                          └─► cancelled (by the body, or by its deadline)

Any state but `done` goes back to `running` when the step is tried again. A step that is stopped
from outside does not move: its record stays as a crash would have left it.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from quoth_core import Reply
from quoth_core._internal import Spending

from ..codec.arguments import digest
from ..storage.journal import RunJournal
from ..storage.spending import add_to_step
from ..storage.tables import Record, State

_ENDINGS: set[State] = {"done", "failed", "cancelled"}
_MOVES: dict[State, set[State]] = {
    "running": {"running", "waiting", *_ENDINGS},
    "waiting": {"running", "waiting", *_ENDINGS},
    # Code that runs again in a replay, such as a nested workflow, can end in another way.
    "done": {"rejected", "failed", "cancelled"},
    "failed": {"running", *_ENDINGS},
    "cancelled": {"running", *_ENDINGS},
    "rejected": {"running"},
}


class RunStep:
    """A step of a run in this attempt: its record, and its place in the tree of steps."""

    is_waiting = False
    """Whether it only waits for a reply or for time to pass, at this moment."""
    _is_announced = False

    def __init__(
        self,
        journal: RunJournal,
        parent: RunStep | None,
        record: Record,
        label: Any,
        is_cleanup: bool = False,
    ) -> None:
        self.journal, self.parent, self.record = journal, parent, record
        self.label = label
        """What tells it from the other steps of its parent, even if steps are added before it."""
        self.is_cleanup = is_cleanup
        """Cleanup after a cancellation from outside has a key, but is never stored."""

    def lineage(self) -> Iterator[RunStep]:
        """Yield this step and those around it, from the inside out."""
        step: RunStep | None = self
        while step:
            yield step
            step = step.parent

    def key(self) -> str:
        """Return the idempotency key, which is the same in every attempt."""
        record, run = self.record, self.journal.keys_of
        if self.journal.has_positional_keys:
            return digest(f"{run}\n{record.path}\n{record.name}\n{record.arguments}")
        return digest(ascii([run, *(step.label for step in self.lineage())]))

    def move(self, state: State, outcome: str | None = None, extras: str | None = None) -> None:
        """Put the step into `state`. Nothing else changes a step's state."""
        record = self.record
        if state not in _MOVES[record.state]:
            raise AssertionError(f"Step {record.number} cannot go from {record.state} to {state}.")
        with self.journal.lock:
            if state in _ENDINGS:
                record.outcome, record.extras, record.ended = outcome, extras, time.time()
                if self.journal.clock.has_paused:
                    self.journal.clock.step_ended(record)
                if state == "done":
                    record.handled_by = None
            elif state == "running" and record.state not in ("running", "waiting"):
                record.outcome = record.extras = record.ended = None
                record.handled_by = record.turn = None
                record.started = time.time()
            elif state == "waiting":
                record.extras = extras
            record.state = state
            if not self.is_cleanup:
                self.journal.set_waiting(record, state == "waiting")

    def start(self) -> None:
        """Begin the step, or begin it again. One that was left waiting still waits."""
        record = self.record
        if record.state == "failed" and record.kind == "wait_for":
            record.deadline = None  # Or else a timeout that ended the run would end each resume.
        if record.state not in ("running", "waiting"):
            self.move("running")

    def save(self, *, urgent: bool = False) -> None:
        """Have the record stored with the next commit, together with the steps around it."""
        if self.is_cleanup:
            return
        with self.journal.lock:
            if self.parent:
                self.parent.announce()
            self._is_announced = True
            if self.record.number:  # A mere place in the order gets one only if it is needed.
                self.journal.note(self.record, urgent=urgent)

    def announce(self) -> None:
        """Have the step stored no later than a step inside it."""
        if not self._is_announced:
            if self.record.final:
                self._is_announced = True
            else:
                self.save()

    def add_spending(self, reply: Reply) -> None:
        """Count a model call for this step, those around it, and the run."""
        spent = Spending.of(1, reply.usage)
        with self.journal.lock:
            self.journal.add_spending(spent)
            for step in self.lineage():
                add_to_step(step.record, spent)
                step.save()


def count_towards_limits(journal: RunJournal, record: Record, parent: RunStep | None) -> None:
    """Have the limits that were set inside the run count what this step spent before a restart."""
    if spent := journal.spent_earlier.get(record.number):
        run, outer = journal.token, parent.lineage() if parent else ()
        around = [run, *((run, step.record.number) for step in outer)]
        spent.count_earlier((run, record.number), around)


def cancel_waits(journal: RunJournal, prefix: str = "") -> None:
    """End the steps under `prefix` that were left waiting, since nothing waits for them now."""
    for record in list(journal.waiting):
        if record.path.startswith(prefix):
            step = RunStep(journal, None, record, label=None)
            step.move("cancelled")
            step.save()
