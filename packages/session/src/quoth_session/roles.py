"""Who has the conversation: the session itself, or one that it was handed over to."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from quoth_core._internal import Driver
from quoth_tools import Tool
from quoth_tools._internal import DrivenTarget, RunBlocks, Toolbox

from .errors import SessionError
from .settings import Prepare, Settings

HAND_BACK = "hand_back"


class Role:
    """The instructions and tools with which a model takes part in a conversation."""

    def __init__(
        self,
        tools: Mapping[str, Tool],
        settings: Settings,
        provider: Any = None,
        earlier_hooks: tuple[Prepare, ...] = (),
    ) -> None:
        self.settings, self.provider = settings, provider
        self.toolbox = Toolbox(tools, settings.inject)
        self.run_blocks = RunBlocks(tools)
        self.hooks = (*earlier_hooks, settings.prepare) if settings.prepare else earlier_hooks
        self._next: dict[str, Role] = {}

    @cached_property
    def hand_overs(self) -> dict[str, "HandOver"]:
        """The tools that hand the conversation to another session, by name."""
        targets = {name: HandOver.behind(tool) for name, tool in self.toolbox.tools.items()}
        return {name: each for name, each in targets.items() if each}

    def after(self, name: str) -> "Role":
        """Return the role that the hand-over tool of this name leads to."""
        if name not in self._next:
            if (target := self.hand_overs.get(name)) is None or target.to is None:
                raise SessionError(
                    f"The conversation was handed over through the tool {name!r}, which this "
                    "session lacks. Give it the tools that it had."
                )
            mine, theirs = self.settings, target.to.settings
            settings = replace(
                mine,
                system=theirs.system,
                prepare=theirs.prepare,
                parallel=theirs.parallel,
                tool_choice=None,
                approve=mine.approve if theirs.approve is None else theirs.approve,
                inject={**(theirs.inject or {}), **(mine.inject or {})},
            )
            tools = {**target.to.toolbox.tools, HAND_BACK: _HAND_BACK_TOOL}
            provider = self.provider if target.to.provider is None else target.to.provider
            self._next[name] = Role(tools, settings, provider, self.hooks)
        return self._next[name]

    def check_tools(self, driver: Driver) -> None:
        """Raise if a tool could not run, here or after a hand-over, before anything is asked."""
        self.toolbox.require_mode(driver)
        self.toolbox.require_injected()
        for name, target in self.hand_overs.items():
            if target.to:
                self.after(name).check_tools(driver)


class HandOver(DrivenTarget):
    """What a hand-over tool runs. The loop sees its result, and goes on in the role `to`."""

    def __init__(self, name: str, description: str, to: Role | None) -> None:
        super().__init__(name, description)
        self.to = to

    async def call(self, driver: Driver, arguments: dict[str, Any], in_thread: bool) -> Any:
        """Return what the next role's model reads as the call's result."""
        return "The conversation has been handed to you. Go on from the user's last message."


_HAND_BACK_TOOL = HandOver(
    HAND_BACK, "Hand the conversation back, if the user needs what you cannot do.", None
).as_tool()
