"""Scopes: where code runs inside a run, and how it finds the records of its steps.

A `Body` is code that runs again in a replay and decides the same way, so its steps are found by
position. Any other code, in a helper or in the block itself, has a plain `Scope`: its calls may
come in any order, so they are found by their content.
"""

from __future__ import annotations

import copy
import time
from collections import deque
from contextvars import Token
from typing import Any, Self

from quoth_core._internal import current_journal

from ..codec.arguments import difference, digest
from ..errors import MismatchError, WorkflowError
from ..storage.tables import Record
from .attempt import Attempt
from .entry import BodyTask, Canceller, Entry
from .steps import RunStep, count_towards_limits


class Numbering:
    """Counts the steps inside one step. Several scopes may share it."""

    def __init__(self) -> None:
        self.positions = 0
        self.occurrences: dict[Any, int] = {}
        self.unused: dict[str, deque[int]] = {}
        """By content, the occurrences that come before any new one."""

    def next_position(self) -> int:
        """Return the position of the next step."""
        self.positions += 1
        return self.positions

    def next_occurrence(self, content: Any) -> int:
        """Return how often `content` has come up, with this time."""
        occurrence = self.occurrences[content] = self.occurrences.get(content, 0) + 1
        return occurrence


class Scope:
    """The inside of a step, or of the block, which has no `step`."""

    entry: Entry | None = None
    task: BodyTask | None = None
    """The task of the body, if this is a body or code that runs again with it."""
    timers: tuple[Any, ...] = ()
    handler = ""
    """The `except` or `finally` block that a body is in. Each has keys of its own."""
    is_cleanup = is_closed = is_copy = False
    _token: Token[Any]

    def __init__(self, attempt: Attempt, parent: Scope | None, step: RunStep | None) -> None:
        self.attempt, self.journal, self.parent, self.step = attempt, attempt.journal, parent, step
        self.prefix = f"{step.record.path}." if step else ""
        self.numbering = Numbering()
        if parent:
            self.entry, self.timers = parent.entry, parent.timers
        if step:
            self.is_cleanup = step.is_cleanup

    def __enter__(self) -> Self:
        self._token = current_journal.set(self)  # type: ignore[arg-type]
        return self

    def __exit__(self, *_: object) -> None:
        self.is_closed = True
        current_journal.reset(self._token)

    def copy(self) -> Self:
        """Return a scope for another task, whose steps are counted with those of this one."""
        other = copy.copy(self)
        other.is_closed, other.is_copy = False, True
        return other

    @property
    def is_stopping(self) -> bool:
        """Whether the body around this is being stopped from outside."""
        return self.attempt.is_suspended or (self.entry is not None and bool(self.entry.cause))

    def canceller_of(self, task: BodyTask) -> Canceller | None:
        """Say what this scope is to a task that it cancels. None is its own step, or a stranger."""
        scope: Scope | None = self
        while scope and scope.entry is not task.entry:
            scope = scope.parent
        if scope is None or task.entry.cause:
            return None
        return scope._as_canceller(task)

    def _as_canceller(self, task: BodyTask) -> Canceller | None:
        if self.task:
            return "timer"
        is_own = self.step and any(step is task.step for step in self.step.lineage())
        return None if is_own else "step"

    def where(self) -> str:
        """Describe the line that the nearest workflow body has come to."""
        return self.parent.where() if self.parent else "outside any @workflow function"

    def refuse(self, message: str, kind: type[WorkflowError] = WorkflowError) -> WorkflowError:
        """Stop the run, and return the error to raise."""
        error = kind(f"Run {self.journal.run_id!r} ({self.where()}): {message}")
        self.journal.check(error)
        return error

    def mismatch(self, record: Record, what: str) -> WorkflowError:
        """Stop the run, and return the error for a step that is not as it was recorded."""
        return self.refuse(
            f"step {record.number}, {record.name}, {what}. The code or its data has changed, or "
            "the body depends on time or chance. Undo the change, put it behind `patched`, or "
            f"redo the run from here with `quoth runs fork RUN --from {record.number}`.",
            MismatchError,
        )

    def at(
        self,
        position: int | None,
        kind: str,
        name: str,
        arguments: str,
        captured: str | None = None,
    ) -> RunStep:
        """Return the step at a position, by default the next. It has to be of the same call."""
        numbering = self.numbering
        path = f"{self.prefix}{position or numbering.next_position()}"
        content = (self.handler, kind, name, arguments)
        label = (content, numbering.next_occurrence(content))
        if self.attempt.unmatched.by_content and not self.is_cleanup:
            self.attempt.unmatched.match(path, kind, name, arguments, captured)
        step = self.find(path, kind, name, arguments, label)
        record = step.record
        if record.name != name or record.arguments != arguments or record.kind != kind:
            self._replace(step, kind, name, arguments)
        return step

    def _replace(self, step: RunStep, kind: str, name: str, arguments: str) -> None:
        """Let another call take the place of one that came to nothing, since it may be the fix."""
        record, inside = step.record, f"{step.record.path}."
        has_failed = record.state in ("failed", "cancelled")
        if not record.final and (
            has_failed
            or (
                record.state == "running"
                and not any(path.startswith(inside) for path in self.journal.recorded)
            )
        ):
            step.move("running")
            record.kind, record.name, record.arguments = kind, name, arguments
            record.deadline = None
        elif record.name != name:
            raise self.mismatch(record, f"is on record, but {name} was called in its place")
        elif record.kind != kind:
            raise self.mismatch(record, "has gained or lost @workflow")
        else:
            raise self.mismatch(record, f"has changed: {difference(record.arguments, arguments)}")

    def like(self, kind: str, name: str, arguments: str, identity: str) -> RunStep:
        """Return the next step with this content, for code whose calls may come in any order."""
        content = digest(f"{kind}\n{name}\n{identity}")
        with self.journal.lock:
            if kind == "message" and content not in self.numbering.unused:
                self._put_received_first(content)
            unused = self.numbering.unused.get(content)
            occurrence = unused.popleft() if unused else self.numbering.next_occurrence(content)
        label = f"{content}-{occurrence}"
        return self.find(f"{self.prefix}{label}", kind, name, arguments, label)

    def _put_received_first(self, content: str) -> None:
        """Have a helper that starts again get its messages again, before it waits for new ones."""
        records: list[Record] = []
        while record := self.journal.recorded.get(f"{self.prefix}{content}-{len(records) + 1}"):
            records.append(record)
        occurrences = sorted(range(len(records)), key=lambda index: not records[index].final)
        self.numbering.unused[content] = deque(index + 1 for index in occurrences)
        self.numbering.occurrences[content] = len(records)

    def give_back(self, step: RunStep) -> None:
        """Let the next step with the same content take the place of one that was cancelled."""
        content, _, occurrence = step.label.rpartition("-")
        with self.journal.lock:
            self.numbering.unused[content].appendleft(int(occurrence))
            if not step.is_cleanup:
                self.journal.recorded[step.record.path] = step.record

    def find(self, path: str, kind: str, name: str, arguments: str, label: Any) -> RunStep:
        """Return the step at `path`, with its record or a new one."""
        journal = self.journal
        if journal.broken:
            raise journal.broken
        if self.is_cleanup:
            record = Record(journal.token, 0, path, kind, name, arguments, time.time())
        elif (found := journal.recorded.pop(path, None)) is None:
            number = next(journal.numbers)
            record = Record(journal.token, number, path, kind, name, arguments, time.time())
        else:
            record = found
            count_towards_limits(journal, record, self.step)
        return RunStep(journal, self.step, record, label, self.is_cleanup)
