"""`Tool`: something that a model may call, with the settings that it runs under."""

import copy
import logging
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, Self, Unpack, overload

from quoth_core import (
    ArgumentError,
    JournalError,
    ToolError,
    ToolRequest,
    ToolResult,
    ToolSpec,
    UnsupportedModeError,
)
from quoth_core._internal import ASYNC, SYNC, Driver, Schema, Tools, run_sync, tools_by_name

from .flags import HELP, help_text
from .functions import FunctionTarget
from .inheriting import inherit, takes_any_keyword
from .injection import injected_values
from .options import Limits, NeedsApproval, Options
from .output import Output, as_output, shorten
from .targets import Target, TargetError
from .wrappers import layers, referenced_objects

_INHERITED: Any = type("Inherited", (), {"__repr__": lambda _: "..."})()

running_without_approval: ContextVar[str | None] = ContextVar("quoth_unapproved", default=None)
"""The tool that a session is running, if nobody has said whether that needs approval."""


class Tool(ToolSpec):
    """A function that a model may call. Calling the tool itself calls the function as it is.

    A `functools.partial` of a tool, or a decorator that uses `functools.wraps`, has that tool's
    settings in place of the defaults.

    Args:
        name: By default, the function's.
        description: By default, its docstring.
        validate: Check and convert arguments by the annotations. False passes them through.
        max_output: The most characters of a result, by default 20,000. More loses its middle.
        timeout: Seconds to wait. A sync function then runs in a thread, which cannot be stopped.
        needs_approval: Whether a session asks first: always, or by a function of the arguments.
        in_thread: Run a sync function in a thread, so that it does not block an event loop.
    """

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    _is_method = False

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        description: str | None = None,
        *,
        validate: bool = _INHERITED,
        max_output: int | None = _INHERITED,
        timeout: float | None = _INHERITED,
        needs_approval: NeedsApproval = _INHERITED,
        in_thread: bool = _INHERITED,
    ) -> None:
        if not callable(function):
            raise ArgumentError(f"A tool is made from a function, not from {function!r:.80}.")
        if isinstance(function, Tool):
            raise ArgumentError(f"{function.name!r} is a tool already. Change it with tool(...).")
        self._set_up(*_target_and_options(function, name))
        self._change(
            name=name,
            description=description,
            validate=validate,
            max_output=max_output,
            timeout=timeout,
            needs_approval=needs_approval,
            in_thread=in_thread,
        )
        if self._options.needs_approval is None:
            for used in referenced_objects(function, Tool):
                used._warn_if_unapproved(self.name)

    def _set_up(self, target: Target, options: Options) -> None:
        super().__init__(target.spec.name, target.spec.description, target.spec.parameters)
        self._target, self._options = target, options

    def _change(
        self, name: str | None = None, description: str | None = None, **given: Any
    ) -> None:
        if unknown := given.keys() - vars(self._options):
            raise ArgumentError(f"A tool has no option {min(unknown)}=.")
        stated = {option: value for option, value in given.items() if value is not _INHERITED}
        self._options = replace(self._options, **stated)
        self.name = self.name if name is None else name
        self.description = self.description if description is None else description
        # What `inspect.signature` and `functools.wraps` read.
        self.__name__, self.__doc__ = self.name, self.description
        self.__wrapped__ = self._target.function or takes_any_keyword

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function directly, with no checks, limits or approval."""
        if self._target.function is None:
            return self.invoke(self._target.by_name(args, kwargs))
        self._warn_if_unapproved(running_without_approval.get())
        return self._target.function(*args, **kwargs)

    def __set_name__(self, owner: type, name: str) -> None:
        # Only a function that was defined in this class's body is its method.
        function = self._target.function
        here = getattr(function, "__qualname__", None) == f"{owner.__qualname__}.{name}"
        if here and not isinstance(function, staticmethod):
            self._is_method = True

    def __get__(self, instance: Any, owner: type | None = None) -> Self:
        if instance is None or not (self._is_method and isinstance(self._target, FunctionTarget)):
            return self
        bound = copy.copy(self)
        bound._is_method, bound._target = False, self._target.as_method_of(instance)
        bound._change()
        return bound

    def invoke(self, arguments: Mapping[str, Any] | None = None) -> str:
        """Run with a model's `arguments`, and return the result's text or raise `ToolError`."""
        return run_sync(self._invoke(SYNC, arguments)).text

    async def ainvoke(self, arguments: Mapping[str, Any] | None = None) -> str:
        """The async form of `invoke`. A sync function runs inline, unless it gets a thread."""
        return (await self._invoke(ASYNC, arguments)).text

    def respond(self, request: ToolRequest) -> ToolResult:
        """Run a model's request, and return its result with any attachments, or an error result."""
        return run_sync(self._respond(SYNC, request))

    async def arespond(self, request: ToolRequest) -> ToolResult:
        """The async form of `respond`."""
        return await self._respond(ASYNC, request)

    def requires_approval(self, arguments: Mapping[str, Any] | None = None) -> bool:
        """Return whether a call with these arguments needs approval. Bad ones raise `ToolError`."""
        given = self._as_object(arguments)
        if given == HELP:
            return False
        checked, rule = self._check(given), self._options.needs_approval
        try:
            return bool(rule(checked) if callable(rule) else rule)
        except Exception as error:
            raise self._failure(f"it did not run, as needs_approval raised {error!r}") from error

    async def _respond(self, driver: Driver, request: ToolRequest) -> ToolResult:
        try:
            if problem := request.get("argument_error"):
                raise self._failure(f"it did not run. {problem}")
            return as_result(request, await self._invoke(driver, request["arguments"]))
        except ToolError as error:
            return ToolResult(request=request, content=str(error), is_error=True)

    async def _invoke(self, driver: Driver, arguments: Any, *, in_thread: bool = False) -> Output:
        self._require_mode(driver, "ainvoke() or arespond()")
        given = self._as_object(arguments)
        if given == HELP:
            return Output(help_text(self))
        checked = self._check(given)
        self._warn_if_unapproved(running_without_approval.get())
        options = replace(self._options, in_thread=True) if in_thread else self._options
        try:
            value = await self._target.run(driver, checked, options)
        except JournalError:
            raise
        except TargetError as error:
            raise self._failure(error.args[0]) from error.__cause__
        except Exception as error:
            if isinstance(error, ToolError) and error.name == self.name:
                raise
            raise self._failure(f"{type(error).__name__}: {error}") from error
        try:
            return as_output(value, options.max_output)
        except Exception as error:
            detail = f"it ran, but its result cannot be sent to a model. {error}"
            raise ToolError(self.name, "result", detail) from error

    def _require_mode(self, driver: Driver, advice: str) -> None:
        if self._target.is_async and not driver.is_async:
            raise UnsupportedModeError(f"The tool {self.name!r} is async. Use {advice}.")

    def _as_object(self, arguments: Any) -> dict[str, Any]:
        if arguments is None or arguments == "":
            return {}
        if isinstance(arguments, str):  # Some models encode the whole object twice.
            arguments = Schema({"type": "object"}).decode_nested(arguments)
        if not isinstance(arguments, Mapping):
            raise self._failure(f"its arguments must be a JSON object, not {arguments!r:.80}.")
        return dict(arguments)

    def _check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            checked = self._target.check(arguments, self._options)
        except TargetError as error:
            raise self._failure(error.args[0]) from error.__cause__
        return checked | self._injected_values() if self._target.injected else checked

    def _injected_values(self) -> dict[str, Any]:
        return injected_values(self.name, self._target.injected)

    def _failure(self, detail: str) -> ToolError:
        return ToolError(self.name, "execution", shorten(detail, self._options.max_output))

    def _warn_if_unapproved(self, caller: str | None) -> None:
        if caller is not None and self._options.needs_approval:
            logging.getLogger("quoth.tools").warning(
                "The tool %r uses %r, which needs approval, but nobody is asked about a call from "
                "inside a tool. Give %r needs_approval=True, or False if that is intended.",
                caller,
                self.name,
                caller,
            )


