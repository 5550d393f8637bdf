"""A memory's work with a model, for a package that brings its own driver, budget and wording."""

from collections.abc import Sequence

from quoth_core._internal import Driver

from .facts.extracting import FactExtractor
from .memory import Memory
from .model_calls import BudgetedModel
from .types import Extraction, Hits


class DrivenMemory:
    """Recalls from a memory and extracts its facts, under the caller's driver."""

    def __init__(self, driver: Driver, memory: Memory) -> None:
        self._driver = driver
        self._memory = memory

    async def recall(
        self, question: str, model: BudgetedModel, instructions: str | None, exclude: Sequence[int]
    ) -> Hits:
        """Search for what a prompt could use. `instructions` are those for rewriting the query."""
        return await self._memory._searcher.recall(
            self._driver, question, model, exclude=exclude, rewrite_instructions=instructions
        )

    async def extract(
        self,
        model: BudgetedModel,
        instructions: str | None,
        session_id: str | None,
        batches: int | None,
    ) -> Extraction:
        """Extract from the scope or one session, until nothing waits or for so many `batches`."""
        extractor = FactExtractor(self._memory._db, self._memory.scope, instructions)
        return await extractor.extract(self._driver, model, session_id, batches)

    async def has_full_batch(self) -> bool:
        """Return whether enough messages wait for extraction to fill a batch."""
        extractor = FactExtractor(self._memory._db, self._memory.scope)
        return await extractor.has_full_batch(self._driver)
