"""Lays a page of steps out as a tree, with a bar for each on one axis of time."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from quoth_core._internal import Task

if TYPE_CHECKING:
    from quoth_workflow import StepInfo

_WAITS = ("request", "message", "approval", "reply", "sleep", "result")
_NAMES = {
    "gather": "In parallel",
    # These four are all named after their prompt function.
    "examples": "Examples for {}",
    "review": "Ask for a review of {}",
    "reply": "Wait for the review of {}",
    "learning": "New example for {}",
}

_MAX_IDLE_SHARE = 0.25
"""The greatest width of an idle stretch, as a share of all the working time."""
_MIN_BAR_WIDTH = 0.8


class TimelineRow(NamedTuple):
    """A step, and its bar's `left` edge and `width` in percent."""

    step: "StepInfo"
    lanes: tuple[bool, ...]
    """For each step around it, outermost first, whether its steps run in parallel."""
    state: str
    look: str
    left: float
    width: float

    @property
    def name(self) -> str:
        """What the step is called on the page."""
        if self.step.kind == "model":
            return (
                "Re-ask" if Task.is_reask(self.step.arguments.get("prompt", "")) else "Model call"
            )
        return _NAMES.get(self.step.kind, "{}").format(self.step.name)


class Timeline:
    """The `rows` of a page of steps. `shortened` says that a long wait is not drawn to scale."""

    def __init__(
        self, steps: Sequence["StepInfo"], owned: bool, is_over: Callable[["StepInfo"], bool]
    ) -> None:
        self._owned, self._is_over, self._now = owned, is_over, time.time()
        self._by_position = {step.position: step for step in steps}
        self._inside: dict[str, list[StepInfo]] = defaultdict(list)
        for step in steps:
            self._inside[self._parent(step)].append(step)
        self.shortened = False
        self._places = self._axis(steps)
        self.rows: list[TimelineRow] = []
        # Branches start in turns, and each is kept together under the step that holds it.
        ahead = self._inside[""][::-1]
        while ahead:
            self.rows.append(self._row(step := ahead.pop()))
            ahead += self._inside[step.position][::-1]

    def _parent(self, step: "StepInfo") -> str:
        """Return the position of the enclosing step, or "" if that is not on the page."""
        position = step.position.rpartition(".")[0]
        return position if position in self._by_position else ""

    def _extent(self, step: "StepInfo") -> tuple[float, float]:
        start = step.started.timestamp() if step.started else self._now
        return start, max(start, self._now if step.seconds is None else start + step.seconds)

    def _is_work(self, step: "StepInfo") -> bool:
        in_progress = self._owned and step.state == "running"
        is_leaf = not self._inside[step.position]
        return is_leaf and step.kind not in _WAITS and (step.seconds is not None or in_progress)

    def _axis(self, steps: Sequence["StepInfo"]) -> dict[float, float]:
        """Map the time of each start and end to its place on the axis, in percent."""
        change: Counter[float] = Counter()
        for step in steps:
            start, end = self._extent(step)
            change[start] += self._is_work(step)
            change[end] -= self._is_work(step)
        moments, working, stretches = sorted(change), 0, []
        for start, end in pairwise(moments):
            working += change[start]
            stretches.append((end - start, working > 0))
        work = sum(length for length, busy in stretches if busy)
        places = [0.0]
        for length, busy in stretches:
            drawn = length if busy or not work else min(length, work * _MAX_IDLE_SHARE)
            self.shortened |= length - drawn > 1
            places.append(places[-1] + drawn)
        scale = 100 / (places[-1] or 1)
        return {moment: place * scale for moment, place in zip(moments, places, strict=False)}

    def _row(self, step: "StepInfo") -> TimelineRow:
        left, right = (self._places[moment] for moment in self._extent(step))
        parts = step.position.split(".")
        around = (self._by_position.get(".".join(parts[:n])) for n in range(1, len(parts)))
        state = "stopped" if step.state == "running" and not self._owned else step.state
        if step.state == "running" and self._holds_a_wait(step):
            state = "waiting"
        look = "model" if step.kind == "model" else "wait" if step.kind in _WAITS else "work"
        return TimelineRow(
            step,
            lanes=tuple(other is not None and other.kind == "gather" for other in around),
            state=state,
            look="holder" if self._inside[step.position] else look,
            left=round(min(left, 100 - _MIN_BAR_WIDTH), 1),
            width=round(max(right - left, _MIN_BAR_WIDTH), 1),
        )

    def _holds_a_wait(self, step: "StepInfo") -> bool:
        return any(
            other.state == "waiting"
            and not self._is_over(other)
            and position.startswith(f"{step.position}.")
            for position, other in self._by_position.items()
        )
