"""Stores what is said through a wrapped provider, and finds it again in a request's history."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from quoth_core import Message, without_reasoning
from quoth_core._internal import Driver, Layout
from quoth_store._internal import Database, Transaction

from ..storage.reading import read_messages
from ..storage.scopes import scope_id_of, scope_lock
from ..storage.tables import digest
from ..storage.writing import add_message
from .receipts import ContextReceipt
from .stored_receipts import save_receipt

_OTHER_MESSAGES = 50  # How many that others added to the session may lie among its history.
_first_contents: WeakKeyDictionary[Database, dict[str, str]] = WeakKeyDictionary()


def is_from_user(message: Message) -> bool:
    """Return whether the user wrote a turn. Quoth also writes in their role, as for a retry."""
    layout = Layout.of(message)
    return message.role == "user" and not (layout and layout.user_spans == ())


def own_words(message: Message) -> str:
    """Return what a turn's author said, without a template's text or a model's reasoning."""
    if message.role == "assistant":
        return without_reasoning(message.text)
    layout = Layout.of(message)
    if layout is None or layout.user_spans is None:
        return message.text
    return "\n".join(message.text[start:end] for start, end in layout.user_spans)


def _digest_of_contents(tx: Transaction, scope: str) -> str:
    sql = "SELECT role, speaker, text FROM quoth_memory_messages WHERE scope_id = ? ORDER BY id"
    return digest(tx.tuples(sql, scope_id_of(tx, scope)))


@dataclass(frozen=True)
class Transcript:
    """The session of a wrapped provider. With `remember`, questions and answers are added to it."""

    db: Database
    scope: str
    session_id: str
    remember: bool

    def identity(self) -> list[str]:
        """Return what tells this session from any other, and is the same in the next process."""
        name = self.db.name
        if name == ":memory:":  # It has no name, so it is known by what it held at first.
            known = _first_contents.setdefault(self.db, {})
            if self.scope not in known:
                known[self.scope] = self.db.read_sync(_digest_of_contents, self.scope)
            name = known[self.scope]
        return [name, self.scope, self.session_id]

    async def add(
        self,
        driver: Driver,
        question: Message,
        steps: Sequence[Message],
        answer: Message,
        receipt: ContextReceipt,
    ) -> None:
        """Store a question, its answer and the answer's receipt in one transaction.

        If one of the `steps` is an earlier answer that was stored, the question is there already.
        """
        asked = own_words(question)
        stored_before = [[asked, own_words(step)] for step in steps if step.role == "assistant"]

        def write(tx: Transaction) -> None:
            if not (stored_before and self._last_exchange(tx, len(steps)) in stored_before):
                add_message(tx, self.scope, asked, self.session_id)
            answer_id = add_message(tx, self.scope, own_words(answer), self.session_id, "assistant")
            save_receipt(tx, answer_id, receipt)

        await self.db.write(driver, write, lock=scope_lock(self.scope))

    def _last_exchange(self, tx: Transaction, most_answers: int) -> list[str]:
        """Return the texts of the session's last question and of its last message."""
        recent = read_messages(tx, self.scope, self.session_id, limit=most_answers + 1)
        questions = [message for message in recent if message.role == "user"]
        return [message.text for message in (*questions[-1:], *recent[-1:])]

    async def ids_of(self, driver: Driver, history: Sequence[Message]) -> tuple[int, ...]:
        """Return the ids of those turns of `history` that the session has stored, in order."""
        if not history:
            return ()
        limit = len(history) + _OTHER_MESSAGES
        stored = await self.db.read(
            driver, read_messages, self.scope, self.session_id, None, None, limit
        )
        ids_by_text: dict[tuple[str, str], list[int]] = {}
        for message in stored:
            ids_by_text.setdefault((message.role, message.text), []).append(message.id)
        found: list[int] = []
        for turn in reversed(history):
            ids = ids_by_text.get((turn.role, own_words(turn)), [])
            while ids and found and ids[-1] >= found[-1]:
                ids.pop()
            found += ids[-1:]
        return tuple(reversed(found))
