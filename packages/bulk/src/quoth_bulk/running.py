"""Calls the function for each row that has no outcome yet, several at a time."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jinja2
from pydantic import ValidationError

from quoth_core import (
    ArgumentError,
    JournalError,
    MissingExtraError,
    QuothError,
    UnsupportedModeError,
)
from quoth_core._internal import Driver, reusing_replies
from quoth_core._records import as_data, shortened

from .calls import ModelCalls, RowCalls
from .inputs.functions import RowFunction
from .inputs.rows import Row
from .inputs.sources import Source
from .spool import Spool

# These say nothing about a row, and would be raised for every one.
_FATAL = (
    ArgumentError,
    JournalError,
    MissingExtraError,
    UnsupportedModeError,
    jinja2.TemplateNotFound,
    jinja2.TemplateSyntaxError,
)
_MAX_ERROR_LENGTH = 1000

OnOutcome = Callable[[int, Any, str | None, RowCalls], None]
"""Is called, by one row at a time, with its number, result, error and model calls."""


class RowRunner:
    """Runs rows in any order, so that a slow row, or a long run of finished ones, idles nothing."""

    def __init__(
        self,
        function: RowFunction,
        source: Source,
        rows: Spool,
        provider: Any,
        calls: ModelCalls,
        on_outcome: OnOutcome,
    ) -> None:
        self._function, self._source, self._rows = function, source, rows
        self._provider = provider if function.subject.takes_provider else None
        self._calls = calls
        self._on_outcome = on_outcome
        self._is_finished = bytearray(len(rows))
        self._lock = threading.Lock()

    def numbers(self) -> Iterator[int]:
        """Return the numbers of all rows."""
        return iter(range(len(self._rows)))

    def run(
        self,
        concurrency: int,
        until: Callable[[], object] = lambda: False,
        numbers: Iterator[int] | None = None,
    ) -> None:
        """Try each unfinished row once, and start none after `until()` has become true.

        Given the same `numbers` again, it goes on where it stopped.
        """
        driver = self._function.subject.driver
        driver.run(self._run(concurrency, until, numbers or self.numbers(), driver))

    async def _run(
        self, concurrency: int, until: Callable[[], object], numbers: Iterator[int], driver: Driver
    ) -> None:
        has_ended = False

        async def work() -> None:
            nonlocal has_ended
            try:
                while not (has_ended or until()) and (number := next(numbers, None)) is not None:
                    if not self._is_finished[number]:
                        await self._run_row(driver, number)
                        if driver.is_async:  # A row that is found in the record never waits.
                            await asyncio.sleep(0)
            except _FATAL as error:  # The calls under way are paid for, so they may finish.
                self._calls.stopped_by, has_ended = error, True

        async with driver.pool(concurrency) as start:
            try:
                for job in [start(work) for _ in range(min(concurrency, len(self._rows)))]:
                    await driver.join(job)
            finally:
                has_ended = True
        if isinstance(self._calls.stopped_by, _FATAL):
            raise self._calls.stopped_by

    async def _run_row(self, driver: Driver, number: int) -> None:
        row, calls = Row(*self._rows[number]), RowCalls(self._calls)
        result, error = await self._attempt(driver, row, calls)
        # A row that failed before gets its old replies first, since its code may have been mended.
        if error and not calls.is_incomplete and (blamed := calls.blamed_for(error)):
            calls = RowCalls(self._calls, blamed)
            result, error = await self._attempt(driver, row, calls)
        if not calls.is_incomplete:
            with self._lock:
                self._on_outcome(number, result, _explain(error) if error else None, calls)
                self._is_finished[number] = True
        elif isinstance(self._calls.stopped_by, _FATAL):
            raise self._calls.stopped_by

    async def _attempt(
        self, driver: Driver, row: Row, calls: RowCalls
    ) -> tuple[Any, Exception | None]:
        try:
            arguments = self._function.arguments(self._source.values(row), self._source)
            with reusing_replies(calls):
                result = await self._function.subject.call(driver, arguments, self._provider)
                return as_data(list(result) if isinstance(result, Iterator) else result), None
        except _FATAL:
            raise
        except Exception as error:
            return None, error


def _explain(error: Exception) -> str:
    if isinstance(error, ValidationError):
        problems = "; ".join(
            ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
            for problem in error.errors()[:3]
        )
        text = f"Not valid: {problems}."
        if replies := getattr(error, "replies", ()):
            text += f" The reply began {replies[-1].text[:120]!r}."
    else:
        text = str(error) if isinstance(error, QuothError) else f"{type(error).__name__}: {error}"
    return shortened(text, _MAX_ERROR_LENGTH) or type(error).__name__
