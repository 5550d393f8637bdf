"""Improves a profile with learn's optimizer, then scores the result on held-out cases."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean
from typing import NamedTuple

from quoth_core import InputError, PromptTooLongError, Provider, Reply
from quoth_core._internal import as_matched
from quoth_learn._internal import Search, Trial, rewritten
from quoth_memory import BudgetError

from ..profile import Demo, Guidance, Profile, TaskName
from ..trials import request_for
from .cases import Case

MIN_CASES = 6
_MOST_IN_POOL = 12
_MOST_ADDED = 4


class Split(NamedTuple):
    """The cases in separate parts, so that none is scored by a prompt that shows its answer."""

    demos: list[Demo]
    searched: list[Case]
    held_out: list[Case]


@dataclass(frozen=True)
class Scores:
    """One profile's marks by case id, and the mandatory cases that it fails."""

    searched: dict[str, float]
    held_out: dict[str, float]
    failed: list[str]


@dataclass(frozen=True)
class Outcome:
    """The result of a search: the best `profile` if it is `better`, else the one given."""

    profile: Profile
    better: bool
    before: Scores
    after: Scores | None
    """None if no candidate won on the cases that were searched on."""

    def table(self) -> tuple[list[str], list[list[object]]]:
        """Return the headings and rows of the scores before and after."""
        before = self.before
        both = [before, self.after] if self.after else [before]
        rows: list[list[object]] = [
            ["searched on", len(before.searched), *(_mean(s.searched) for s in both)],
            ["held out", len(before.held_out), *(_mean(s.held_out) for s in both)],
            ["mandatory failed", None, *(len(scores.failed) for scores in both)],
        ]
        return ["", "cases", "before", "after"][: 2 + len(both)], rows

    def changes(self) -> list[str]:
        """Return a line for each held-out case whose mark changed."""
        return [
            f"{'Better' if mark > old else 'Worse'} on {name}: {old:.2f} to {mark:.2f}"
            for name, mark in (self.after.held_out.items() if self.after else ())
            if mark != (old := self.before.held_out[name])
        ]

    def why_not_better(self) -> str:
        """Say why the profile was kept as it was."""
        if not self.after:
            return "No change did better on the cases that were searched on"
        if self.after.failed:
            return f"The best change fails mandatory cases ({', '.join(self.after.failed)})"
        return "The best change did no better on the held-out cases"


def _mean(marks: dict[str, float]) -> str:
    return f"{fmean(marks.values()):.2f}"


def split(cases: Sequence[Case], shown: Sequence[Demo], seed: int) -> Split:
    """Hold out a third of the cases and take up to a third for demos, but no mandatory one."""
    known = [demo.input for demo in shown]
    free = [case for case in cases if not case.mandatory and case.input not in known]
    if len(free) < MIN_CASES:
        raise InputError(
            f"It takes {MIN_CASES} cases that are neither mandatory nor demos of the profile, so "
            f"that some can be held out, and there are {len(free)}. Add more."
        )
    free.sort(key=lambda case: Random(f"{seed}:{case.id}").random())
    third = len(free) // 3
    held_out, rest = free[:third], free[third:]
    pool = [case for case in rest if case.demo][: min(third, _MOST_IN_POOL)]
    mandatory = sorted((case for case in cases if case.mandatory), key=lambda case: case.id)
    searched = [*mandatory, *(case for case in rest if case not in pool)]
    return Split([case.demo for case in pool if case.demo], searched, held_out)


