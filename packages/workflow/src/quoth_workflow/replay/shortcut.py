"""The commonest step, recorded and replayed in few calls, since a long run is mostly this.

It is a helper that returns a result, in a body with no parallel work. Whatever is not plainly that
takes the general way through `perform` and `checkpoints.finish`.
"""

import time
from collections.abc import Awaitable
from functools import partial
from types import FunctionType
from typing import Any

from quoth_core._internal import ASYNC, current_journal, is_observed

from ..codec.arguments import Arguments, text_of_scalars
from ..codec.calls import RECEIVERS, Call, callee_of, direct
from ..codec.results import from_json
from ..storage.tables import Record
from .bodies import Body
from .checkpoints import Checkpoint, Ended, after_interrupted_commit, finish, hand_over
from .helpers import Helper
from .outcomes import end_with_result, replayed
from .steps import RunStep, count_towards_limits


def recorded_at_once(
    body: Body, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Awaitable[Any] | None:
    """Return the run of the body's next step, or None if there is more to it."""
    entry, journal = body.entry, body.journal
    if entry.cause or not entry.order.is_live_and_alone or body.must_not_start or is_observed():
        return None
    if type(function) is not FunctionType:
        function, args, kwargs = direct(function, args, kwargs)
    callee = callee_of(function)
    if body.task.seen or entry.failures.has_caught or not (callee.is_ordinary and callee.is_plain):
        return None
    body.step.announce()
    numbering = body.numbering
    path = f"{body.prefix}{numbering.positions + 1}"
    if not journal.is_clean or path in journal.recorded or body.attempt.unmatched.by_content:
        return None
    call = Call(function, args, kwargs)
    if kwargs or (text := text_of_scalars(callee, args)) is None:
        arguments = Arguments(call.named(callee))
        if arguments.coroutines or any(name not in RECEIVERS for name, _ in arguments.objects):
            return None
        text = arguments.text
    content = (body.handler, "call", callee.name, text)
    numbering.positions += 1
    number = next(journal.numbers)
    record = Record(journal.token, number, path, "call", callee.name, text, time.time())
    step = RunStep(journal, body.step, record, (content, numbering.next_occurrence(content)))
    return _run(body, step, call, call.result_type(callee))


async def _run(body: Body, step: RunStep, call: Call, hint: Any) -> Any:
    task, order, journal, attempt = body.task, body.entry.order, body.journal, body.attempt
    inner, counts = Helper(attempt, body, step), (task.cancelling(), task.cancellations)
    value = error = late = None
    attempt.active.add(step)
    task.step, token = step, current_journal.set(inner)
    try:
        try:
            value = await call.function(*call.args, **call.kwargs)
        except BaseException as raised:
            error = raised
        inner.is_closed, task.step = True, None
        current_journal.reset(token)
        is_usual = error is None and not (inner.marks or inner.numbering.occurrences)
        is_usual = is_usual and order.is_live_and_alone and task.cancelling() == counts[0]
        if is_usual and journal.is_clean and body.is_outcome(None):
            value = end_with_result(inner, value, hint)
            order.give_turn(step.record)
            try:
                await journal.commit_alone(ASYNC, step.record)
                return value
            except BaseException as raised:
                late = await after_interrupted_commit(body, raised)
        work = Checkpoint(partial(call.function, *call.args, **call.kwargs), hint, call)
        if late:
            return await hand_over(body, step, work, Ended(value, None), late)
        return await finish(body, inner, work, Ended(value, error), counts)
    finally:
        attempt.active.discard(step)


def replayed_at_once(
    body: Body, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Awaitable[Any] | None:
    """Return the recorded result of the body's next step, or None if there is more to it."""
    entry, numbering, journal = body.entry, body.numbering, body.journal
    record = entry.order.next_at_once()
    if record is None or record.extras or record.captured or record.state != "done":
        return None
    if entry.cause or body.task.seen or entry.failures.has_caught or journal.broken:
        return None
    if type(function) is not FunctionType:
        function, args, kwargs = direct(function, args, kwargs)
    callee = callee_of(function)
    if not callee.is_ordinary or record.name != callee.name or record.kind != "call":
        return None
    if kwargs or (text := text_of_scalars(callee, args)) is None:
        arguments = Arguments((call := Call(function, args, kwargs)).named(callee))
        if arguments.coroutines or (arguments.objects and body.attempt.made_by_bodies):
            return None
        text = arguments.text
        body.attempt.captures.note_skipped(call)
    position = numbering.positions + 1
    if text != record.arguments or record.path != f"{body.prefix}{position}" or is_observed():
        return None
    numbering.positions = position
    numbering.next_occurrence((body.handler, "call", record.name, text))
    del journal.recorded[record.path]
    entry.order.pop()
    if record.model_calls:
        count_towards_limits(journal, record, body.step)
    hint = callee.returns
    if (hint is int or hint is str) and type(value := from_json(record.outcome or "")) is hint:
        return _give(value)
    return _give(replayed(body, record, Call(function, args, kwargs).result_type(callee)))


async def _give(value: Any) -> Any:
    return value
