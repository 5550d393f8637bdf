"""An awaited call, taken apart: who is called, with what, and what it promises to return."""

import gc
import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from inspect import Parameter
from types import CodeType, CoroutineType, FunctionType, MethodType, SimpleNamespace, UnionType
from typing import Any, NamedTuple, Self, TypeVar, Union, get_args, get_origin, get_type_hints
from weakref import WeakKeyDictionary

from quoth_core._internal import PromptRunner

RECEIVERS = ("self", "cls")
_SPECIAL_MODULES = ("asyncio", "anyio", "contextlib", "quoth_")
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)

body_variables: WeakKeyDictionary[CodeType, frozenset[str]] = WeakKeyDictionary()
"""For each function that is written inside a body, the body's variables that it uses."""
steady_variables_of: WeakKeyDictionary[CodeType, frozenset[str]] = WeakKeyDictionary()
"""For each body that gives the time or the like to a step, the variables that hold none."""


def is_written_in_a_body(function: Any) -> bool:
    """Return whether `function` is an inner function of a workflow."""
    return type(function) is FunctionType and function.__code__ in body_variables


class Callee:
    """What is worked out once for a function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # With no module: a script that is later imported makes the same calls.
        self.name: str = getattr(function, "__qualname__", "call").rpartition("<locals>.")[2]
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        self.positional = [p.name for p in parameters if p.kind in _POSITIONAL]
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.returns = returns(function)
        self.is_undecorated = type(function) is FunctionType and not vars(function)
        self.is_plain = self.is_undecorated and "<locals>" not in function.__code__.co_qualname
        """Whether there is nothing to it but its arguments: no closure, and no decorator."""
        module, name = getattr(function, "__module__", None) or "", self.name.rpartition(".")[2]
        self.is_ordinary = not (
            hasattr(function, "_workflow")
            or is_written_in_a_body(function)
            or module.startswith(_SPECIAL_MODULES)
            or name.startswith(("__", "acquire"))
        )
        """Whether it is sure to be a checkpoint, with no rules of its own."""


# Weak, since an inner function holds whatever its run had in scope.
_callees: WeakKeyDictionary[FunctionType, Callee] = WeakKeyDictionary()


def callee_of(function: Callable[..., Any]) -> Callee:
    """Return a function's name and signature."""
    if type(function) is not FunctionType:
        return Callee(function)
    return _callees.get(function) or _callees.setdefault(function, Callee(function))


def returns(function: Callable[..., Any]) -> Any:
    """Return the type of the awaited result, or `Any`."""
    if runner := PromptRunner.of(function):
        return runner.declaration.result_type()
    with suppress(Exception):  # An annotation is any expression, and may be for checkers only.
        hint = _return_annotation(inspect.unwrap(function))
        return get_args(hint)[-1] if get_origin(hint) in (Awaitable, Coroutine) else hint
    return Any


def _return_annotation(function: Any) -> Any:
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        written = get_annotations(function, format=Format.FORWARDREF)
    else:
        written = function.__annotations__
    holder = SimpleNamespace(__annotations__={"return": written["return"]})
    local = inspect.getclosurevars(function).nonlocals
    return get_type_hints(holder, function.__globals__, local, include_extras=True)["return"]


class Call(NamedTuple):
    """A call that has not been made. A method's object is the first of `args`."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def callee(self) -> Callee:
        """The function's name and signature."""
        return callee_of(self.function)

    def named(self, callee: Callee) -> dict[str, Any]:
        """Return the arguments by name, however they were passed, without unchanged defaults."""
        named = dict(zip(callee.positional, self.args, strict=False))
        if len(self.args) > len(named):
            named["_args"] = self.args[len(named) :]
        named.update(self.kwargs)
        for name, default in callee.defaults.items():
            value = named.get(name, default)
            simple = type(value) is type(default) and isinstance(value, str | int | float)
            if value is default or (simple and value == default):
                named.pop(name, None)
        runner = None if callee.is_undecorated else PromptRunner.of(self.function)
        if runner and runner.options.session is not None:
            named.setdefault("session", runner.options.session)  # A replay repeats its changes.
        return named

    def result_type(self, callee: Callee) -> Any:
        """Return the type as which the result is restored."""
        hint: Any = callee.returns
        if hint is Self and self.args:
            return self.args[0] if isinstance(self.args[0], type) else type(self.args[0])
        if (asked := self.kwargs.get("output_type")) is not None:
            if get_origin(hint) is tuple:
                parts = tuple(asked if _is_open(part) else part for part in get_args(hint))
                return tuple[parts]  # type: ignore[valid-type]
            return asked if _is_open(hint) else hint
        if hint is Any or isinstance(hint, TypeVar):
            # Such as to_thread(f) and shield(f()), which pass on the result of what they run.
            for argument in self.args:
                if isinstance(argument, FunctionType | MethodType):
                    return direct(argument, (), {}).callee.returns
                if inner := behind(argument):
                    return inner.result_type(inner.callee)
            return Any
        return hint


def _is_open(hint: Any) -> bool:
    if get_origin(hint) in (Union, UnionType):
        return any(map(_is_open, get_args(hint)))
    return hint is Any or isinstance(hint, TypeVar)


def direct(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    """Return the call of the function behind any partial, bound method or callable object."""
    while type(function) is not FunctionType:
        if isinstance(function, partial):
            args, kwargs = (*function.args, *args), function.keywords | kwargs
            function = function.func
        elif isinstance(function, MethodType):
            args, function = (function.__self__, *args), function.__func__
        elif isinstance(
            method := inspect.getattr_static(type(function), "__call__", 0), FunctionType
        ):
            function, args = method, (function, *args)
        else:
            break
    return Call(function, args, kwargs)


def behind(coroutine: Any) -> Call | None:
    """Return the call that made a coroutine, if it is one that has not started."""
    if not is_unstarted(coroutine):
        return None
    code = coroutine.cr_code
    # A coroutine holds its function, and with it the annotations, but has no attribute for it.
    for function in gc.get_referents(coroutine):
        if isinstance(function, FunctionType) and function.__code__ is code:
            values = inspect.getcoroutinelocals(coroutine)
            names, rest, keywords = inspect.getargs(code)
            args = [values[name] for name in names[: code.co_argcount]]
            kwargs = {name: values[name] for name in names[code.co_argcount :]}
            return Call(
                function,
                (*args, *(values[rest] if rest else ())),
                kwargs | (values[keywords] if keywords else {}),
            )
    return None


def is_unstarted(value: Any) -> bool:
    """Whether `value` is a coroutine that nobody has awaited or closed."""
    return type(value) is CoroutineType and inspect.getcoroutinestate(value) == "CORO_CREATED"


def variables_of(function: FunctionType) -> dict[str, Any]:
    """Return the values that a function carries with it: its closure and its defaults."""
    code, variables = function.__code__, dict(function.__kwdefaults__ or {})
    positional = code.co_varnames[: code.co_argcount]
    variables.update(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has not been assigned yet.
            variables[name] = cell.cell_contents
    return variables
