"""One agent's settings and model, lent to the conversations of many owners. It is for quoth-serve.

Each owner has a scope of memory. All scopes share the database, the embedder and the vector store.
"""

import asyncio
import os
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from quoth_core import AsyncStream, Decision, InputError, Message
from quoth_core._internal import ASYNC, EmbedderChoice, emit
from quoth_memory import Memory
from quoth_memory._internal import SCHEMA as MEMORY_SCHEMA
from quoth_memory._internal import SharedMemories
from quoth_memory.types import VectorStore
from quoth_session import (
    ApprovalPendingError,
    ConversationBusyError,
    RunEvent,
    RunFinished,
    RunPaused,
    Session,
)
from quoth_session._internal import ChatState
from quoth_store import ClaimError
from quoth_store._internal import Database, Location

from .extractor import ExtractionScheduler
from .parts import AgentParts
from .pauses import LastTurn, read_last_turn
from .records import SessionKey
from .summaries import Summary
from .tables import SCHEMA
from .turn import CUT_OFF, Served, Turn

_KEPT_SCOPES = 256
_LOCK_SECONDS, _LOCK_PAUSE = 300, 0.05
_SHOWN_MESSAGES = 200


class MemoryOptions(NamedTuple):
    """What an agent was told about its memory."""

    scope: str | None
    embedder: EmbedderChoice
    vector_path: str | os.PathLike[str] | None
    vector_store: VectorStore | None


class Answer(NamedTuple):
    """The value of a served turn."""

    text: str
    is_truncated: bool = False


class ServedAgent:
    """Opens conversations in the agent's own database, or if it has none in the one given."""

    def __init__(
        self, parts: AgentParts, options: MemoryOptions, location: Location, owned: ExitStack
    ) -> None:
        if parts.context == "summarize":
            raise InputError("A summary is not stored, so context='summarize' cannot be served.")
        if parts.db.name == ":memory:":
            parts = replace(
                parts, db=owned.enter_context(Database(location, MEMORY_SCHEMA, SCHEMA))
            )
        self._parts, self._own_scope = parts, options.scope or "default"
        self._memories = SharedMemories(
            parts.db, options.embedder, options.vector_path, options.vector_store
        )
        owned.callback(self._memories.close)
        self._scopes: OrderedDict[str, tuple[Memory, ExtractionScheduler]] = OrderedDict()
        owned.callback(self._stop_extracting)

    def conversation(self, scope: str | None, session_id: str) -> "ServedConversation":
        """Return a conversation in a scope, or with None in the agent's own."""
        key = SessionKey(scope or self._own_scope, session_id)
        if key.scope not in self._scopes:
            self._scopes[key.scope] = self._open_scope(key)
        self._scopes.move_to_end(key.scope)
        memory, extractor = self._scopes[key.scope]
        if len(self._scopes) > _KEPT_SCOPES:
            self._scopes.popitem(last=False)  # It has nothing of its own to close.
        parts = replace(self._parts, memory=memory, session_key=key)
        # In the background a whole scope is read, and within a turn only that turn's session.
        own = extractor if parts.extract == "background" else ExtractionScheduler(parts)
        return ServedConversation(parts, own)

    def _open_scope(self, key: SessionKey) -> tuple[Memory, ExtractionScheduler]:
        parts = self._parts
        memory = self._memories.open(key.scope, parts.memory.retrieval, parts.provider)
        return memory, ExtractionScheduler(replace(parts, memory=memory, session_key=key))

    def _stop_extracting(self) -> None:
        for _, extractor in self._scopes.values():
            extractor.cancel()


@dataclass
class ServedConversation:
    """One conversation, whose turns end where they would wait for approval."""

    parts: AgentParts
    extractor: ExtractionScheduler
    _last_turn: LastTurn | None = None

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Keep other processes out of the conversation for as long as the block runs."""
        db, key = self.parts.db, self.parts.session_key
        name = f"conversation {key.session_id!r} of the agent's scope {key.scope!r}"
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                lock = await db.acquire_owner_lock(ASYNC, name)
                break
            except ClaimError:
                if time.monotonic() >= deadline:
                    raise ConversationBusyError(f"The {name} stayed busy. Try again.") from None
                await asyncio.sleep(_LOCK_PAUSE)
        try:
            yield
        finally:
            await db.release_owner_lock(ASYNC, lock)

    async def state(self) -> ChatState:
        """Read the latest question, and what has come of it."""
        parts = self.parts
        turn = self._last_turn = await parts.db.read(ASYNC, read_last_turn, parts.session_key)
        if turn is None:
            return ChatState()
        paused = ChatState.of(Session.from_dict(turn.snapshot)) if turn.snapshot else ChatState()
        return paused._replace(
            last_question=turn.question,
            is_answered=turn.answer is not None,
            has_approver=parts.approve is not None,
        )

    async def messages(self) -> list[Message]:
        """Return the latest questions and answers."""
        memory, session_id = self.parts.memory, self.parts.session_key.session_id
        stored = await ASYNC.blocking(lambda: memory.messages(session_id, limit=_SHOWN_MESSAGES))
        return [
            Message("user" if each.role == "user" else "assistant", each.text)
            for each in stored
            if each.role in ("user", "assistant")
        ]

    def ask(self, message: str, history: Sequence[Message]) -> AsyncStream[RunEvent, Any]:
        """Take a turn. What `history` holds from before this conversation is sent, not stored."""
        return AsyncStream(lambda: self._run(message, history, Served()))

    def go_on(
        self, history: Sequence[Message], decisions: Sequence[Decision]
    ) -> AsyncStream[RunEvent, Any]:
        """Take the turn that `state` read to its end. One that has ended gives its answer again."""
        turn = self._last_turn
        assert turn
        if turn.answer is not None:
            return AsyncStream(lambda: emit(RunFinished(Answer(turn.answer or ""))))
        # A turn that was cut short after it did something stays on record, and is asked anew.
        question_id = turn.question_id if turn.snapshot or turn.is_untouched else None
        served = Served(question_id=question_id, snapshot=turn.snapshot, decisions=decisions)
        return AsyncStream(lambda: self._run(turn.question, history, served))

    async def _run(self, message: str, history: Sequence[Message], served: Served) -> None:
        if history:
            served = await ASYNC.blocking(self._with_earlier, served, history)
        turn = Turn(ASYNC, self.parts, self.extractor, Summary(), message, True, served)
        try:
            result = await turn.result()
        except ApprovalPendingError as error:
            await emit(RunPaused(error.approvals))
        else:
            is_truncated = CUT_OFF in result["receipt"]["fallbacks"]
            await emit(RunFinished(Answer(result["answer"], is_truncated)))

    def _with_earlier(self, served: Served, history: Sequence[Message]) -> Served:
        """Add the part of a client's history that precedes the conversation's first question."""
        first = self.parts.memory.messages(self.parts.session_key.session_id, after=0, limit=1)
        end = len(history)
        if first and first[0].id != served.question_id:
            places = (at for at, m in enumerate(history) if m == Message("user", first[0].text))
            end = max(places, default=0)
        earlier = [Message(each.role, each.text) for each in history[:end]]
        return replace(served, earlier=earlier, first_id=first[0].id if first else None)
