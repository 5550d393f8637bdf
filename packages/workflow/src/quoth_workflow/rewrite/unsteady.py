"""Finds the variables of a body that come from the clock, from chance or from a temporary folder.

Such a value differs in every attempt, although nobody has changed the program or its data.
"""

import ast
import inspect
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from .source import nested_code

_MODULES = {"random", "secrets", "tempfile", "time", "uuid"}
_FUNCTIONS = {
    *("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns"),
    *("process_time", "now", "utcnow", "today", "gmtime", "localtime"),
    *("uuid1", "uuid4", "uuid7", "token_hex", "token_urlsafe", "urandom", "getpid"),
    *("random", "randint", "uniform"),
    *("mkdtemp", "mkstemp", "TemporaryDirectory", "NamedTemporaryFile"),
}


def unsteady_functions(body: FunctionType) -> frozenset[str]:
    """Return the global functions that a body names and that may return such a value."""
    names = _names_in(body)
    return frozenset(name for name in names if _may_return_one(body.__globals__.get(name)))


def _names_in(function: FunctionType) -> set[str]:
    codes = [function.__code__, *nested_code(function.__code__)]
    return {name for code in codes for name in code.co_names}


def _may_return_one(function: Any) -> bool:
    if not inspect.isroutine(function) or inspect.iscoroutinefunction(function):
        return False
    if getattr(function, "__module__", None) in _MODULES:
        return True
    return isinstance(function, FunctionType) and bool(
        _names_in(function) & (_FUNCTIONS | _MODULES)
    )


def steady_variables(
    body: ast.AsyncFunctionDef, functions: frozenset[str]
) -> frozenset[str] | None:
    """Return the names that hold no such value, or None if the body gives none to a step.

    `functions` are the body's `unsteady_functions`.
    """
    flows = [flow for node in ast.walk(body) if node is not body for flow in _flows(node)]
    unsteady = {f"{name}()" for name in functions}  # Their results, and not they themselves.
    while True:
        found = {name for name, source in flows if _is_unsteady(source, unsteady)}
        if found <= unsteady:
            break
        unsteady |= found
    awaited = (node.value for node in ast.walk(body) if isinstance(node, ast.Await))
    if not any(_is_unsteady(expression, unsteady) for expression in awaited):
        return None
    return frozenset({node.id for node in ast.walk(body) if isinstance(node, ast.Name)} - unsteady)


def _flows(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """Yield each name that `node` gives a value to, with the code that the value comes from."""
    targets: list[ast.expr]
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            yield name, node
            return
        case ast.Assign(targets=targets, value=source):
            pass
        case (
            ast.AnnAssign(target=target, value=ast.expr() as source)
            | ast.AugAssign(target=target, value=source)
            | ast.NamedExpr(target=target, value=source)
            | ast.For(target=target, iter=source)
            | ast.comprehension(target=target, iter=source)
            | ast.withitem(optional_vars=ast.expr() as target, context_expr=source)
            | ast.Call(func=ast.Attribute(value=target, attr="append"), args=[source])
        ):
            targets = [target]
        case _:
            return
    for target in targets:
        for name in _names_changed(target):
            yield name, source


def _names_changed(target: ast.expr) -> Iterator[str]:
    """Yield the variables that an assignment changes: `times`, and not `key`, for `times[key]`."""
    match target:
        case ast.Name(id=name):
            yield name
        case ast.Subscript(value=inner) | ast.Attribute(value=inner) | ast.Starred(value=inner):
            yield from _names_changed(inner)
        case ast.Call(func=inner):  # As in `times.setdefault(key, []).append(now)`.
            yield from _names_changed(inner)
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            for part in parts:
                yield from _names_changed(part)


def _is_unsteady(node: ast.AST, unsteady: set[str]) -> bool:
    match node:
        case ast.Await():  # Its result is on record.
            return False
        case ast.Name(id=name):
            return name in unsteady
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in _FUNCTIONS:
            return True
        case ast.Call(func=ast.Name(id=name)) if f"{name}()" in unsteady:
            return True
        case ast.Call(func=ast.Attribute(value=ast.Name(id=name))) if name in _MODULES:
            return True
    return any(_is_unsteady(child, unsteady) for child in ast.iter_child_nodes(node))
