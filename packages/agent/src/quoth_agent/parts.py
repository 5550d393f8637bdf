"""What all the turns of one agent work with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

from quoth_core import Provider, Reply, Request
from quoth_core._internal import Approver, Driver, exchange
from quoth_memory import Memory
from quoth_memory._internal import scope_lock
from quoth_store._internal import Database

from .prompts import Prompts
from .records import Place

T = TypeVar("T")

ControlMode: TypeAlias = Literal["auto", "always"]
ExtractMode: TypeAlias = Literal["background", "waterfall", "off"]
ContextMode: TypeAlias = Literal["memory", "max-messages", "summarize"]


@dataclass(frozen=True, kw_only=True)
class Parts:
    """An agent's parts and settings. What a conversation has come to is in the database."""

    db: Database
    memory: Memory
    place: Place
    provider: Provider
    prompts: Prompts
    approve: Approver | None
    max_steps: int
    max_messages: int
    control: ControlMode
    extract: ExtractMode
    context: ContextMode

    async def write(self, driver: Driver, stage: str, work: Callable[..., T], *args: Any) -> T:
        """Commit one stage of a turn."""
        lock = scope_lock(self.place.scope)
        return await self.db.write(driver, work, *args, lock=lock, point=f"agent.{stage}")

    async def consult(self, driver: Driver, request: Request) -> Reply:
        """Make a model call whose reply is not for the user."""
        reply = await exchange(driver, self.provider, request)
        self.prompts.counter.observe(request, reply.usage)
        return reply
