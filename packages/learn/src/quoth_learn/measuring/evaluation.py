"""Runs a function over cases, and reports how right its answers are."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from copy import deepcopy
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeAlias

from quoth_core import (
    ArgumentError,
    JournalError,
    PromptTooLongError,
    ProviderError,
    ProviderLike,
    Span,
    UsageLimitError,
    observing,
)
from quoth_core._internal import ASYNC, Driver, as_provider, require, reusing_replies
from quoth_core._records import Subject, as_data
from quoth_store import StoreError
from quoth_store._internal import Database, Location

from ..cases.checking import Case, checked_cases
from ..cases.files import Cases
from ..tables import SCHEMA
from .history import store_report
from .reports import CaseResult, Report
from .reuse import CaseCalls
from .scoring import CustomScorer, Scorer

Progress: TypeAlias = bool | Callable[[int, int], object] | None

current_case: ContextVar[Case | None] = ContextVar("quoth_case", default=None)
"""The case that is being evaluated. Examples hide its answer, and nothing goes to review."""

# These say nothing about a case, so they end the evaluation.
_FATAL = (UsageLimitError, JournalError, StoreError)


def evaluate(
    function: Callable[..., Any],
    cases: Cases,
    *,
    provider: ProviderLike | None = None,
    scorer: Callable[..., Any] | None = None,
    database: Location | None = None,
    name: str | None = None,
    reuse: bool = True,
    concurrency: int = 4,
    progress: Progress = None,
) -> Report:
    """Run any function, sync or async, over cases, and score its answers.

    Args:
        cases: Mappings of the function's arguments plus `expected`, or a JSONL or CSV file.
        provider: Passed to the function, and to a judge that has none.
        scorer: `scorer(output, expected)`, which returns a bool or a number from 0 to 1, and may
            be a prompt function. By default, the function's return type picks one.
        database: A SQLite file or a Postgres URL that keeps the report and the model's replies.
            Without it, replies are kept for as long as the provider object lives.
        name: What the report is called. By default, the function's name.
        reuse: Whether a kept reply answers a request that has not changed.
        concurrency: The most cases that run at once.
        progress: Whether to draw a bar, or a function of `(done, total)`. By default, a bar is
            drawn on a terminal.
    """
    evaluation = Evaluation(function, cases, provider, scorer, reuse, concurrency)
    driver = evaluation.subject.driver
    return driver.run(evaluation.report(database, name, progress, driver))


async def aevaluate(
    function: Callable[..., Any],
    cases: Cases,
    *,
    provider: ProviderLike | None = None,
    scorer: Callable[..., Any] | None = None,
    database: Location | None = None,
    name: str | None = None,
    reuse: bool = True,
    concurrency: int = 4,
    progress: Progress = None,
) -> Report:
    """The async form of `evaluate`. A sync function runs in threads."""
    evaluation = await ASYNC.blocking(
        Evaluation, function, cases, provider, scorer, reuse, concurrency
    )
    return await evaluation.report(database, name, progress, ASYNC)


class Evaluation:
    """A function with its checked cases and its scorer."""

    def __init__(
        self,
        function: Callable[..., Any],
        cases: Cases,
        provider: Any,
        scorer: Callable[..., Any] | None,
        reuse: bool,
        concurrency: int,
    ) -> None:
        self.subject = subject = Subject(function)
        if concurrency < 1:
            raise ArgumentError(f"concurrency must be at least 1, not {concurrency}.")
        if provider is not None:
            as_provider(provider)
        elif subject.needs_provider:
            raise ArgumentError(f"{subject.name}() has no model. Pass provider=.")
        self._provider = provider if subject.takes_provider else None
        if subject.runner and subject.runner.options.session is not None and provider is None:
            raise ArgumentError("Cases cannot share one session. Pass provider=.")
        self.model: Any = provider or (subject.runner and subject.runner.options.provider)
        """The provider that the function is known to use, if any."""
        self._reuse, self._concurrency = reuse, concurrency
        self.stops_on_outage = False
        """Whether a provider's failure is raised, and not counted as a wrong answer."""
        self.scorer: Scorer
        if scorer is not None:
            self.scorer = custom = CustomScorer(scorer, subject, self.model)
            self.cases = checked_cases(subject, cases, custom.expected_type)
        elif provider is not None and not subject.takes_provider:
            raise ArgumentError(f"{subject.name}() takes no provider. Leave out provider=.")
        else:
            self.cases = checked_cases(subject, cases, subject.type_of("return"))
            self.scorer = Scorer(subject.type_of("return"), self.cases)

    async def report(
        self, db: Location | None, name: str | None, progress: Progress, driver: Driver
    ) -> Report:
        """Run all cases, and store the report if there is a database."""
        name, started = name or self.subject.name, time.perf_counter()
        database = None if db is None else await driver.blocking(Database, db, SCHEMA)
        with database or nullcontext(), progress_bar(progress, name, len(self.cases)) as advance:
            results = await self.run(driver, self.subject, self.cases, database, advance)
            seconds = time.perf_counter() - started
            report = Report(name, self.scorer.metric, tuple(results), seconds, datetime.now(UTC))
            if database:
                report = await database.write(driver, store_report, report, point="learn.report")
        return report

    async def run(
        self,
        driver: Driver,
        subject: Subject,
        cases: Sequence[Case],
        database: Database | None = None,
        advance: Callable[[], object] = lambda: None,
    ) -> list[CaseResult]:
        """Run some cases, through the function or through a variant of it."""
        results = []
        async with driver.pool(self._concurrency) as start:
            jobs = [start(partial(self._run_case, driver, subject, c, database)) for c in cases]
            for job in jobs:
                results.append(await driver.join(job))
                advance()
        return results

    def _is_fatal(self, error: Exception) -> bool:
        is_outage = isinstance(error, ProviderError) and not isinstance(error, PromptTooLongError)
        return isinstance(error, _FATAL) or (is_outage and self.stops_on_outage)

    async def _run_case(
        self, driver: Driver, subject: Subject, case: Case, database: Database | None
    ) -> CaseResult:
        calls, answered_by = CaseCalls(database, self._reuse), set()
        arguments, output, error = as_data(case.arguments), None, None

        @contextmanager
        def note_who_answers(work: Span) -> Iterator[None]:
            yield
            if work.kind == "prompt":
                answered_by.add(work.data.get("answered_by", "model"))

        started = time.perf_counter()
        with ExitStack() as stack:
            stack.callback(current_case.reset, current_case.set(case))
            try:
                with reusing_replies(calls), observing(note_who_answers):
                    output = await subject.call(driver, _own_copy(case.arguments), self._provider)
                    output = list(output) if isinstance(output, Iterator) else output
            except Exception as failure:
                if self._is_fatal(failure):
                    raise
                error = f"{type(failure).__name__}: {failure}"
            seconds = time.perf_counter() - started + calls.seconds_saved
            mark = self.scorer.failure(case)
            try:
                if error is None:
                    with reusing_replies(CaseCalls(database, self._reuse)):
                        mark = await self.scorer.mark(driver, case, output)
            except Exception as failure:
                if self._is_fatal(failure) or isinstance(failure, ArgumentError):
                    raise
                error = f"The scorer failed. {type(failure).__name__}: {failure}"
        return CaseResult(
            place=case.place,
            arguments=arguments,
            expected=as_data(case.expected),
            output=as_data(output),
            score=mark.score,
            weight=mark.weight,
            error=error,
            fields=mark.fields,
            usage=calls.usage,
            seconds=seconds,
            calls=calls.calls,
            reused_calls=calls.reused,
            answered_by="model" if calls.calls else min(answered_by, default=None),
        )


def _own_copy(arguments: dict[str, Any]) -> dict[str, Any]:
    """Copy lists and dicts, so that a function which changes one does not change the case."""
    return {
        name: deepcopy(value) if isinstance(value, list | dict) else value
        for name, value in arguments.items()
    }


@contextmanager
def progress_bar(progress: Progress, title: str, total: int) -> Iterator[Callable[[], object]]:
    """Yield a function to call each time that one of `total` things is done."""
    if callable(progress):
        done = iter(range(1, total + 1))
        yield lambda: progress(next(done, total), total)
    elif progress is False:
        yield lambda: None
    else:
        disable = None if progress is None else False  # With None, tqdm looks for a terminal.
        bar = require("tqdm", "learn").tqdm(desc=title, total=total, disable=disable, leave=False)
        with bar:
            yield bar.update
