"""The base of a tool that another package implements, such as a session that is a tool."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self

from quoth_core import ToolSpec
from quoth_core._internal import Driver

from .base import Tool, tool_for
from .functions import FunctionTarget
from .options import Options
from .targets import Target
from .waiting import within_timeout


class DrivenTarget(Target):
    """Runs `call` under the caller's driver, so that one tool serves sync and async code.

    Args:
        signature: A function that declares the parameters. It is never called. With None there are
            none, and any that a model passes all the same are dropped, as small models do that.
        uses: The tools that `call` may run. If one of them is async, so is this one.
    """

    def __init__(
        self,
        name: str,
        description: str,
        signature: Callable[..., Any] | None = None,
        uses: Iterable[Tool] = (),
    ) -> None:
        self._declared = FunctionTarget(signature, name) if signature else None
        empty = {"type": "object", "properties": {}}
        parameters = self._declared.spec.parameters if self._declared else empty
        self.spec = ToolSpec(name, description, parameters)
        self.is_async = any(tool._target.is_async for tool in uses)

    @classmethod
    def behind(cls, tool: Tool) -> Self | None:
        """Return what a tool runs, if that is of this class."""
        return tool._target if isinstance(tool._target, cls) else None

    def as_tool(self) -> Tool:
        """Return a tool that runs this, with the default settings."""
        return tool_for(self, {})

    @abstractmethod
    async def call(self, driver: Driver, arguments: dict[str, Any], in_thread: bool) -> Any:
        """Do the work. `in_thread` is the tool's setting of that name."""

    def check(self, arguments: dict[str, Any], options: Options) -> dict[str, Any]:
        """Validate the arguments, even if the tool's settings say not to."""
        if self._declared is None:
            return {}
        return self._declared.check(arguments, replace(options, validate=True))

    async def run(self, driver: Driver, arguments: dict[str, Any], options: Options) -> Any:
        """Do the work within the tool's timeout."""
        calling = self.call(driver, arguments, options.in_thread)
        return await within_timeout(driver, calling, options.timeout)
