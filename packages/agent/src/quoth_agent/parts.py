"""The database, memory, model and settings that all the turns of one agent share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

from quoth_core import Approver, Provider, Reply, Request
from quoth_core._internal import Driver, exchange
from quoth_memory import Memory
from quoth_memory._internal import BudgetedModel, DrivenMemory, ScopeRecords
from quoth_memory.types import Hits
from quoth_store._internal import Database

from .prompts import Prompts
from .records import SessionKey

T = TypeVar("T")

ControlMode: TypeAlias = Literal["auto", "always"]
ExtractMode: TypeAlias = Literal["background", "waterfall", "off"]
ContextMode: TypeAlias = Literal["memory", "max-messages", "summarize"]


@dataclass(frozen=True, kw_only=True)
class AgentParts:
    """An agent's collaborators and settings. The conversation's state is in the database."""

    db: Database
    memory: Memory
    session_key: SessionKey
    provider: Provider
    prompts: Prompts
    approve: Approver | None
    max_steps: int
    max_messages: int
    control: ControlMode
    extract: ExtractMode
    context: ContextMode
    stream_reasoning: bool = False

    async def write(self, driver: Driver, stage: str, work: Callable[..., T], *args: Any) -> T:
        """Run `work` as one transaction under the scope's lock. `stage` names its fault point."""
        lock = ScopeRecords.lock(self.session_key.scope)
        return await self.db.write(driver, work, *args, lock=lock, point=f"agent.{stage}")

    async def ask_model(self, driver: Driver, request: Request) -> Reply:
        """Make a model call whose reply is not for the user."""
        reply = await exchange(driver, self.provider, request)
        self.prompts.counter.observe(request, reply.usage)
        return reply

    def budgeted_model(self, prefix: Request | None) -> BudgetedModel:
        """Return the agent's model for memory's own calls, which reuse the cached `prefix`."""
        return BudgetedModel(self.provider, self.prompts.budget, self.prompts.counter, prefix)

    async def recall(
        self, driver: Driver, question: str, question_id: int, prefix: Request | None
    ) -> Hits:
        """Search the scope for lines that bear on a question, other than the question itself."""
        model, instructions = self.budgeted_model(prefix), self.prompts.briefing("rewriter")
        memory = DrivenMemory(driver, self.memory)
        return await memory.recall(question, model, instructions, exclude=[question_id])
