"""Makes each turn a step of the workflow around it, so that a resumed run takes none twice.

The conversation has its own database, which may or may not have outlived the earlier attempt. So a
question is stored under its step's key. If it is still there, the recorded result is returned.
If not, the turn runs again, and its recorded model calls and tools rebuild the conversation.
"""

import uuid
import warnings
from contextlib import suppress

from quoth_core import JournalError
from quoth_core._internal import Step, current_journal, emit
from quoth_session import RunFinished, TextDelta

from .records import has_question
from .turn import AgentResult, Turn


class TurnSteps:
    """Takes one agent's turns. `is_stored` says whether its conversation outlives the process."""

    def __init__(self, is_stored: bool) -> None:
        self._is_stored = is_stored
        self._last_outer_key: str | None = None

    async def take(self, turn: Turn) -> AgentResult:
        """Take `turn`, or replay it."""
        self._warn_if_a_replay_would_forget()
        parts, has_run = turn.parts, False

        def question_key(step_key: str) -> str:
            return uuid.uuid5(uuid.NAMESPACE_OID, ascii([step_key, *parts.session_key])).hex

        async def is_undone(step_key: str) -> bool:
            key = question_key(step_key)
            return not await parts.db.read(turn.driver, has_question, parts.session_key, key)

        async def run() -> AgentResult:
            nonlocal has_run
            has_run, step_key = True, _current_key()
            turn.question_key = step_key and question_key(step_key)
            return await turn.result()

        step = Step("turn", "Agent.ask", {"message": turn.message}, AgentResult, None, is_undone)
        result = await step.run(turn.driver, run)
        if turn.streaming:
            if result["answer"] and not has_run:
                await emit(TextDelta(result["answer"]))
            await emit(RunFinished(result))
        return result

    def _warn_if_a_replay_would_forget(self) -> None:
        earlier, self._last_outer_key = self._last_outer_key, _current_key()
        if not self._is_stored and earlier and self._last_outer_key not in (None, earlier):
            warnings.warn(
                "This agent's conversation spans several steps of a workflow, and is only in "
                "memory. A resumed run would go on without it. Give the agent a state_path.",
                RuntimeWarning,
                stacklevel=1,
            )


def _current_key() -> str | None:
    """Return the key of the step in progress, if there is one."""
    with suppress(JournalError):  # A thread may have outlived the step that started it.
        return journal.key() if (journal := current_journal.get()) else None
    return None
