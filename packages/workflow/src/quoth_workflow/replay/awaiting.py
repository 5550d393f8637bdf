"""Sorts what a body awaits into checkpoints, containers, and code that runs again."""

import asyncio
import gc
import inspect
import json
import warnings
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from types import AsyncGeneratorType, FunctionType, ModuleType
from typing import Any, TypeVar

from quoth_core import AsyncBatch
from quoth_core._internal import Driver, PromptRunner, Step, current_journal
from quoth_inbox import Inbox

from ..codec.arguments import Arguments
from ..codec.calls import Call, behind, is_unstarted
from ..codec.results import to_json
from ..storage.tables import Record
from . import primitives
from .bodies import Body
from .checkpoints import Checkpoint, checkpoint
from .entry import BodyTask
from .helpers import arguments_of
from .inner_functions import inner_function, is_inner_function
from .iterators import OutsideIterator
from .reruns import place_in_order, run_again, run_again_as_step, wait_inside
from .steps import RunStep
from .timers import sleep
from .workflows import body_of, nested_workflow, wraps_a_workflow

T = TypeVar("T")

Special = Callable[[Body, Call], Awaitable[Any]]

_special: dict[Any, Special] = {}
_ENTERS_OR_LEAVES = {"__aenter__", "__aexit__"}
_GENERATOR_AWAITABLES = {"async_generator_asend", "async_generator_athrow", "anext_awaitable"}


def in_place_of(*functions: Any) -> Callable[[Special], Special]:
    """Have the decorated function run when a body awaits one of these. anyio's are named."""

    def register(special: Special) -> Special:
        _special.update(dict.fromkeys(functions, special))
        return special

    return register


def as_call(body: Body, awaitable: Any) -> Call:
    """Return the call that stands for something that was made before it is awaited."""
    if found := behind(awaitable):
        awaitable.close()  # Calling an async function does nothing, so it can be called again.
        return found
    if isinstance(awaitable, BodyTask | Joined) or primitives.is_anyio(
        type(awaitable), "TaskHandle"
    ):
        return Call(_branch, (awaitable,), {})
    if asyncio.isfuture(awaitable):
        if id(awaitable) not in body.attempt.made_by_bodies:
            raise body.refuse(
                "a task or a future that the body did not make has already started, so it cannot "
                "be replayed. Make it in the body, or make and await it within one helper."
            )
        return Call(primitives.future_result, (awaitable,), {})
    if not inspect.isawaitable(awaitable):
        raise TypeError(f"object {type(awaitable).__name__} can't be used in 'await' expression")
    return Call(_batch if isinstance(awaitable, AsyncBatch) else _awaitable, (awaitable,), {})


class Joined(asyncio.Future[Any]):
    """A future that only a body's own task resolves."""


# This name is on record.
async def _awaitable(awaitable: Awaitable[T]) -> T:
    return await awaitable


async def shield(arg: Awaitable[T]) -> T:
    """Await what `asyncio.shield` was given, in a step of that name."""
    return await arg


async def _batch(batch: Awaitable[T]) -> T:
    return await batch


async def _branch(task: Awaitable[T]) -> T:
    return await task


def perform(body: Body, call: Call) -> Awaitable[Any]:
    """Make `call` as the body's next step."""
    function = call.function
    if body.must_not_start and function is not _branch:
        discard(call.args)
        return body.refuse_to_start()
    if type(function) is FunctionType:
        if special := _special.get(function) or (call.args and _special_method(body, call)):
            return special(body, call)
        if (code := body_of(function)) is not None:
            return nested_workflow(body, call, code)
    callee = call.callee
    arguments, hint = Arguments(call.named(callee)), call.result_type(callee)
    run = partial(function, *call.args, **call.kwargs)
    is_plain = callee.is_plain and not (arguments.objects or arguments.coroutines)
    if not is_plain and _runs_again(call):
        return await_again(body, call)

    captures, values, digests = body.attempt.captures, {}, {}
    if not is_plain:
        values = captures.values(call, arguments, body.workflow)
        digests = captures.digests(values)
    step = body.next_step(
        "call", callee.name, arguments.text, to_json(digests) if digests else None
    )
    record = step.record
    if record.final and record.captured:
        _check_captured(body, record, values, digests)
    if not is_plain:
        primitives.note_shared(body, arguments, record)
    if arguments.coroutines:  # They will be spent by the time that their sessions are looked for.
        call = call._replace(args=tuple(behind(each) or each for each in call.args))
    if record.final:
        discard(arguments.coroutines)
        captures.note_skipped(call)
    elif digests:
        run = partial(_run_and_compare, step, run, partial(captures.unchanged, values, digests))
    if not is_plain and is_inner_function(function):
        return inner_function(body, step, Checkpoint(run, hint, call))
    return checkpoint(body, step, Checkpoint(run, hint, call))


