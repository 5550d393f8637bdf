"""The data that reaches a step inside a partial, a closure or a default, and not as an argument.

Only digests are stored. A value that a step changes is state and not input, and is not compared:
a replay skips that step, so it would never be the same.
"""

import dataclasses
import gc
import inspect
import re
from argparse import Namespace
from collections import deque
from collections.abc import ItemsView, Iterable, Iterator, KeysView, ValuesView
from contextlib import suppress
from fractions import Fraction
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from types import FunctionType, GeneratorType, MappingProxyType, MethodType, SimpleNamespace
from typing import Any

from pydantic import AnyUrl

from .arguments import Arguments, digest
from .calls import RECEIVERS, Call, behind, body_variables, variables_of
from .functions import maker_of, parameters_of, words_of
from .snapshots import objects_behind

_THREAD_RUNNERS = ("to_thread", "run_in_executor", "run_sync", "run_in_threadpool")
_TEXTUAL = (Fraction, complex, AnyUrl, IPv4Address, IPv6Address, IPv4Network, IPv6Network)
_IMMUTABLE = (str, int, float, bytes, type(None))
# Comparing a larger value at each step would make a loop over it quadratic.
_LARGE = 10_000
_DEEPEST = 8
_LATEST_ARGUMENTS = 1000
_NAMESPACES = (SimpleNamespace, Namespace)
_TEMPORARY_NAME = re.compile(r"[\\/]tmp[a-z0-9_]{8}\b")  # As `tempfile` makes them.


class Captures:
    """Takes the digests of captured values, and knows which are not worth comparing."""

    def __init__(self) -> None:
        self._ignored: dict[int, Any] = {}
        self._given_to_skipped: deque[Any] = deque(maxlen=_LATEST_ARGUMENTS)
        self.warned_of: set[tuple[str, str]] = set()
        """Each workflow and label whose value has had a reason to differ."""

    def values(self, call: Call, arguments: Arguments, workflow: str) -> dict[str, Any]:
        """Return what the call captures, by a name that people can read."""
        found: dict[str, Any] = {}
        runs_thread = call.callee.name.rpartition(".")[2] in _THREAD_RUNNERS
        made = [("", inner.function) for inner in map(behind, arguments.coroutines) if inner]
        for name, value in [("", call.function), *made, *arguments.objects]:
            if name in RECEIVERS:
                continue
            if runs_thread and name and (function := _name_of(value)):
                found.setdefault("function", function)
            for label, held in _captured_by(value, workflow, _DEEPEST, runs_thread):
                label = label or name
                for each in self._behind_iterators(held):
                    found[f"{label} #{len(found)}" if label in found else label] = each
        return found

    def _behind_iterators(self, value: Any) -> Iterator[Any]:
        """Yield `value`, or what it makes its items from. That counts only until a step has it."""
        if not _is_lazy(value):
            yield value
        elif id(value) not in self._ignored:
            self._ignored[id(value)] = value
            for source in _sources_of(value):
                yield from self._behind_iterators(source)

    def digests(self, values: dict[str, Any], *, again: bool = False) -> dict[str, str]:
        """Return the digest of each value that is plain data."""
        digests = {}
        for label, value in values.items():
            if id(value) not in self._ignored and (text := _Data({}).text_of(value)) is not None:
                digests[label] = digest(text)
                if len(text) > _LARGE and (again or isinstance(value, _IMMUTABLE)):
                    self._ignored[id(value)] = value
        return digests

    def note_skipped(self, call: Call) -> None:
        """Remember the objects that a replayed step was given, and may once have changed."""
        given = (*call.args, *call.kwargs.values())
        self._given_to_skipped.extend(v for v in given if not isinstance(v, _IMMUTABLE))

    def reason_to_differ(self, label: str, value: Any, steady: frozenset[str] | None) -> str | None:
        """Say why a value may differ from the one on record in a program that has not changed."""
        if label == "function":
            return None
        if steady is not None and label.partition(" #")[0] not in steady:
            return "comes from the clock, from chance or from a temporary folder"
        if _TEMPORARY_NAME.search(_Data({}).text_of(value) or ""):
            return "names a temporary file or folder"
        if isinstance(value, _NAMESPACES):
            return "may be settings or state"
        given = list(self._given_to_skipped)
        if not isinstance(value, _IMMUTABLE) and id(value) in objects_behind(given[::-1]):
            return "an earlier step may have changed in a way that a replay does not repeat"
        return None

    def unchanged(self, values: dict[str, Any], before: dict[str, str]) -> dict[str, str]:
        """Return the digests of the values that are as they were `before` a step."""
        mutable = {label: v for label, v in values.items() if not isinstance(v, _IMMUTABLE)}
        after = before | dict.fromkeys(mutable, "") | self.digests(mutable, again=True)
        for label, value in mutable.items():
            if before.get(label, "") != after[label]:
                self._ignored[id(value)] = value
        return {label: text for label, text in before.items() if after[label] == text}


