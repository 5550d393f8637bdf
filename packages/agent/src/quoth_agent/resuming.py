"""Lets a resumed workflow run go through an agent's turns again without adding to them.

A run finds a model call by its request. But a stored conversation has grown since the first
attempt, so its requests are no longer the same. So each turn begins with a step that records where
the conversation stood. The turn's model calls are found by that, and its messages have keys that
follow from it, so that the conversation gains only what it lacks.
"""

import os
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from quoth_core import JournalError, Request, ToolRequest
from quoth_core._internal import Driver, Step, as_matched, current_journal, request_identity
from quoth_core._records import digest
from quoth_memory._internal import ScopeRecords
from quoth_store._internal import Location, Transaction

from .parts import AgentParts
from .records import SessionKey, read_stack
from .stack import Frame, Stack

_MESSAGES_COMPARED = 100


class TurnKeys:
    """Gives the parts of a turn keys that are the same in each attempt that has the same `start`.

    A turn that is not on a run's record has no `start`, and gets new keys.
    """

    def __init__(self, start: dict[str, Any] | None = None) -> None:
        self.question: str = start["key"] if start else uuid.uuid4().hex
        self.stack = tuple(Frame(*frame) for frame in start["stack"]) if start else None
        self._context = start["context"] if start else None
        self._calls: dict[str, str] = {}
        self._keys_of_calls: set[str] = set()
        self._request: Request | None = None
        self._identity: str | None = None

    def answer(self, text: str) -> str:
        """Return the key of an answer."""
        return digest([self.question, text])

    def call(self, call_key: str, request: ToolRequest) -> str:
        """Return the key of the tool call that this attempt's session knows as `call_key`."""
        if self._context and call_key not in self._calls:
            key = digest([self.question, request["name"], request["arguments"]])
            while key in self._keys_of_calls:
                key = digest(key)
            self._keys_of_calls.add(key)
            self._calls[call_key] = key
        return self._calls.get(call_key, call_key)

    def identify(self, sent: Request, stack: Stack, unpacked: Request | None = None) -> None:
        """Have a run find the model call `sent` by what it is without history and memory."""
        if self._context:
            asked = unpacked and as_matched(unpacked).digest()
            self._request, self._identity = sent, digest([self._context, stack, asked])

    @contextmanager
    def identifying(self) -> Iterator[None]:
        """Let `identify` take effect."""
        token = request_identity.set(lambda sent: self._identity if sent is self._request else None)
        try:
            yield
        finally:
            with suppress(ValueError):  # The collector may close it in another context.
                request_identity.reset(token)


class TurnStarts:
    """Puts the start of each of an agent's turns on the record of the run around it."""

    def __init__(self, parts: AgentParts, location: Location) -> None:
        self._parts, self._is_stored = parts, location != ":memory:"
        # A path as it was given lets its folder move, and a server's name has no password.
        self._database = os.fspath(location) if parts.db.kind == "sqlite" else parts.db.name
        self._last_step_key: str | None = None

    async def keys_for(self, driver: Driver, message: str) -> TurnKeys:
        """Return the keys of the turn that answers `message`."""
        if current_journal.get() is None:
            return TurnKeys()
        if not self._is_stored:  # Each attempt has a new conversation, and so the same requests.
            self._warn_if_a_replay_would_forget()
            return TurnKeys()
        parts, prompts = self._parts, self._parts.prompts
        names = (sorted(prompts.tools), sorted(skill.name for skill in prompts.skills))
        settings = (parts.session_key, prompts.system, names, parts.provider.model)

        async def start() -> dict[str, Any]:
            stack, said = await parts.db.read(driver, _read_state, parts.session_key)
            # This leaves out the database, so that a run can rebuild a conversation in a new one.
            context = digest([settings, said, message])
            return {"key": uuid.uuid4().hex, "stack": list(map(list, stack)), "context": context}

        arguments = {"message": message, "agent": digest([self._database, settings])}
        step = Step("turn", "Agent.start_turn", arguments, dict[str, Any])
        return TurnKeys(await step.run(driver, start))

    def _warn_if_a_replay_would_forget(self) -> None:
        earlier, self._last_step_key = self._last_step_key, _current_step_key()
        if earlier and earlier != self._last_step_key:
            warnings.warn(
                "This agent's conversation spans several steps of a workflow, and is only in "
                "memory. A resumed run would go on without it. Give the agent a state_path.",
                RuntimeWarning,
                stacklevel=1,
            )


def _read_state(tx: Transaction, session_key: SessionKey) -> tuple[Stack, list[tuple[str, ...]]]:
    latest = ScopeRecords(tx, session_key.scope).latest_messages(_MESSAGES_COMPARED)
    return read_stack(tx, *session_key), [(m.session_id, m.role, m.text) for m in latest]


def _current_step_key() -> str | None:
    with suppress(JournalError):  # A thread may have outlived the step that started it.
        return journal.key() if (journal := current_journal.get()) else None
    return None
