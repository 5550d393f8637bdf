"""`optimize`: rewrites a prompt function's template, and keeps it only if it proves better."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from quoth_core import (
    ArgumentError,
    InputError,
    ProviderLike,
    UsageLimitError,
    UsageLimits,
    track_usage,
)
from quoth_core._internal import as_provider
from quoth_core._records import Subject, as_data, as_json, as_text, digest, folded

from ..cases.checking import Case
from ..cases.files import Cases
from ..measuring.evaluation import Evaluation
from ..measuring.reports import CaseResult, Comparison
from .search import Candidate, OutOfBudget, Search, Trial
from .teaching import rewritten
from .templates import Template, write_template

_FEWEST_CASES = 6
_FEWEST_CALLS = 30
_RESERVE = 1.2  # New instructions may need more retries than the old ones.
_KEEP_TAGS = "They are a Jinja template: keep each tag in braces exactly as it is, and add none."


@dataclass(frozen=True)
class Optimized:
    """What `optimize` found. Print it for the verdict.

    Attributes:
        improved: Whether new instructions won on the held-out cases, and were written to `out`.
        function: The function with those instructions, or else the one that was given.
        comparison: The held-out cases before and after, if any change got that far.
        calls: The model calls that were made.
    """

    improved: bool
    function: Any
    verdict: str
    comparison: Comparison | None
    calls: int

    def __str__(self) -> str:
        return self.verdict if self.comparison is None else f"{self.verdict}\n{self.comparison}"


def optimize(
    function: Callable[..., Any],
    cases: Cases,
    *,
    out: str | os.PathLike[str],
    provider: ProviderLike | None = None,
    teacher: ProviderLike | None = None,
    scorer: Callable[..., Any] | None = None,
    max_calls: int = 300,
    seed: int = 0,
    concurrency: int = 4,
    on_round: Callable[[str], object] | None = None,
) -> Optimized:
    """Rewrite a prompt function's instructions from its failures. This blocks.

    A third of the cases is held out. Only instructions that do better on those are kept.

    Args:
        cases: As for `evaluate`, and so are `provider`, `scorer` and `concurrency`.
        out: The template file to write, for `template=`. Without a gain, it is left alone.
        teacher: A stronger model, to write the instructions. By default, the function's own.
        max_calls: The most model calls, with the teacher's and a judge's.
        seed: Decides the split and the order of the cases.
        on_round: Is given a line about each round.
    """
    evaluation = Evaluation(function, cases, provider, scorer, True, concurrency)
    runner = evaluation.subject.runner
    if runner is None or not hasattr(function, "with_options"):
        raise ArgumentError(f"optimize() takes a @prompt function, not {function!r:.60}.")
    if max_calls < _FEWEST_CALLS:
        raise InputError(f"A search takes at least {_FEWEST_CALLS} calls, not {max_calls}.")
    template, path = Template(runner), Path(out).expanduser()
    training, validation, held_out = _split(evaluation.cases, max_calls, seed)
    template.check_destination(path)
    job = _Job(evaluation, template, teacher or evaluation.model)

    def report(number: int, changed: str, verdict: str) -> None:
        if on_round:
            on_round(f"Round {number}: {verdict} ({meter.calls} of {max_calls} calls)")

    start = {"template": template.text}
    search = Search(training, validation, job.trials, job.propose, None, report)
    comparison = None
    with track_usage() as meter:
        try:
            with _budget(max_calls):
                before = job.results(start, held_out)
            job.calls_left = (
                max_calls - meter.calls - math.ceil(_RESERVE * job.cost(before, meter.calls))
            )
            best = search.best(start, seed)
            if best != start:
                with _budget(max_calls - meter.calls):
                    after = job.results(best, held_out)
                comparison = Comparison(tuple(zip(before, after, strict=True)), 0)
        except OutOfBudget:
            verdict = f"{max_calls} calls were too few to score the held-out cases. Allow more."
            return Optimized(False, function, verdict, None, meter.calls)
    if comparison is None:
        why = f"In {meter.calls} calls, no change did better on the cases that were tuned on"
    elif comparison.after <= comparison.before + 1e-9:
        why = "The best change did no better on the held-out cases"
    else:
        model = as_provider(evaluation.model).model
        note = f"for {model or 'one model'}. On held-out cases: {comparison!r}"
        improved = function.with_options(template=write_template(path, best["template"], note))
        verdict = f"The new instructions did better on the held-out cases. They are in {path}."
        return Optimized(True, improved, verdict, comparison, meter.calls)
    return Optimized(False, function, f"{why}, so nothing was written.", comparison, meter.calls)


def _split(cases: Sequence[Case], calls: int, seed: int) -> tuple[list[Case], ...]:
    """Return the training, validation and held-out cases. No input is in two of them."""
    distinct = {
        digest(
            {name: folded(as_text(as_data(value))) for name, value in case.arguments.items()}
        ): case
        for case in cases
    }
    if len(distinct) < _FEWEST_CASES:
        raise InputError(
            f"It takes {_FEWEST_CASES} different cases, so that some can be held out, and there "
            f"are {len(distinct)}. Add more."
        )
    order = [distinct[key] for key in sorted(distinct)]
    Random(seed).shuffle(order)
    held_out = min(len(order) // 3, calls // 6)
    tuned = held_out + min(len(order) // 3, calls // 10)
    return order[tuned:], order[held_out:tuned], order[:held_out]


@contextmanager
def _budget(calls: int) -> Iterator[Any]:
    """Raise `OutOfBudget` in place of the call that would be one too many."""
    with track_usage(UsageLimits(calls=max(calls, 0))) as meter:
        try:
            yield meter
        except UsageLimitError:
            if meter.calls < calls:  # It is the caller's own limit.
                raise
            raise OutOfBudget from None


class _Job:
    """Runs and rewrites the template of one function, within the calls that the search has left."""

    def __init__(self, evaluation: Evaluation, template: Template, teacher: Any) -> None:
        self._evaluation = evaluation
        self._template = template
        self._teacher = as_provider(teacher)
        self._driver = evaluation.subject.driver
        self.calls_left = 0
        evaluation.stops_on_outage = True  # Or an outage would pass for a loss, or for a win.

    def results(self, candidate: Candidate, cases: Sequence[Case]) -> list[CaseResult]:
        function: Any = self._evaluation.subject.function
        variant = Subject(
            function.with_options(template=self._template.compiled(candidate["template"]))
        )
        return self._driver.run(self._evaluation.run(self._driver, variant, cases))

    @staticmethod
    def cost(results: list[CaseResult], paid: int) -> int:
        """Return how many calls these results would have taken if no reply had been kept."""
        return paid + sum(result.reused_calls for result in results)

    @contextmanager
    def _spending(self) -> Iterator[None]:
        with _budget(self.calls_left) as meter:
            yield
        self.calls_left -= meter.calls

    def trials(self, candidate: Candidate, cases: list[Case]) -> list[Trial]:
        with self._spending():
            results = self.results(candidate, cases)
        return [
            Trial(r.score, as_json(r.arguments), r.error or as_text(r.output), as_text(r.expected))
            for r in results
        ]

    def propose(self, candidate: Candidate, name: str, failures: list[Trial]) -> str | None:
        with self._spending():
            text = rewritten(self._teacher, candidate[name], failures, _KEEP_TAGS, self._driver)
        return text and self._template.usable(text)
