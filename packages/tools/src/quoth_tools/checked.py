"""Calls a function with a client's arguments, for a server that wants its value and not text."""

from collections.abc import Callable
from typing import Any

from quoth_core._internal import ASYNC

from .base import Tool
from .options import Options
from .targets import TargetError


class CheckedFunction:
    """A function whose arguments are described, checked and converted as those of a tool are."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._target = Tool(function)._target
        self.spec = self._target.spec

    def check(
        self, arguments: dict[str, Any], refusal: Callable[[str], Exception]
    ) -> dict[str, Any]:
        """Return the arguments as the function takes them, or raise `refusal(what_is_wrong)`."""
        try:
            return self._target.check(arguments, Options())
        except TargetError as error:
            raise refusal(error.args[0]) from None

    async def call(self, checked: dict[str, Any]) -> Any:
        """Return the function's result. A sync function runs in a thread."""
        return await self._target.run(ASYNC, checked, Options(in_thread=True))
