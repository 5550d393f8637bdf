"""A session as another session's tool, whose model calls count towards the caller's."""

from collections.abc import Callable, Coroutine, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from quoth_core import Provider, Usage
from quoth_core._internal import Driver
from quoth_tools import Tool
from quoth_tools._internal import DrivenTarget

Ask: TypeAlias = Callable[[Driver, str, bool], Coroutine[Any, Any, Any]]


@dataclass
class Tab:
    """What the sessions inside one tool call have spent."""

    check_limits: Callable[[Provider, int, Usage], None]
    """Raises if the caller's limits allow no call to this provider after this much more."""
    calls: int = 0
    usage: Usage = field(default_factory=Usage)


current_tab: ContextVar[Tab | None] = ContextVar("quoth_tab", default=None)


def _takes_a_task(task: str) -> None:
    """Stand for the parameters of a session that is a tool.

    Args:
        task: What to do, with all that is needed for it.
    """


class Delegate(DrivenTarget):
    """What a session's tool runs: `ask(driver, task, in_thread)`, under the caller's driver."""

    def __init__(self, name: str, description: str, ask: Ask, tools: Iterable[Tool]) -> None:
        super().__init__(name, description, _takes_a_task, tools)
        self._ask = ask

    async def call(self, driver: Driver, arguments: dict[str, Any], in_thread: bool) -> Any:
        """Take the task to its answer, in a new conversation."""
        return await self._ask(driver, arguments["task"], in_thread)
