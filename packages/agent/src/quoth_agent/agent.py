"""`Agent`: what users call. A turn is in turn.py, its prompts in prompts.py."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any, Self

from quoth_core import Approver, ArgumentError, AsyncStream, InputError, Provider, Request, Stream
from quoth_core._internal import ASYNC, SYNC, Driver, EmbedderChoice, Tools, run_sync
from quoth_memory import Budget, ContextReceipt, Memory, RetrievalConfig
from quoth_memory._internal import SCHEMA as MEMORY_SCHEMA
from quoth_memory._internal import TokenCounter
from quoth_memory.types import Extraction, VectorStore
from quoth_session import RunEvent
from quoth_store._internal import Database, Location
from quoth_tools import Tool, prepare_tools

from .arguments import budget_for, check_counts, check_modes, default_embedder, open_provider
from .extractor import ExtractionScheduler
from .parts import AgentParts, ContextMode, ControlMode, ExtractMode
from .profile import Profile
from .prompts import Prompts
from .records import SessionKey, list_sessions, read_last_receipt, read_stack
from .resuming import TurnStarts
from .serving import MemoryOptions, ServedAgent
from .skills import Skill, SkillRegistry, as_registry
from .summaries import Summary
from .tables import SCHEMA
from .turn import AgentResult, Turn


class Agent:
    """A conversation that can go on for good within a fixed token budget.

    Args:
        tools: Functions and tools, as a list or a mapping.
        state_path: A database file or a Postgres URL. Without one, nothing outlasts the agent.
        vector_path: The folder of the vector index. By default it lies beside the database.
        session_id: The conversation. The same `state_path` and `session_id` go on with it.
        scope: Whose memory it is. Sessions of one scope recall each other. By default, its own.
        provider: An object, or a name such as `"ollama"`. By default `QUOTH_PROVIDER`, else the
            in-process model if it is installed, else Ollama.
        model: The model of a provider that is chosen by name.
        api_base: The address of a provider that is chosen by name.
        system: Put at the start of the system message.
        skills: A `SkillRegistry`, some `Skill`s, or a folder of SKILL.md folders.
        profile: A `Profile`, a shipped one's name, or a JSON file. By default, the model's.
        budget: The tokens of each model call: a `Budget`, or another total for the profile's.
        max_steps: The most rounds of tool calls in a turn. Then the model is told to answer.
        approve: Decides on calls that need approval. Without it, they do not run.
        retrieval: How to search memory.
        embedder: As for `Memory`. False means search by words alone.
        vector_store: A `VectorStore` in place of the default.
        extract: When facts are extracted: in batches in the `"background"`, within each turn
            (`"waterfall"`), or `"off"`.
        control: With `"auto"`, the skill and the goal are decided only if there is a second skill.
        context: `"max-messages"` sends the last `max_messages`, and `"summarize"` adds a summary
            of those before. Neither recalls or extracts anything.
        stream_reasoning: Whether streams also hold the `ReasoningDelta`s of the answer.
    """

    def __init__(
        self,
        tools: Tools | None = None,
        *,
        state_path: Location | None = None,
        vector_path: str | os.PathLike[str] | None = None,
        session_id: str = "default",
        scope: str | None = None,
        provider: Any = None,
        model: str | None = None,
        api_base: str | None = None,
        system: str | None = None,
        skills: Iterable[Skill] | str | os.PathLike[str] | None = None,
        profile: Profile | str | os.PathLike[str] | None = None,
        budget: Budget | int | None = None,
        max_steps: int = 5,
        approve: Approver | None = None,
        retrieval: RetrievalConfig | None = None,
        embedder: EmbedderChoice = None,
        vector_store: VectorStore | None = None,
        extract: ExtractMode = "background",
        control: ControlMode = "auto",
        context: ContextMode = "memory",
        max_messages: int = 20,
        stream_reasoning: bool = False,
    ) -> None:
        check_modes(extract=extract, control=control, context=context)
        check_counts(max_steps=max_steps, max_messages=max_messages)
        if not (isinstance(session_id, str) and session_id):
            raise InputError(f"session_id is a name, such as 'work', not {session_id!r:.60}.")
        if not isinstance(system, str | None):
            raise InputError(f"system is text, not a {type(system).__name__}. Render it first.")
        if not isinstance(retrieval, RetrievalConfig | None):
            raise ArgumentError(f"retrieval= takes a RetrievalConfig, not {retrieval!r:.60}.")
        if context == "summarize" and state_path is not None:
            raise InputError(
                "A summary is not stored, so context='summarize' cannot go on from a state_path. "
                "Leave out one of the two."
            )
        if not isinstance(profile, Profile | None):
            profile = Profile.load(profile)
        registry, prepared = as_registry(skills), prepare_tools(tools)
        session_key = SessionKey(session_id if scope is None else scope, session_id)
        with ExitStack() as owned:
            chosen, choice = open_provider(owned, provider, model, api_base)
            profile = profile or Profile.for_model(chosen.model)
            budget = budget_for(profile.budget, budget)
            if choice and getattr(chosen, "context_window", budget.total) < budget.total:
                vars(chosen)["context_window"] = budget.total  # Ollama's, which is set per request.
            location = ":memory:" if state_path is None else state_path
            db = owned.enter_context(Database(location, MEMORY_SCHEMA, SCHEMA))
            if embedder is None:
                recalls = context == "memory"
                embedder = default_embedder(owned, db, session_key, choice) if recalls else False
            memory = Memory(
                db,
                session_key.scope,
                embedder,
                vector_path,
                vector_store=vector_store,
                retrieval=retrieval,
                provider=chosen,
            )
            self._parts = AgentParts(
                db=db,
                memory=owned.enter_context(memory),
                session_key=session_key,
                provider=chosen,
                prompts=Prompts(profile, registry, prepared, system, budget, TokenCounter(chosen)),
                approve=approve,
                max_steps=max_steps,
                max_messages=max_messages,
                control=control,
                extract=extract if context == "memory" else "off",
                context=context,
                stream_reasoning=stream_reasoning,
            )
            self._owned, self._owns_provider = owned.pop_all(), choice is not None
        self._memory_options = MemoryOptions(scope, embedder, vector_path, vector_store)
        self._served: ServedAgent | None = None
        self._extractor = ExtractionScheduler(self._parts)
        self._waits_for_extraction = location != ":memory:"
        self._starts = TurnStarts(self._parts, location)
        self._summary = Summary()
        self._last_prompt: Request | None = None

    def ask(self, message: str) -> AgentResult:
        """Take one turn. The message is stored first, so it is kept even if this raises."""
        return run_sync(self._turn(SYNC, message))

    async def aask(self, message: str) -> AgentResult:
        """The async form of `ask`."""
        return await self._turn(ASYNC, message)

    def stream(self, message: str) -> Stream[RunEvent, AgentResult]:
        """Take one turn, as a session's events. Closing it early keeps what there is so far."""
        return Stream(lambda: self._turn(SYNC, message, streaming=True))

    def astream(self, message: str) -> AsyncStream[RunEvent, AgentResult]:
        """The async form of `stream`."""
        return AsyncStream(lambda: self._turn(ASYNC, message, streaming=True))

    async def _turn(self, driver: Driver, message: str, streaming: bool = False) -> AgentResult:
        if not (isinstance(message, str) and message.strip()):
            raise InputError(f"A message is text that says something, not {message!r:.60}.")
        turn = Turn(driver, self._parts, self._extractor, self._summary, message, streaming)
        turn.keys = await self._starts.keys_for(driver, message)
        try:
            return await turn.result()
        finally:
            self._last_prompt = turn.prompt or self._last_prompt

    def __quoth_serve__(self, location: Location) -> ServedAgent:
        """Return what opens conversations with these settings, for quoth-serve."""
        if self._served is None:
            self._served = ServedAgent(self._parts, self._memory_options, location, self._owned)
        return self._served

    def flush(self) -> Extraction:
        """Wait for extraction in the background, then extract from every message that is left."""
        return run_sync(self._flush(SYNC))

    async def aflush(self) -> Extraction:
        """The async form of `flush`."""
        return await self._flush(ASYNC)

    async def _flush(self, driver: Driver) -> Extraction:
        await self._extractor.wait_for_batch(driver)
        return await self._extractor.run(driver)

    def clear(self) -> None:
        """Forget this session: its messages, their facts, its tool calls and its stack."""
        self.memory.forget(session_id=self.session_id)
        self._summary, self._last_prompt = Summary(), None

    @staticmethod
    def list_sessions(state_path: Location) -> list[dict[str, Any]]:
        """List a database's sessions, latest first: `scope`, `name`, `messages` and `last_at`."""
        return list_sessions(state_path)

    @property
    def session_id(self) -> str:
        """The name of the conversation."""
        return self._parts.session_key.session_id

    @property
    def memory(self) -> Memory:
        """The scope's messages and facts."""
        return self._parts.memory

    @property
    def provider(self) -> Provider:
        """The provider that was given or chosen."""
        return self._parts.provider

    @property
    def profile(self) -> Profile:
        """The profile that was given or chosen."""
        return self._parts.prompts.profile

    @property
    def skills(self) -> SkillRegistry:
        """The skills. One that is registered now can be chosen in the next turn."""
        return self._parts.prompts.skills

    @property
    def tools(self) -> Mapping[str, Tool]:
        """All the tools by name, whichever of them the active skill allows."""
        return dict(self._parts.prompts.tools)

    @property
    def stack(self) -> list[str]:
        """The names of the skills on the stack. The last is the active one."""
        return [
            frame.skill for frame in self._parts.db.read_sync(read_stack, *self._parts.session_key)
        ]

    @property
    def goal(self) -> str:
        """What the active skill is being used for, if the controller has said."""
        return self._parts.db.read_sync(read_stack, *self._parts.session_key)[-1].goal

    @property
    def last_receipt(self) -> ContextReceipt | None:
        """The stored receipt of the session's latest turn."""
        return self._parts.db.read_sync(read_last_receipt, self._parts.session_key)

    @property
    def last_prompt(self) -> Request | None:
        """What was sent for this object's latest answer."""
        return self._last_prompt

    def close(self, *, wait: bool = True) -> None:
        """Release all that the agent opened, after the batch of extraction that is under way.

        Without `wait`, or when an exception leaves a `with`, that batch is left for a later turn.
        """
        run_sync(self._close(SYNC, wait))

    async def aclose(self, *, wait: bool = True) -> None:
        """The async form of `close`."""
        await self._close(ASYNC, wait)

    async def _close(self, driver: Driver, wait: bool) -> None:
        try:
            # Or an agent that is opened for each turn would begin the same batch for ever.
            if wait and self._waits_for_extraction:
                await self._extractor.wait_for_batch(driver)
        finally:
            self._waits_for_extraction = False
            self._extractor.cancel()
            if driver.is_async and self._owns_provider:
                await self.provider.aclose()
            await driver.blocking(self._owned.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.close(wait=error is None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error: object, *_: object) -> None:
        await self.aclose(wait=error is None)
