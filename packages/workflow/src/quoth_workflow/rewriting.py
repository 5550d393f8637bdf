"""Compiles a copy of a function in which every `await` and call first passes through a runtime.

    await f(a, b=1)        ->  await runtime.call(f, a, b=1)
    await x                ->  await runtime.value(x)
    f(a)                   ->  runtime.screen(f)(a)
    async for x in xs      ->  async for x in runtime.items(xs)
    except E: / finally:   ->  the same, with runtime.unwinding() as the first statement
    async def inner()      ->  @runtime.nested async def inner(), if it awaits or has `nonlocal`

The copy has the original's file, lines, globals and closure, so tracebacks and debuggers show the
user's own code. An ordinary call gains no frame, so `super()`, `locals()` and logging still work.
"""

import __future__

import ast
import copy
import inspect
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .errors import WorkflowError

# Swapped for the runtime after compiling. As a constant, it is in none of the user's namespaces.
_RUNTIME = "<the workflow runtime>"
_BODY_SIGNS = (ast.Await, ast.AsyncFor, ast.AsyncWith, ast.Nonlocal)


def rewritten(function: FunctionType, runtime: ModuleType) -> FunctionType:
    """The copy of `function`."""
    original = function.__code__
    code = _compiled(original, original.co_filename, runtime)
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in code.co_freevars)
    result = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


@lru_cache(maxsize=1024)
def _compiled(original: CodeType, file: str, runtime: ModuleType) -> CodeType:
    definition, owner = _definition(original)
    definition = copy.deepcopy(definition)
    definition.body = [_Rewriter().visit(statement) for statement in definition.body]
    definition.decorator_list = []
    if hasattr(definition, "type_params"):
        definition.type_params = []

    # Never run: it only makes the same names free, and has private names mangled the same way.
    name, free = original.co_name, original.co_freevars
    shell: Any = ast.parse(
        f"class {owner}:\n def _({', '.join(free)}): {'pass' if name in free else f'global {name}'}"
    )
    shell.body[0].body[0].body.append(definition)
    flags = original.co_flags & __future__.annotations.compiler_flag
    module = compile(ast.fix_missing_locations(shell), file, "exec", flags, dont_inherit=True)
    code = next(
        code
        for code in _nested(module)
        if code.co_name == name and code.co_flags & inspect.CO_COROUTINE
    )
    bound: CodeType = _bound(code, runtime)
    return bound.replace(co_qualname=original.co_qualname)


def _definition(code: CodeType) -> tuple[ast.AsyncFunctionDef, str]:
    """The syntax of `code`, and the name of the class around it."""
    try:
        tree = _parsed("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        tree = ast.parse("")
    # Python mangles no name in a class that is called `_`.
    pending: list[tuple[ast.AST, str]] = [(tree, "_")]
    while pending:
        node, owner = pending.pop()
        if isinstance(node, ast.AsyncFunctionDef) and node.name == code.co_name:
            lines = [node.lineno, *(decorator.lineno for decorator in node.decorator_list)]
            if code.co_firstlineno in lines:
                return node, owner
        owner = node.name if isinstance(node, ast.ClassDef) else owner
        inside = ast.iter_child_nodes(node)
        pending += [(child, owner) for child in inside if not isinstance(child, ast.expr)]
    raise WorkflowError(
        f"@workflow cannot read the source of {code.co_qualname} ({code.co_filename}, line "
        f"{code.co_firstlineno}). Define it in a file or a notebook."
    )


@lru_cache(maxsize=4)
def _parsed(source: str) -> ast.Module:
    return ast.parse(source)


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _bound(constant: Any, runtime: ModuleType) -> Any:
    if isinstance(constant, CodeType):
        return constant.replace(co_consts=tuple(_bound(c, runtime) for c in constant.co_consts))
    return runtime if isinstance(constant, str) and constant == _RUNTIME else constant


def _hook(name: str, at: ast.AST) -> ast.expr:
    return ast.copy_location(ast.Attribute(ast.Constant(_RUNTIME), name, ast.Load()), at)


def _through(name: str, at: ast.AST, *args: ast.expr) -> ast.Call:
    hook = _hook(name, at)
    # Python reports a method call at the line where its attribute ends.
    hook.end_lineno, hook.end_col_offset = hook.lineno, hook.col_offset + len(name)
    return ast.copy_location(ast.Call(hook, list(args), []), at)


def _guarded(block: list[ast.stmt]) -> list[ast.stmt]:
    return [ast.copy_location(ast.Expr(_through("unwinding", block[0])), block[0]), *block]


class _Rewriter(ast.NodeTransformer):
    def visit_Await(self, node: ast.Await) -> ast.AST:
        awaited = node.value
        if isinstance(awaited, ast.Call):
            self.generic_visit(awaited)
            node.value = _through("call", awaited, awaited.func, *awaited.args)
            node.value.keywords = awaited.keywords
        else:
            node.value = _through("value", awaited, self.visit(awaited))
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _through("screen", node.func, node.func)
        return node

    def visit_AsyncFor(self, node: ast.AsyncFor | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _through("items", node.iter, node.iter)
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        return self.visit_AsyncFor(node) if node.is_async else self.generic_visit(node)

    def visit_Try(self, node: ast.Try | ast.TryStar) -> ast.AST:
        self.generic_visit(node)
        for handler in node.handlers:
            handler.body = _guarded(handler.body)
        if node.finalbody:
            node.finalbody = _guarded(node.finalbody)
        return node

    visit_TryStar = visit_Try

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        inside = list(ast.walk(node))
        if (
            node.decorator_list
            or any(isinstance(part, ast.Yield) for part in inside)
            or not any(isinstance(part, _BODY_SIGNS) for part in inside)
        ):
            return node
        node.body = [self.visit(statement) for statement in node.body]
        node.decorator_list = [_hook("nested", node)]
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if not node.decorator_list:  # A decorator may read the body, as @prompt does.
            node.body = [self.visit(statement) for statement in node.body]
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node
