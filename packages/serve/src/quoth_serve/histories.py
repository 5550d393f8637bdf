"""Finds the conversation that a client means when it sends only the history, and no id.

Each conversation has a row of hashes: of its latest questions, and of the answer that ended it.
A request takes over the row whose end is the end of its own history, so a conversation goes on
only from its latest turn. Any other history, such as an edited one, starts a new conversation.

A session's row is deleted with its conversation. An agent's conversation is in its memory, which
may be in another database, so its row expires instead.
"""

import hashlib
import json
import secrets
import time
from collections.abc import Sequence

from quoth_core import Message
from quoth_session._internal import ConversationReference
from quoth_store._internal import Transaction

_COMPARED = 16  # Questions. A bound, so that a late turn costs what an early one does.
_CANDIDATES = 100
_EXPIRY_SECONDS = 30 * 24 * 3600

# In place of an answer's hash. Nobody knows how much of such an answer the client holds.
_RUNNING, _STOPPED = "running", "stopped"


class History:
    """The hashes of what `owner` sent to the model called `name`."""

    def __init__(self, owner: str, name: str, messages: Sequence[Message]) -> None:
        self._salt = json.dumps([owner, name])
        questions = [message for message in messages if message.role == "user"]
        self._asked = len(questions)
        answered = [at for at, message in enumerate(messages) if message.role == "assistant"]
        self._unanswered = len(messages) - 1 - answered[-1] if answered else len(messages)
        self._answer = self._hash(messages[answered[-1]].text) if answered else ""
        self._questions = [self._hash(each.text) for each in questions[-2 * _COMPARED :]]

    def _hash(self, text: str) -> str:
        # Clients trim and rewrap what they keep, so white space does not count.
        data = "".join([self._salt, *text.split()]).encode(errors="replace")
        return hashlib.blake2b(data, digest_size=12).hexdigest()

    @property
    def lock(self) -> str:
        """The name under which writes that could take the same row take turns."""
        return f"serve:{self._hash('')}"

    def claim(self, tx: Transaction) -> str:
        """Return the id of the conversation that goes on or begins, and mark it as running."""
        tx.execute(
            "DELETE FROM quoth_serve_histories WHERE stored_as IS NULL AND updated_at < ?",
            time.time() - _EXPIRY_SECONDS,
        )
        conversation = self._find(tx) or secrets.token_hex(12)
        tx.execute(
            """INSERT INTO quoth_serve_histories
                (conversation, last_question, questions, asked, answer, updated_at)
                VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (conversation) DO UPDATE
                SET last_question = excluded.last_question, questions = excluded.questions,
                asked = excluded.asked, answer = excluded.answer, updated_at = excluded.updated_at
            """,
            conversation,
            self._questions[-1],
            "".join(self._questions[-_COMPARED:]),
            self._asked,
            _RUNNING,
            time.time(),
        )
        return conversation

    def finish(
        self,
        tx: Transaction,
        conversation: str,
        answer: str | None,
        stored: ConversationReference | None,
    ) -> None:
        """Record the answer that the client got, or with None that the turn was cut short.

        `stored` is the stored conversation, if a session took the turn.
        """
        number = stored.number(tx) if stored else None
        if stored and number is None:  # Nothing was stored, or it has just been deleted.
            tx.execute("DELETE FROM quoth_serve_histories WHERE conversation = ?", conversation)
            return
        tx.execute(
            """UPDATE quoth_serve_histories SET answer = ?, stored_as = ?
                WHERE conversation = ? AND last_question = ? AND asked = ?""",
            _STOPPED if answer is None else self._hash(answer),
            number,
            conversation,
            self._questions[-1],
            self._asked,
        )

    def _find(self, tx: Transaction) -> str | None:
        # Each attempt is how many of the client's questions are new, and how the row must end.
        attempts = [(self._unanswered, self._answer), (0, _STOPPED)]
        if self._answer:  # Sent again after a kill. Two first messages may just be alike.
            attempts.append((0, _RUNNING))
        for new in sorted({1, self._unanswered}):
            attempts += [(new, _STOPPED), (new, _RUNNING)]
        for new, answer in attempts:
            if not (known := self._questions[: max(len(self._questions) - new, 0)]):
                continue
            rows = tx.tuples(
                """SELECT conversation, questions, asked FROM quoth_serve_histories
                    WHERE last_question = ? AND answer = ? ORDER BY updated_at DESC LIMIT ?""",
                known[-1],
                answer,
                _CANDIDATES,
            )
            ending, asked = "".join(known[-_COMPARED:]), self._asked - new
            # Some clients send only their latest turns. That is believed if the answer agrees.
            matches: list[tuple[bool, str]] = [
                (count != asked, conversation)
                for conversation, questions, count in rows
                if questions.endswith(ending) and (count == asked or answer == self._answer)
            ]
            if matches:
                return min(matches, key=lambda match: match[0])[1]
        return None
