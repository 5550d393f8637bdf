"""A call of a `@workflow` function, from a block, a helper, a body or a decorator above it."""

import asyncio
import inspect
from collections.abc import Awaitable
from functools import partial
from types import FunctionType
from typing import Any

from quoth_core._internal import ASYNC

from ..codec.arguments import Arguments
from ..codec.calls import Call, is_written_in_a_body, steady_variables_of, variables_of
from ..codec.functions import maker_of, parameters_of
from .bodies import Body, contain
from .entry import BodyTask, Entry
from .helpers import Helper, outside_the_run
from .reruns import place_in_order, take_turn
from .steps import RunStep

_MOST_DECORATORS = 20


def body_of(function: Any) -> FunctionType | None:
    """Return the rewritten body of a workflow, or None for any other function."""
    entry, body = getattr(function, "_workflow", (None, None))
    return body if entry is function else None


def wraps_a_workflow(call: Call) -> bool:
    """Return whether the call is of a decorator's wrapper, with a workflow somewhere under it."""
    function: Any = call.function
    if getattr(function, "__name__", "") == "__call__" and call.args:
        function = call.args[0]
    for _ in range(_MOST_DECORATORS):
        if hasattr(function, "_workflow"):
            return True
        held = [function.__wrapped__] if hasattr(function, "__wrapped__") else _wrapped_by(function)
        if not held:
            break
        function = next((each for each in held if hasattr(each, "_workflow")), held[0])
    return False


def _wrapped_by(wrapper: Any) -> list[Any]:
    """Return the functions to which a wrapper that lacks `functools.wraps` may pass its call."""
    if type(wrapper) is not FunctionType:
        held = getattr(wrapper, "__dict__", {})
    else:
        held = variables_of(wrapper) if wrapper.__closure__ else {}
        is_lambda = is_written_in_a_body(wrapper) and not inspect.iscoroutinefunction(wrapper)
        if held and not is_lambda:  # A decorator is given its function.
            held = {name: held.get(name) for name in parameters_of(maker_of(wrapper))}
    return [value for value in held.values() if inspect.isfunction(value)]


def _run_body(call: Call, code: FunctionType, inner: Body) -> Awaitable[Any]:
    if not is_written_in_a_body(code):
        inner.workflow = code.__code__.co_qualname
    inner.steady_variables = steady_variables_of.get(code.__code__)
    inner.coroutine = code(*call.args, **call.kwargs)
    return inner.coroutine  # type: ignore[no-any-return]


def nested_workflow(body: Body, call: Call, code: FunctionType) -> Awaitable[Any]:
    """Run a workflow that a body awaits, as that body's next step."""
    step = body.next_step("workflow", call.callee.name, Arguments(call.named(call.callee)).text)
    return contain(Body.inside(body, step, body.task), partial(_run_body, call, code), body)


async def called_workflow(scope: Helper, call: Call, code: FunctionType) -> Any:
    """Run a workflow that code other than a body awaits."""
    name = call.callee.name
    if scope.attempt.is_closed:
        if scope.step is None or isinstance(scope, Body):
            raise scope.refuse("the `with Workflow` block has ended. Await the workflow inside it.")
        return await outside_the_run(partial(call.function, *call.args, **call.kwargs))
    scope.check_process()
    finder = scope.cleanup_if_interrupted()
    if scope.step is None:
        # The arguments of the run's own workflows are checked by the steps that receive them.
        step = finder.at(None, "workflow", name, "")
        scope.journal.set_name(name)
    else:
        step = _find_by_content(finder, name, Arguments(call.named(call.callee)).text)
    await scope.go_on(ASYNC, step)
    if scope.task and scope.task.get_loop() is asyncio.get_running_loop() and not scope.is_closed:
        return await _join_body(scope, step, call, code)
    return await _enter(scope, step, call, code)


def _find_by_content(scope: Helper, name: str, arguments: str) -> RunStep:
    step, journal = scope.like("workflow", name, arguments, arguments), scope.journal
    if (
        scope.step
        and scope.step.record.state == "done"
        and step.record.number > journal.last_stored
    ):
        # A decorator that has finished before may pass on something new, such as a request's id.
        for path, record in journal.recorded.items():
            if (path.rpartition(".")[0], record.name) == (scope.step.record.path, name):
                return scope.find(path, "workflow", name, arguments, path.rpartition(".")[2])
    return step


async def _join_body(scope: Helper, step: RunStep, call: Call, code: FunctionType) -> Any:
    """Run a workflow under a decorator, say, as a part of the body that is waiting for it."""
    assert scope.task is not None
    entry = scope.task.entry

    if scope.is_doomed and not _has_started_before(scope, step, entry):
        await entry.order.until_cancelled()

    async def run_body(inner: Body) -> Any:
        if inner.must_not_start:
            await inner.refuse_to_start()
        inner.act_on_failures(step.record)
        start = place_in_order(inner, "start")
        if inner.is_outcome(None) and (late := await take_turn(inner, start)):
            raise late
        return await _run_body(call, code, inner)

    def run(task: BodyTask) -> Awaitable[Any]:
        return contain(Body.inside(scope, step, task), run_body, None)

    if asyncio.current_task() is scope.task:
        return await run(scope.task)
    return await entry.spawn(run)


def _has_started_before(scope: Helper, step: RunStep, entry: Entry) -> bool:
    """Whether an earlier attempt has run the body of a workflow that joins another."""
    if entry.order.is_parallel and not scope.journal.has_positional_keys:
        # Its own record is not enough, since a stop may have come before its turn to start.
        return any(path.startswith(f"{step.record.path}.") for path in scope.journal.recorded)
    return step.record.number <= scope.journal.last_stored


async def _enter(scope: Helper, step: RunStep, call: Call, code: FunctionType) -> Any:
    entry = Entry(scope.attempt, step, call)

    def run(task: BodyTask) -> Awaitable[Any]:
        return contain(Body.inside(scope, step, task), partial(_run_body, call, code), None)

    try:
        return await entry.run(run)
    finally:
        # A replay that ends early has not shown again which failures the body acts on.
        has_ended_early = scope.journal.broken or (entry.has_failed and entry.order.on_record)
        if entry.cause is not None and not isinstance(entry.cause, SystemExit):
            scope.attempt.was_interrupted |= scope.step is None
        elif entry.main.done() and not (step.is_cleanup or has_ended_early):
            scope.add_failures(*entry.failures.end(step.record, has_failed=entry.has_failed))