def _check_captured(
    body: Body, record: Record, values: dict[str, Any], digests: dict[str, str]
) -> None:
    """Stop at changed data. Only warn of a value that may differ with nobody changing it."""
    captures = body.attempt.captures
    for label, text in json.loads(record.captured or "{}").items():
        if digests.get(label, text) == text:
            continue
        what = "function" if label == "function" else f"value of `{label}`"
        if not (reason := captures.reason_to_differ(label, values[label], body.steady_variables)):
            raise body.mismatch(record, f"has changed: it is given another {what}")
        if (body.workflow, label) in captures.warned_of:
            continue
        captures.warned_of.add((body.workflow, label))
        warnings.warn(
            f"Run {body.journal.run_id!r} ({body.where()}): step {record.number}, {record.name}, "
            f"had another {what}, which {reason}. Its recorded result is used, and later steps "
            "get the new value. To keep the old one, have an awaited helper return it.",
            RuntimeWarning,
            stacklevel=1,
        )


def _special_method(body: Body, call: Call) -> Special | None:
    function = call.function
    is_anyio = (function.__module__ or "").startswith("anyio.")
    return (is_anyio and _special.get(function.__qualname__)) or primitives.special_for(body, call)


async def _run_and_compare(
    step: RunStep, run: Callable[[], Awaitable[T]], unchanged: Callable[[], dict[str, str]]
) -> T:
    try:
        return await run()
    finally:
        step.record.captured = to_json(digests) if (digests := unchanged()) else None


def discard(awaitables: Any) -> None:
    """Close the coroutines that will never be awaited."""
    for awaitable in filter(is_unstarted, awaitables):
        awaitable.close()


def _generator_behind(call: Call) -> Any:
    """Return the async iterator that the call advances or closes, if it does."""
    name = getattr(call.function, "__name__", "")
    owner = getattr(call.function, "__self__", None)
    if isinstance(owner, AsyncGeneratorType):
        return owner
    is_anyio = (getattr(call.function, "__module__", None) or "").startswith("anyio.")
    if name in ("anext", "__anext__") and call.args and not is_anyio:  # Its streams are queues.
        return call.args[0]
    if call.function is _awaitable and type(call.args[0]).__name__ in _GENERATOR_AWAITABLES:
        found = call.args[0]
        while type(found).__name__ in _GENERATOR_AWAITABLES:
            found = gc.get_referents(found)[0]  # It has no attribute for what it advances.
        return found
    return None


def _runs_again(call: Call) -> bool:
    function, receiver = call.function, call.args[0] if call.args else None
    name = getattr(function, "__name__", "")
    return (
        name in _ENTERS_OR_LEAVES
        or _generator_behind(call) is not None
        or (isinstance(receiver, AsyncExitStack) and name in ("enter_async_context", "aclose"))
        or primitives.runs_again(call)
        or wraps_a_workflow(call)
        or (
            function is shield
            and (shielded := behind(receiver)) is not None
            and is_body_code(shielded)
        )
    )


def is_body_code(call: Call) -> bool:
    """Return whether the call runs again in a replay."""
    return body_of(call.function) is not None or _runs_again(call)


def await_again(body: Body, call: Call) -> Awaitable[Any]:
    """Make `call` as the body's next step, which runs again in a replay."""
    callee, source = call.callee, _generator_behind(call)
    step = body.next_step("call", callee.name, Arguments(call.named(callee)).text)
    # A generator that is written in the body is a part of it, except in format 1.
    constants = source.ag_code.co_consts if isinstance(source, AsyncGeneratorType) else ()
    is_body = any(isinstance(constant, ModuleType) for constant in constants) and not (
        step.record.final and step.record.entry is None
    )
    run, hint = partial(call.function, *call.args, **call.kwargs), call.result_type(callee)
    if source is not None and (outside := OutsideIterator.of(body, source, step.record)):
        run = partial(outside.next, body, step.record, run, hint)
    return run_again_as_step(body, step, run, hint, source=source, is_body=is_body)


class _Positioned:
    """The journal of a call that makes one step of itself, which then has the call's position."""

    def __init__(self, body: Body) -> None:
        self._body = body

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    def run_step(self, driver: Driver, work: Step, run: Callable[[], Awaitable[T]]) -> Any:
        step = self._body.next_step(work.kind, work.name, arguments_of(work).text)
        return checkpoint(self._body, step, Checkpoint(run, work.result_type, undo=work.undo))


@in_place_of(Inbox.request, Inbox.recv)
async def records_itself(body: Body, call: Call) -> Any:
    """Make a call that records a `Step` of its own, which becomes the body's next step."""
    token = current_journal.set(_Positioned(body))
    try:
        return await call.function(*call.args, **call.kwargs)
    finally:
        current_journal.reset(token)


@in_place_of(PromptRunner.map, _batch)
async def _await_batch(body: Body, call: Call) -> Any:
    """Await a `map`, whose items are steps by themselves."""
    step = place_in_order(body, "map")
    body.act_on_failures(body.step.record)
    return await run_again(body, step, partial(call.function, *call.args, **call.kwargs))


@in_place_of(_branch)
async def _await_branch(body: Body, call: Call) -> Any:
    [task] = call.args
    try:
        return await wait_inside(body, task)
    finally:
        if isinstance(task, BodyTask):
            task.show_failures()
            body.attempt.loose_tasks.discard(task)


@in_place_of(asyncio.sleep)
def _sleep(body: Body, call: Call) -> Awaitable[Any]:
    given = inspect.signature(asyncio.sleep).bind(*call.args, **call.kwargs).arguments
    return sleep(body, given["delay"], given.get("result"))
