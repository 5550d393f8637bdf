"""A checkpoint's outcome, on its way into a record and out of it."""

import asyncio
import json
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from quoth_core import Reply
from quoth_core._internal import Driver, Restorable

from .errors import UnstorableError
from .exceptions import freeze_error, summary, thaw_error
from .results import Frozen, freeze, name_of, thaw, to_json
from .scopes import Failure, Scope
from .tables import Record, State

LARGEST = 50_000_000
"""Bytes of JSON in a step's result, with its changes to sessions."""


async def record_result(
    driver: Driver, inner: Scope, value: Any, hint: Any, extras: dict[str, Any]
) -> Any:
    """Commit the result of a step, and give it as a replay will."""
    record = inner.record
    try:
        frozen = _frozen_reply(value) if record.kind == "model" else freeze(value, hint)
    except UnstorableError as problem:
        raise inner.refuse(
            f"the result of step {record.number}, {record.name}, cannot be replayed: "
            f"{problem}. Return plain JSON, or data that its return annotation describes fully. "
            "Use any other object within one helper."
        ) from None
    if frozen.unset:
        extras["unset"] = frozen.unset
    record.typed = int(frozen.typed)
    await _save(driver, inner, "done", frozen.text, extras, value)
    return frozen.value


async def record_error(
    driver: Driver, inner: Scope, error: BaseException, extras: dict[str, Any]
) -> Failure:
    """Commit the error of a step."""
    if inner.timed_out and isinstance(error, asyncio.CancelledError):
        extras["timer"] = inner.timed_out.record.path
        frozen = describe(inner, error)
    else:
        frozen = freeze_error(error)
    await _save(driver, inner, "failed", to_json(frozen), extras)
    return Failure(inner.record, frozen.get("problem"))


async def _save(
    driver: Driver,
    inner: Scope,
    state: State,
    outcome: str,
    extras: dict[str, Any],
    value: Any = None,
) -> None:
    record, more = inner.record, to_json(extras) if extras else ""
    if len(outcome) + len(more) > LARGEST // 4:  # A character takes at most four bytes.
        size = sum(len(text.encode(errors="surrogatepass")) for text in (outcome, more))
        if size > LARGEST:
            raise inner.refuse(
                f"the result of step {record.number}, {record.name}, is {size:,} bytes of "
                f"JSON, and the limit is {LARGEST:,}. Write it to a file, and return the path."
            )
    record.extras = more or None
    inner.end(state, outcome)
    if inner.seen:
        inner.abandon_waits()
    assert inner.parent is not None
    if record.kind == "model" and isinstance(value, Reply):
        inner.parent.spend(record, value)
    inner.parent.announce()
    await inner.journal.add(driver, record, new=not inner.is_known)


def replay(scope: Scope, record: Record, hint: Any, objects: Mapping[str, Restorable]) -> Any:
    """Give or raise what a step of `scope` has on record, and repeat its changes to sessions."""
    extras = json.loads(record.extras) if record.extras else {}
    for place, changes in extras.get("changes", {}).items():
        if place not in objects:
            raise scope.mismatch(
                record, f"used the session {place}, which is not there in this replay"
            )
        objects[place]._apply_changes(changes)
    outcome = record.outcome or ""
    if record.state == "failed":
        if "timer" not in extras:
            error = thaw_error(json.loads(outcome)["data"])
            error.add_note(
                f"Replayed from step {record.number}, since the run went on after it. To try it "
                f"again, use `quoth runs fork RUN --from {record.number}`."
            )
            raise error
        for timer in scope.timers:
            if timer.record.path == extras["timer"]:
                scope.cut_short(timer)
                raise timer.strike()
        raise scope.mismatch(record, "timed out, but no longer has that timeout")
    if not record.typed:
        return json.loads(outcome)
    if hint is Any:
        raise scope.mismatch(record, "has lost the return annotation that its result needs")
    try:
        return thaw(outcome, hint, extras.get("unset"))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, ["result", *problem["loc"]]))
        what = f"has a result that is no valid {name_of(hint)} ({place}: {problem['msg']})"
        raise scope.mismatch(record, what) from error


def _frozen_reply(reply: Reply) -> Frozen:
    # It is paid for, so it is never refused. Being data, it is as good as its JSON form.
    return Frozen(to_json(reply.to_dict()), reply, typed=True)


def changes_to(objects: Mapping[str, Restorable], marks: dict[int, Any]) -> dict[str, Any]:
    """The extras that let a replay repeat what a step did to its sessions."""
    changes = {
        place: restorable._changes_since(marks.pop(id(restorable)))
        for place, restorable in objects.items()
        if id(restorable) in marks
    }
    return {"changes": changes} if changes else {}


def describe(inner: Scope, error: BaseException) -> dict[str, Any]:
    """The summary of a step's error, in which a cancellation by `wait_for` is a timeout."""
    if inner.timed_out and isinstance(error, asyncio.CancelledError):
        return {"type": "TimeoutError", "message": "wait_for ran out of time"}
    return summary(error)
