"""What a server asks a session before a run, to decide what a request means."""

from typing import NamedTuple, Self

from quoth_core import ApprovalRequest
from quoth_core._internal import ASYNC

from .session import Session


class ChatState(NamedTuple):
    """Where a conversation stands. One that has not begun has no `last_question`."""

    last_question: str | None = None
    is_answered: bool = True
    waiting: tuple[ApprovalRequest, ...] = ()
    has_approver: bool = False
    """Whether someone else decides on the calls that wait. If not, the client does."""
    has_decisions: bool = False
    """Whether other calls have been decided on since the last question."""

    @classmethod
    def of(cls, session: Session) -> Self:
        """Return where a session's conversation stands. It blocks while a stored one is read."""
        conversation = session._conversation
        log = conversation.log = conversation.latest_log()
        asked = (each for each in reversed(log.entries) if each.type == "asked")
        return cls(
            last_question=next((each.message.text for each in asked if not each.is_retry), None),
            is_answered=log.answer is not None or not log.entries,
            waiting=tuple(log.approvals),
            has_approver=conversation.role.settings.approve is not None,
            has_decisions=bool(log.decisions),
        )


class SessionChecks:
    """Takes `check_input` away from a session, for a server that runs it before it asks."""

    def __init__(self, session: Session) -> None:
        self._conversation, settings = session._conversation, session._settings
        self._check_input, settings.check_input = settings.check_input, None
        self.checks_output = settings.check_output is not None

    async def problem_with(self, question: str) -> str | None:
        """Return what `check_input` finds wrong with a message of the user's."""
        return await self._conversation.problem_with(ASYNC, self._check_input, question)
