"""What a body awaits that is no checkpoint, and so runs again in a replay.

Context managers, generators, locks and the decorators above a workflow all have state in memory,
which only running them brings back. How long they take is up to chance, so the moment at which they
end has a turn like any outcome.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ..codec.arguments import Arguments, digest
from ..codec.exceptions import thaw_error
from ..codec.results import freeze, thaw
from ..errors import UnstorableError
from ..storage.tables import Record, extras_of
from .bodies import Body
from .checkpoints import Ended
from .failures import Failure
from .helpers import Helper
from .order import Undo
from .outcomes import end, end_container, end_with_error, end_with_frozen, observed
from .steps import RunStep

T = TypeVar("T")

_CANCELLED = '"cancelled"'


def place_in_order(body: Body, name: str, label: Any = None) -> RunStep:
    """Return a step that has no position and no outcome, and is stored only if it needs a turn."""
    path = f"{body.prefix}w{body.numbering.next_occurrence('order')}"
    record = None if body.is_cleanup else body.journal.recorded.pop(path, None)
    record = record or Record(body.journal.token, 0, path, "order", name, "", time.time())
    return RunStep(body.journal, body.step, record, label or path, body.is_cleanup)


async def take_turn(
    body: Body, step: RunStep, error: BaseException | None = None, undo: Undo | None = None
) -> asyncio.CancelledError | None:
    """Wait for the turn of a `place_in_order`. Return the cancellation that came meanwhile."""
    order, record = body.entry.order, step.record
    is_cancelled = isinstance(error, asyncio.CancelledError)
    if not record.number and order.is_parallel:
        record.number = next(body.journal.numbers)
        step.move("done", _CANCELLED if is_cancelled else None)
        _add_to_order(body, step)
    late = await order.turn(record, undo) if record.number else None
    if is_cancelled or late:
        body.add_failures(Failure(record, is_cancellation=True))
    return late


def _add_to_order(body: Body, step: RunStep) -> None:
    with body.journal.lock:
        body.entry.order.add(step.record)
        step.save(urgent=True)


async def wait_inside(body: Body, awaitable: Awaitable[T]) -> T:
    """Await what only the body's own tasks can bring about, such as the end of one of them."""
    order, step = body.entry.order, place_in_order(body, "cancellation")
    order.stir()
    try:
        return await awaitable
    except asyncio.CancelledError as error:
        if body.is_outcome(error) and (late := await take_turn(body, step, error)):
            raise late from None
        raise
    finally:
        order.stir()


async def _run_again(body: Body, inner: Helper, run: Callable[[], Awaitable[Any]]) -> Ended:
    order, step = body.entry.order, inner.step
    assert step is not None
    inner.task = body.task
    if step.record.turn is not None:
        order.under_way.add(step.record)
    order.running_again[inner.prefix] += 1
    try:
        with inner:
            return Ended(await run(), None)
    except BaseException as error:
        return Ended(None, error)
    finally:
        order.running_again[inner.prefix] -= 1
        if not order.running_again[inner.prefix]:
            del order.running_again[inner.prefix]
        if order.is_parallel:
            order.stir()
        if not isinstance(inner, Body):
            body.add_failures(*inner.failures)


async def run_again(
    body: Body,
    step: RunStep,
    run: Callable[[], Awaitable[T]],
    undo: Undo | None = None,
) -> T:
    """Do `run()` at a `place_in_order`. `undo` reverts it if the body is cancelled just after."""
    inner = Helper(body.attempt, body, step)
    inner.prefix, inner.numbering = body.prefix, body.numbering
    inner.is_doomed = body.is_doomed = step.record.outcome == _CANCELLED
    value, error = await _run_again(body, inner, run)
    body.is_doomed = False
    undo = undo if error is None else None
    if body.is_outcome(error) and (late := await take_turn(body, step, error, undo)):
        raise late from error
    if error is not None:
        raise error
    return value  # type: ignore[no-any-return]