def optimize(
    cases: Sequence[Case],
    profile: Profile,
    provider: Provider,
    *,
    rounds: int,
    seed: int,
    teacher: Provider | None = None,
    on_case: Callable[[str], object] = lambda line: None,
    on_round: Callable[[str], object] = lambda line: None,
) -> Outcome:
    """Try `rounds` changes to what `profile` says for the one task of these cases.

    `on_case` is given a line of progress before each case, and `on_round` each round's verdict.
    """
    task = cases[0].task
    parts = split(cases, getattr(profile, task).demos, seed)
    job = _Job(task, profile, provider, teacher or provider, parts, Random(seed), on_case)

    def report(number: int, changed: str, verdict: str) -> None:
        on_round(f"Round {number} of {rounds}, {changed}: {verdict}")

    start = best = job.first_candidate()
    if rounds:
        search = Search(parts.searched, parts.searched, job.trials, job.propose, rounds, report)
        best = search.best(start, seed)
    before = job.scores("The profile as it is", start)
    if best == start:
        return Outcome(profile, False, before, None)
    after = job.scores("The best change", best)
    gain = round(sum(after.held_out.values()) - sum(before.held_out.values()), 9)
    better = not after.failed and (gain > 0 or (gain == 0 and bool(before.failed)))
    return Outcome(job.profile_of(best) if better else profile, better, before, after)


@dataclass
class _Job:
    """Turns a candidate into a profile and tries it. Its demos are their numbers, as JSON."""

    task: TaskName
    start: Profile
    provider: Provider
    teacher: Provider
    parts: Split
    random: Random
    on_case: Callable[[str], object]
    _replies: dict[str, Reply] = field(default_factory=dict)

    @property
    def _own(self) -> Guidance:
        guidance: Guidance = getattr(self.start, self.task)
        return guidance

    def first_candidate(self) -> dict[str, str]:
        demos = {"demos": json.dumps(list(range(len(self._own.demos))))} if self.parts.demos else {}
        return demos | {"instructions": self.start.instructions(self.task)}

    def profile_of(self, candidate: dict[str, str]) -> Profile:
        first, changes = self.first_candidate(), dict[str, object]()
        if candidate["instructions"] != first["instructions"]:
            changes["instructions"] = candidate["instructions"]
        if candidate.get("demos") != first.get("demos"):
            known = (*self._own.demos, *self.parts.demos)
            changes["demos"] = tuple(known[number] for number in json.loads(candidate["demos"]))
        if not changes:
            return self.start
        return self.start.model_copy(update={self.task: self._own.model_copy(update=changes)})

    def propose(self, candidate: dict[str, str], name: str, failures: list[Trial]) -> str | None:
        if name == "instructions":
            return rewritten(self.teacher, candidate[name], failures, "Use under 80 words.")
        # Demos of tools always stay, since the cases may not test them.
        own, pool = self._own.demos, self.parts.demos
        kept = [n for n, demo in enumerate(own) if demo.steps or self.random.random() < 0.5]
        count = min(self.random.randint(2, _MOST_ADDED), len(pool))
        return json.dumps(kept + self.random.sample(range(len(own), len(own) + len(pool)), count))

    def trials(
        self, candidate: dict[str, str], cases: list[Case], title: str = "Trying"
    ) -> list[Trial]:
        profile, trials = self.profile_of(candidate), []
        for number, case in enumerate(cases, 1):
            self.on_case(f"{title}: case {number} of {len(cases)}")
            reply = self._reply(profile, case)
            wanted = case.expected.model_dump_json(exclude_defaults=True)
            trials.append(
                Trial(case.score(reply), case.input.message, reply.text, wanted, case.mandatory)
            )
        return trials

    def scores(self, title: str, candidate: dict[str, str]) -> Scores:
        searched, held_out = (
            {
                case.id: trial
                for case, trial in zip(cases, self.trials(candidate, cases, title), strict=True)
            }
            for cases in (self.parts.searched, self.parts.held_out)
        )
        return Scores(
            {name: trial.score for name, trial in searched.items()},
            {name: trial.score for name, trial in held_out.items()},
            sorted(name for name, trial in searched.items() if trial.fails_mandatory),
        )

    def _reply(self, profile: Profile, case: Case) -> Reply:
        """Return the reply, cached so that a change that alters nothing cannot win by luck."""
        try:
            request = request_for(self.task, profile, case.input, self.provider)
            if (key := as_matched(request).digest()) not in self._replies:
                self._replies[key] = self.provider.turn(request)
        except (BudgetError, PromptTooLongError):
            if profile is self.start:
                raise
            return Reply(finish="refused")
        return self._replies[key]
