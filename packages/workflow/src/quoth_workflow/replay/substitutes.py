"""What a body gets in place of the functions of asyncio and anyio that it does not await."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from quoth_core._internal import current_journal

from ..codec.calls import direct, is_written_in_a_body
from ..codec.functions import is_of_a_library
from . import branches, primitives
from .awaiting import is_body_code
from .bodies import Body
from .reruns import recorded_error
from .timers import CancelScope, Timeout

MAKES_A_TASK = {"create_task", "ensure_future", "Task"}

_STARTS_A_TASK = frozenset({"create_task", "ensure_future"})
_LIBRARIES = ("asyncio", "_asyncio", "anyio", "contextlib")
_CALLABLES = (FunctionType, MethodType, BuiltinFunctionType, type)


def substitute(body: Body, function: Any) -> Any:
    """Return what `body` calls in place of `function`, which is mostly `function` itself."""
    kind = type(function)
    if not (isinstance(function, _CALLABLES) or kind.__name__.endswith("GenericAlias")):
        return function
    name = getattr(function, "__name__", None)
    if name not in _SUBSTITUTES:
        code = getattr(function, "__code__", None)
        if (
            code
            and not _STARTS_A_TASK.isdisjoint(code.co_names)
            and _may_be_adopted(body, function)
        ):
            return partial(branches.adopt_tasks, body, function)
        return function
    is_of_the_loop = isinstance(getattr(function, "__self__", None), asyncio.AbstractEventLoop)
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    is_ours = getattr(function, "__self__", None) is body.entry.main
    if is_of_the_loop or is_ours or package in _LIBRARIES or function in (map, partial):
        return partial(_in_a_body, _SUBSTITUTES[name], function)
    return function


def _may_be_adopted(body: Body, function: Any) -> bool:
    """Whether the tasks that a sync function starts are the body's. A client's are its own."""
    written = getattr(function, "__func__", function)
    is_rewritten = any(isinstance(c, ModuleType) for c in written.__code__.co_consts)
    return not (
        is_rewritten
        or inspect.iscoroutinefunction(written)
        or is_of_a_library(written.__module__ or "")
        or body.journal.has_positional_keys  # Format 1 gave them no positions.
    )


def _in_a_body(replacement: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    scope = current_journal.get()  # A partial may be called later, in a helper.
    if isinstance(scope, Body):
        return replacement(scope, function, *args, **kwargs)
    return function(*args, **kwargs)


def _gather(body: Body, _: Any, *given: Any, **options: Any) -> Any:
    if body.journal.has_positional_keys:  # In format 1 it took its position when it was awaited.
        return branches.gather_later(*given, **options)
    return branches.gather_now(body, *given, **options)


def _timeout(body: Body, _: Any, delay: float | None) -> Timeout:
    return Timeout(None if delay is None else body.entry.loop.time() + delay)


def _timeout_at(_: Body, __: Any, when: float | None) -> Timeout:
    return Timeout(when)


def _cancel_scope(body: Body, make: Any, delay: float | None, *args: Any, **options: Any) -> Any:
    manager = make(None, *args, **options)
    return manager if delay is None else CancelScope(body, manager, delay)


def _make_primitive(body: Body, make: Any, /, *args: Any, **options: Any) -> Any:
    return primitives.note_made(body, make(*args, **options))


def _use_queue(body: Body, method: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = method(*args, **kwargs)
    primitives.count_items(body, getattr(method, "__self__", None), method.__name__)
    return result


def _cancel(body: Body, cancel: Any, /, *args: Any, **kwargs: Any) -> Any:
    main = body.entry.main
    if getattr(cancel, "__self__", None) is main is asyncio.current_task():
        # Outside a run that would be the caller's own task, so it is a stop like any other.
        body.entry.stop(asyncio.CancelledError(), spare=main)
    return cancel(*args, **kwargs)


def _pass_on(body: Body, higher_order: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Do `map(asyncio.create_task, ...)`, in which the body does not call the function itself."""
    makes_a_task = getattr(function, "__name__", None) in MAKES_A_TASK
    return higher_order(substitute(body, function) if makes_a_task else function, *args, **kwargs)


def _push_callback(body: Body, push: Any, callback: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Have an exit stack's async callback count as done once `await stack.aclose()` is."""
    call = direct(callback, args, kwargs)

    async def unless_done() -> None:
        step = getattr(current_journal.get(), "step", None)
        if not (step and step.record.name == "AsyncExitStack.aclose" and step.record.final):
            await callback(*args, **kwargs)
        elif step.record.state == "failed":
            raise recorded_error(body, step.record)

    if is_body_code(call) or is_written_in_a_body(call.function):
        return push(callback, *args, **kwargs)
    push(unless_done)
    return callback


def _refuse_other_loop(body: Body, *_: Any, **__: Any) -> Any:
    raise body.refuse(
        "run_coroutine_threadsafe cannot be replayed in a workflow's own body. Move it into an "
        "awaited helper, which also waits for its result."
    )


_SUBSTITUTES: dict[str | None, Callable[..., Any]] = {
    **dict.fromkeys(MAKES_A_TASK, branches.create_task),
    **dict.fromkeys(primitives.MADE_BY_CALLING, _make_primitive),
    "start_soon": branches.start_soon,
    "run_in_executor": branches.run_in_executor,
    "shield": branches.shield,
    "as_completed": branches.AsCompleted,
    "gather": _gather,
    "timeout": _timeout,
    "timeout_at": _timeout_at,
    "move_on_after": _cancel_scope,
    "fail_after": _cancel_scope,
    "put_nowait": _use_queue,
    "get_nowait": _use_queue,
    "cancel": _cancel,
    "push_async_callback": _push_callback,
    "map": _pass_on,
    "partial": _pass_on,
    "run_coroutine_threadsafe": _refuse_other_loop,
}