class _Data(Arguments):
    """Reads more kinds of plain data than the text of a call's arguments, which is fixed."""

    def text_of(self, value: Any) -> str | None:
        text: str | None = self._text(value)
        return text

    def _structure(self, value: Any) -> Any:
        if isinstance(value, _TEXTUAL):
            return str(value)
        if isinstance(value, deque | KeysView | ValuesView | ItemsView):
            return self._plain(list(value))
        if isinstance(value, MappingProxyType):
            return self._plain(dict(value))
        if isinstance(value, _NAMESPACES):
            return self._plain(vars(value))
        if _has_field_named_call(value):
            return self._plain({f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
        return super()._structure(value)


def _has_field_named_call(value: Any) -> bool:
    fields = getattr(type(value), "__dataclass_fields__", ())
    return any(name in fields and not callable(getattr(value, name)) for name in ("call", "acall"))


def _name_of(function: Any) -> str | None:
    while isinstance(function, partial):
        function = function.func
    if getattr(function, "__name__", None) == "<lambda>":  # It is known by what it mentions.
        return repr(words_of(function.__code__))
    return function.__name__ if inspect.isroutine(function) or inspect.isclass(function) else None


def _captured_by(
    value: Any, workflow: str, depth: int, is_the_work: bool = False
) -> Iterator[tuple[str, Any]]:
    """Yield the values inside a function or a partial, or else `value` if it may be data."""
    held: dict[str, Any]
    if isinstance(value, partial):
        held = {f"argument {n}": item for n, item in enumerate(value.args, 1)} | value.keywords
        held["function"] = value.func
    elif isinstance(value, FunctionType):
        function = inspect.unwrap(value)
        is_function = isinstance(function, FunctionType)
        held = _inputs_of(function, workflow, is_the_work) if is_function else {}
    elif is_the_work and isinstance(getattr(value, "__self__", None), PurePath | str | bytes):
        held = {"receiver": value.__self__}
    else:
        sorts = (deque, KeysView, ValuesView, ItemsView, MappingProxyType, *_NAMESPACES, *_TEXTUAL)
        if isinstance(value, sorts) or _is_lazy(value) or _has_field_named_call(value):
            yield "", value
        return
    for name, item in held.items():
        if not isinstance(item, partial | FunctionType | MethodType):
            if name not in RECEIVERS:
                yield name, item
        elif depth:
            yield from _captured_by(item, workflow, depth - 1)


def _is_lazy(value: Any) -> bool:
    """Return whether `value` is a generator or one of Python's own iterators, such as `zip`."""
    return type(value).__module__ == "builtins" and isinstance(value, Iterator)


def _sources_of(iterator: Any) -> Iterable[Any]:
    """Return what an iterator makes its items from, without reading any."""
    if isinstance(iterator, GeneratorType):
        is_new = inspect.getgeneratorstate(iterator) == inspect.GEN_CREATED
        variables = inspect.getgeneratorlocals(iterator) if is_new else {}
        return [variables[name] for name in sorted(variables) if name not in RECEIVERS]
    if type(iterator).__name__.startswith("dict_"):
        # Not a copy of its items: a step may have filled it, and a set may have given its order.
        return [held for held in gc.get_referents(iterator) if isinstance(held, dict)]
    with suppress(TypeError, RuntimeError):  # It cannot be copied, or its set has changed.
        sources: tuple[Any, ...] = iterator.__reduce__()[1]
        # A set's order differs between processes.
        return map(set, sources) if isinstance(iterator, type(iter(set()))) else sources
    return ()


def _inputs_of(function: FunctionType, workflow: str, is_the_work: bool) -> dict[str, Any]:
    """Return the variables that make this function differ from others of the same code.

    What it shares with the workflow, like a global, belongs to the program and not to the call.
    Of a factory's variables only the parameters count, unless the function is a thread's work.
    """
    code = function.__code__
    if (names := body_variables.get(code)) is not None:
        return {
            n: v
            for n, v in variables_of(function).items()
            if n in names or n not in code.co_freevars
        }
    maker = code.co_qualname.rpartition(".<locals>.")[0]
    if not code.co_freevars or f"{workflow}.".startswith(f"{maker}."):
        return {}
    outer = maker_of(function)
    inputs = outer.co_cellvars if outer and is_the_work else parameters_of(outer)
    variables = variables_of(function)
    return {
        name: variables[name] for name in code.co_freevars if name in inputs and name in variables
    }
