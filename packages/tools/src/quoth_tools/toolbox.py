"""The tools of one conversation, as a tool loop uses them."""

import copy
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from quoth_core import ToolError, ToolRequest, ToolResult
from quoth_core._internal import ASYNC, Driver, Schema, span

from .base import Tool, as_result, running_without_approval
from .injection import injecting
from .options import Options
from .output import INTERMEDIATE, shorten
from .targets import Target

RunToEnd = Callable[[Coroutine[Any, Any, Any]], Any]

_MAX_REFUSAL = 2_000
_CALL_AGAIN = "\nThis is not the final result. Call the tool again."


class Toolbox:
    """Checks and runs a model's requests under a sync or an async driver. It asks nobody."""

    def __init__(self, tools: Mapping[str, Tool], inject: Mapping[str, Any] | None = None) -> None:
        self.tools = tools
        self._inject = inject or {}

    def require_injected(self) -> None:
        """Raise if a tool has an injected parameter with no value, or with one of another type."""
        for tool in self.tools.values():
            if tool._target.injected:
                with injecting(self._inject):
                    tool._injected_values()

    def check_arguments(self, name: str, arguments: Mapping[str, Any]) -> None:
        """Raise `ToolError` unless a tool would accept these arguments."""
        with injecting(self._inject):
            self.tools[name]._check(copy.deepcopy(dict(arguments)))

    def require_mode(self, driver: Driver) -> None:
        """Raise if sync code would have to run an async tool."""
        for tool in self.tools.values():
            tool._require_mode(driver, "arun(), aask() or an async prompt function")

    def as_sync(self, run_to_end: RunToEnd) -> dict[str, Tool]:
        """Return the tools for sync code: `run_to_end` runs an async one on the caller's loop."""
        tools = dict(self.tools)
        for name, tool in self.tools.items():
            if tool._target.is_async:
                tools[name] = changed = copy.copy(tool)
                changed._target = _OnCallersLoop(tool._target, run_to_end)
        return tools

    def refusal(self, request: ToolRequest) -> str | None:
        """Return why a request cannot run, if its tool is unknown or its arguments unreadable."""
        if request["name"] not in self.tools:
            known = f"The tools are: {', '.join(self.tools)}." if self.tools else "There are none."
            return f"Unknown tool {request['name']!r:.80}. {known}"
        if problem := request.get("argument_error"):
            return shorten(f"The tool did not run. Its arguments: {problem}", _MAX_REFUSAL)
        return None

    def may_need_approval(self, request: ToolRequest) -> bool:
        """Return whether the tool needs approval always or by a rule, without running the rule."""
        return bool(self.tools[request["name"]]._options.needs_approval)

    def arguments_to_approve(self, request: ToolRequest) -> dict[str, Any] | None:
        """Return what to show the approver, or None if this call needs no approval.

        Lists and objects that came as JSON text are decoded, as they will be for the tool.
        Nobody is asked about arguments that are not valid: they raise `ToolError`.
        """
        tool = self.tools[request["name"]]
        arguments = tool._as_object(request["arguments"])
        with injecting(self._inject):
            if not tool.requires_approval(copy.deepcopy(arguments)):
                return None
        decoded: dict[str, Any] = Schema(tool.parameters).decode_nested(copy.deepcopy(arguments))
        return decoded

    async def run(self, driver: Driver, request: ToolRequest, *, in_thread: bool) -> ToolResult:
        """Run a request, observed as a span. A tool's failure becomes an error result."""
        tool, arguments = self.tools[request["name"]], copy.deepcopy(request["arguments"])
        is_unstated = tool._options.needs_approval is None
        token = running_without_approval.set(tool.name if is_unstated else None)
        try:
            watched = span("tool", tool.name, request=request, tool=tool)
            with watched as data, injecting(self._inject):
                output = await tool._invoke(driver, arguments, in_thread=in_thread)
                result = data["result"] = as_result(request, output)
        except ToolError as error:
            return ToolResult(request=request, content=str(error), is_error=True)
        finally:
            running_without_approval.reset(token)
        return result

    @staticmethod
    def for_model(result: ToolResult) -> ToolResult:
        """Return a result as the model reads it: an intermediate one asks for another call."""
        if not result["content"].lstrip().startswith(INTERMEDIATE):
            return result
        return {**result, "content": result["content"] + _CALL_AGAIN}


class _OnCallersLoop(Target):
    def __init__(self, inner: Target, run_to_end: RunToEnd) -> None:
        self.spec, self.function, self.injected = inner.spec, inner.function, inner.injected
        self._inner, self._run_to_end = inner, run_to_end

    def check(self, arguments: dict[str, Any], options: Options) -> dict[str, Any]:
        return self._inner.check(arguments, options)

    def parse_flags(self, tool: Any, flags: list[str]) -> dict[str, Any]:
        return self._inner.parse_flags(tool, flags)

    async def run(self, driver: Driver, arguments: dict[str, Any], options: Options) -> Any:
        return self._run_to_end(self._inner.run(ASYNC, arguments, options))
