"""A stored session and an agent's conversation, each as a `Chat`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from starlette.concurrency import run_in_threadpool

from quoth_core import Decision, Message, TruncatedError, without_reasoning
from quoth_session import Conversations, RunEvent, Session, TextDelta
from quoth_session._internal import ChatState, HistoryRepeatedError, SessionChecks

from .failures import bad_request
from .turns import OnEvent, Outcome, follow

if TYPE_CHECKING:
    from quoth_agent._internal import ServedConversation

_SHOWN_TURNS = 100


class SessionChat:
    """A conversation that `conversations` stores, with the options of the session that was made."""

    def __init__(self, conversations: Conversations, id: str, owner: str, made: Session) -> None:
        self._conversations, self._id, self._owner = conversations, id, owner
        self._session = conversations.open(
            id, made, owner=owner, wait_for_approval=False, in_thread=True
        )
        self._checks = SessionChecks(self._session)
        self._has_begun = False

    async def state(self) -> ChatState:
        """Read where the conversation stands."""
        state = await run_in_threadpool(ChatState.of, self._session)
        self._has_begun = state.last_question is not None
        return state

    async def problem_with(self, question: str) -> str | None:
        """Return what the session's `check_input` finds wrong with a message."""
        return await self._checks.problem_with(question)

    async def ask(
        self, question: Message, history: Sequence[Message], on_event: OnEvent
    ) -> Outcome:
        """Take a turn. A new conversation begins with the client's history, if there is one."""
        if history and not self._has_begun:
            try:
                return await self._run([*history, question], on_event)
            except HistoryRepeatedError:
                pass  # Another process has just begun the conversation.
        return await self._run([question], on_event)

    async def go_on(
        self, decisions: Sequence[Decision], history: Sequence[Message], on_event: OnEvent
    ) -> Outcome:
        """Take the last turn to its end, or give the answer that it has."""
        return await self._run(decisions or None, on_event)

    async def _run(self, prompt: Any, on_event: OnEvent) -> Outcome:
        # Text that was streamed cannot be taken back, so a checked answer is sent whole.
        is_checked = self._checks.checks_output

        def pass_on(event: RunEvent) -> None:
            if not (is_checked and isinstance(event, TextDelta)):
                on_event(event)

        try:
            return await follow(self._session.astream(prompt), pass_on)
        except TruncatedError as error:
            if is_checked or not (text := without_reasoning(error.replies[-1].text)):
                raise
            return Outcome(text, is_truncated=True)

    async def messages(self) -> list[Message]:
        """Return the latest part of the conversation."""
        turns = await self._conversations.aturns(self._id, owner=self._owner, limit=_SHOWN_TURNS)
        return [message for turn in turns for message in turn.messages]


class AgentChat:
    """A conversation that an agent stores in its owner's memory."""

    def __init__(self, conversation: "ServedConversation") -> None:
        self._conversation = conversation

    async def state(self) -> ChatState:
        """Read where the conversation stands."""
        return await self._conversation.state()

    async def problem_with(self, question: str) -> str | None:
        """Return None, since only a session has a check."""
        return None

    async def ask(
        self, question: Message, history: Sequence[Message], on_event: OnEvent
    ) -> Outcome:
        """Take a turn. A history from elsewhere is shown to the model, and not stored."""
        if question.media:
            raise bad_request("An agent takes no attachments.")
        return await self._run(self._conversation.ask(question.text, history), on_event)

    async def go_on(
        self, decisions: Sequence[Decision], history: Sequence[Message], on_event: OnEvent
    ) -> Outcome:
        """Take the last turn to its end, or give the answer that it has."""
        return await self._run(self._conversation.go_on(history, decisions), on_event)

    async def _run(self, stream: Any, on_event: OnEvent) -> Outcome:
        outcome = await follow(stream, on_event)
        if outcome.waiting:
            return outcome
        return Outcome(outcome.value.text, is_truncated=outcome.value.is_truncated)

    async def messages(self) -> list[Message]:
        """Return the latest part of the conversation."""
        return await self._conversation.messages()
