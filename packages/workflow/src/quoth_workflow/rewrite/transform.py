"""Compiles a copy of a function in which every `await` and call first passes through hooks.

    await f(a, b=1)        ->  await hooks.call(f, a, b=1)
    await x                ->  await hooks.value(x)
    f(a)                   ->  hooks.screen(f)(a)
    async for x in xs      ->  async for x in hooks.items(xs)
    async with m           ->  async with hooks.manager(m)
    except E: / finally:   ->  the same, inside `with hooks.handler(...)`
    async def inner()      ->  @hooks.nested async def inner(), if it awaits or has `nonlocal`

The copy has the original's file, lines, globals and closure, so tracebacks and debuggers show the
user's own code. An ordinary call gains no frame, so `super()`, `locals()` and logging still work.
"""

import __future__

import ast
import copy
import inspect
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..codec.calls import body_variables, steady_variables_of
from ..storage.runs import known_patches
from .source import definition_of, nested_code
from .unsteady import steady_variables, unsteady_functions

# Swapped for the hooks after compiling. As a constant, it is in none of the user's namespaces.
_HOOKS = "<the workflow hooks>"
_AWAITS = (ast.Await, ast.AsyncFor, ast.AsyncWith)


def rewritten(function: FunctionType, hooks: ModuleType) -> FunctionType:
    """Compile a copy of `function` in which each await first passes through `hooks`."""
    original = function.__code__
    code = _compiled(original, original.co_filename, hooks, unsteady_functions(function))
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in code.co_freevars)
    result = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


@lru_cache(maxsize=1024)
def _compiled(
    original: CodeType, file: str, hooks: ModuleType, unsteady: frozenset[str]
) -> CodeType:
    definition, owner = definition_of(original)
    steady, definition = steady_variables(definition, unsteady), copy.deepcopy(definition)
    rewriter = _Rewriter()
    definition.body = [rewriter.visit(statement) for statement in definition.body]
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
        for code in nested_code(module)
        if code.co_name == name and code.co_flags & inspect.CO_COROUTINE
    )
    bound: CodeType = _bound(code, hooks)
    for inner in nested_code(bound):
        body_variables[inner] = frozenset(inner.co_freevars) - frozenset(free)
    bound = bound.replace(co_qualname=original.co_qualname)
    if steady is not None:
        steady_variables_of.update(dict.fromkeys([bound, *nested_code(bound)], steady))
    return bound


def _bound(constant: Any, hooks: ModuleType) -> Any:
    if isinstance(constant, CodeType):
        return constant.replace(co_consts=tuple(_bound(c, hooks) for c in constant.co_consts))
    return hooks if isinstance(constant, str) and constant == _HOOKS else constant


def _hook(name: str, at: ast.AST) -> ast.expr:
    return ast.copy_location(ast.Attribute(ast.Constant(_HOOKS), name, ast.Load()), at)


def _through(name: str, at: ast.AST, *args: ast.expr) -> ast.Call:
    hook = _hook(name, at)
    # Python reports a method call at the line where its attribute ends.
    hook.end_lineno, hook.end_col_offset = hook.lineno, hook.col_offset + len(name)
    return ast.copy_location(ast.Call(hook, list(args), []), at)


def _has(node: ast.AST, kinds: type | tuple[type, ...]) -> bool:
    return any(isinstance(part, kinds) for part in ast.walk(node))


def _mark_arguments(call: ast.Call) -> None:
    """Have the calls that make the arguments of `call`, which have been rewritten, say so."""
    for argument in [*call.args, *(keyword.value for keyword in call.keywords)]:
        match argument:
            case ast.Call(func=ast.Call(func=ast.Attribute(attr="screen") as hook)):
                hook.attr = "screen_argument"
                _mark_arguments(argument)


class _Rewriter(ast.NodeTransformer):
    _handlers = 0

    def _guarded(self, block: list[ast.stmt], kind: str, catches_all: bool) -> list[ast.stmt]:
        if not any(_has(statement, _AWAITS) for statement in block):
            return [ast.copy_location(ast.Expr(_through("unwinding", block[0])), block[0]), *block]
        self._handlers += 1
        name = ast.Constant(f"{kind} {self._handlers}")
        guard = ast.withitem(_through("handler", block[0], name, ast.Constant(catches_all)))
        return [ast.copy_location(ast.With([guard], block), block[0])]

    def visit_AsyncWith(self, node: ast.AsyncWith) -> ast.AST:
        self.generic_visit(node)
        for item in node.items:
            item.context_expr = _through("manager", item.context_expr, item.context_expr)
        return node

    def visit_Await(self, node: ast.Await) -> ast.AST:
        awaited = node.value
        if isinstance(awaited, ast.Call):
            self.generic_visit(awaited)
            _mark_arguments(awaited)
            node.value = _through("call", awaited, awaited.func, *awaited.args)
            node.value.keywords = awaited.keywords
        else:
            node.value = _through("value", awaited, self.visit(awaited))
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(
                func=ast.Name(id="patched") | ast.Attribute(attr="patched"),
                args=[ast.Constant(value=str(name))],
            ):
                known_patches.add(name)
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
            catches_all = handler.type is None or "BaseException" in ast.unparse(handler.type)
            handler.body = self._guarded(handler.body, "except", catches_all)
        if node.finalbody:
            node.finalbody = self._guarded(node.finalbody, "finally", catches_all=True)
        return node

    visit_TryStar = visit_Try

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        if node.decorator_list or not _has(node, (*_AWAITS, ast.Nonlocal)):
            return node
        decorator = "nested_around_generator" if _has(node, ast.Yield) else "nested"
        node.body = [self.visit(statement) for statement in node.body]
        node.decorator_list = [_hook(decorator, node)]
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if not node.decorator_list:  # A decorator may read the body, as @prompt does.
            node.body = [self.visit(statement) for statement in node.body]
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node