def as_result(request: ToolRequest, output: Output) -> ToolResult:
    """Return the result of a call that succeeded, as plain data."""
    result = ToolResult(request=request, content=output.text, is_error=False)
    if output.media:
        result["media"] = [media.to_dict() for media in output.media]
    return result


def tool_for(target: Target, limits: Limits) -> Tool:
    """Make a tool whose target is not a Python function."""
    made = Tool.__new__(Tool)
    made._set_up(target, Options())
    made._change(**limits)
    return made


def _target_and_options(function: Callable[..., Any], name: str | None) -> tuple[Target, Options]:
    """Return a callable's target, and the settings of the tool that it wraps, if there is one."""
    # The object of a bound method counts, for `existing.invoke`.
    held = (each for layer in layers(function) for each in (layer, getattr(layer, "__self__", 0)))
    inner = next((each for each in held if isinstance(each, Tool)), None)
    if inner is None:
        return FunctionTarget(function, name), Options()
    return inherit(function, inner, inner._target, inner._options)


class _Keywords(Limits, total=False):
    name: str | None
    description: str | None
    validate: bool
    in_thread: bool


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[_Keywords]) -> Tool: ...
@overload
def tool(**options: Unpack[_Keywords]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[_Keywords]) -> Any:
    """Make a `Tool` of a function or a method, as `@tool` or with the options of `Tool`.

    Given a tool of any kind, it makes a copy with these options changed.
    """
    if function is None:
        return partial(tool, **options)
    if not isinstance(function, Tool):
        return Tool(function, **options)
    changed = copy.copy(function)
    changed._change(**options)
    return changed


def prepare_tools(tools: Tools | None) -> dict[str, Tool]:
    """Return tools by name, from a list of functions and tools or a mapping whose keys name them.

    Of two with one name the last counts, and a warning is logged.
    """
    return tools_by_name(tools, _as_tool)


def _as_tool(entry: Any, name: str | None) -> Tool:
    if not isinstance(entry, Tool):
        return Tool(entry, name)
    return entry if name in (None, entry.name) else tool(entry, name=name)