async def run_again_as_step(
    body: Body,
    step: RunStep,
    run: Callable[[], Awaitable[Any]],
    hint: Any = Any,
    *,
    source: Any = None,
    is_body: bool = False,
) -> Any:
    """Do `run()` at a position. If it gives another value than before, the body gets the old one.

    `source` is the generator that the value comes from. Once that has given another value, its
    later ones cannot be trusted to follow those on record.
    """
    record, strayed = step.record, body.attempt.strayed_sources
    is_recorded = record.state == "done"
    if id(source) in strayed and not is_recorded:
        raise body.mismatch(strayed[id(source)][1], "has given another value this time")
    inner = Body.inside(body, step, body.task) if is_body else Helper(body.attempt, body, step)
    inner.is_doomed = record.final and record.state == "cancelled"
    with observed(step):
        if not record.final:
            step.start()
        value, error = await _run_again(body, inner, run)
        if body.is_outcome(error):
            has_ended = isinstance(error, StopAsyncIteration)
            if not record.final:
                _store(body, inner, Ended(value, None if has_ended else error), hint, has_ended)
            elif not is_recorded and record.handled_by == record.number:
                body.add_failures(Failure(record, is_cancellation=record.state == "cancelled"))
            elif is_recorded and not isinstance(error, asyncio.CancelledError):
                earlier = _earlier_outcome(body, record, Ended(value, error), hint, source)
                if earlier and source is not None:
                    strayed.setdefault(id(source), (source, record))
                value, error = earlier or (value, error)
            if late := await body.entry.order.turn(record):
                body.add_failures(Failure(record, is_cancellation=True))
                raise late from error
        if error is not None:
            raise error
        return value


def _store(body: Body, inner: Helper, ended: Ended, hint: Any, has_ended: bool) -> None:
    step, (value, error) = inner.step, ended
    assert step is not None
    if isinstance(error, Exception):
        end_with_error(inner, error)
        body.add_failures(Failure(step.record))
    elif error is not None:
        end_container(step, error)
        body.add_failures(Failure(step.record, is_cancellation=True))
    elif has_ended:
        end(inner, "done", None, {"again": True, "exhausted": True})
    else:
        try:
            end_with_frozen(inner, freeze(value, hint), {"again": True})
        except UnstorableError:
            end(inner, "done", None, {"again": True, "digest": _digest_of(value)})
    _add_to_order(body, step)


def _digest_of(value: Any) -> str:
    return digest(Arguments({"value": value}).text)


def _earlier_outcome(
    body: Body, record: Record, now: Ended, hint: Any, source: Any
) -> Ended | None:
    """Return the outcome on record, or None if it is the one that has just come again."""
    extras, (value, error) = extras_of(record), now
    if "exhausted" in extras:
        return None if isinstance(error, StopAsyncIteration) else Ended(None, StopAsyncIteration())
    if error is not None and source is None:
        raise body.mismatch(record, f"ran again, and failed this time with {error!r}") from error
    if "digest" in extras:
        if error is None and _digest_of(value) == extras["digest"]:
            return None
        raise body.mismatch(record, "ran again, and has given another value this time") from error
    if error is None and is_on_record(record, value, hint):
        return None
    return Ended(recorded_value(record, hint), None)


def is_on_record(record: Record, value: Any, hint: Any) -> bool:
    """Return whether `value` is the one that the step has stored."""
    try:
        return freeze(value, hint).text == record.outcome
    except UnstorableError:
        return False


def recorded_error(body: Body, record: Record) -> BaseException:
    """Return the error that a step which runs again has stored."""
    stored = json.loads(record.outcome or "")
    if "data" not in stored:
        return body.mismatch(record, f"failed with a {stored['type']} that could not be stored")
    return thaw_error(stored["data"])


def recorded_value(record: Record, hint: Any) -> Any:
    """Return the value that a step which runs again has stored."""
    if not record.typed:
        return json.loads(record.outcome or "")
    extras = extras_of(record)
    return thaw(record.outcome or "", hint, extras.get("unset"), extras.get("details"))
