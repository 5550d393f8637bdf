"""Lets another package use a scope's messages and receipts within a transaction of its own.

The agent commits a message and its own rows about that message together, which the methods of
`Memory` cannot do, since each is a transaction by itself.
"""

from collections.abc import Sequence
from typing import Literal

from quoth_store._internal import Transaction

from .context import stored_receipts
from .context.receipts import ContextReceipt
from .storage import reading, scopes, writing
from .types import StoredMessage


class ScopeRecords:
    """The messages and receipts of one scope, as `tx` sees them. Writing needs its `lock`."""

    def __init__(self, tx: Transaction, scope: str) -> None:
        self._tx = tx
        self._scope = scope

    @staticmethod
    def lock(scope: str) -> str:
        """Return the name of the lock that a transaction takes to write to a scope."""
        return scopes.scope_lock(scope)

    @staticmethod
    def foreign_key(target: Literal["messages", "sessions"]) -> str:
        """Return the SQL that ties another package's column to a row. `forget` deletes both."""
        return f"REFERENCES quoth_memory_{target} (id) ON DELETE CASCADE"

    def add_message(
        self,
        text: str,
        session_id: str,
        role: str = "user",
        *,
        key: str | None = None,
        speaker: str | None = None,
    ) -> int:
        """Store a message and return its id. Adding a `key` again returns the first id."""
        return writing.add_message(self._tx, self._scope, text, session_id, role, key, speaker)

    def has_message(self, message_id: int) -> bool:
        """Return whether a message is still there."""
        return reading.has_message(self._tx, self._scope, message_id)

    def id_of(self, key: str) -> int | None:
        """Return the id of the message that was added with `key`, if that is still there."""
        return writing.id_of_key(self._tx, self._scope, key)

    def is_followed(self, message_id: int) -> bool:
        """Return whether the user or the assistant has said more in this message's session."""
        sql = """SELECT 1 FROM quoth_memory_messages WHERE id > ? AND role <> 'tool'
            AND session_id = (SELECT session_id FROM quoth_memory_messages WHERE id = ?) LIMIT 1"""
        return bool(self._tx.value(sql, message_id, message_id))

    def latest_messages(self, limit: int) -> list[StoredMessage]:
        """Return the scope's last messages, oldest first."""
        return reading.read_messages(self._tx, self._scope, limit=limit)

    def count_messages(self, up_to: int) -> int:
        """Count the messages whose id is at most `up_to`."""
        return reading.count_messages(self._tx, self._scope, up_to)

    def messages_by_id(self, ids: Sequence[int]) -> dict[int, StoredMessage]:
        """Return those of these messages that are still there."""
        return reading.read_messages_by_id(self._tx, self._scope, ids)

    def history(self, session_id: str, before: int | None = None) -> list[StoredMessage]:
        """Return the conversation to offer to a session's next prompt."""
        return stored_receipts.read_history(self._tx, self._scope, session_id, before)

    def session_row_id(self, session_id: str) -> int | None:
        """Return the value for a column that has `foreign_key("sessions")`."""
        return scopes.session_row_id(self._tx, self._scope, session_id)

    def save_receipt(self, message_id: int, receipt: ContextReceipt) -> None:
        """Store a receipt with a message, if that is still there."""
        stored_receipts.save_receipt(self._tx, message_id, receipt)

    def receipt(self, message_id: int) -> ContextReceipt | None:
        """Return the receipt that is stored with a message."""
        return stored_receipts.read_receipts(self._tx, self._scope, [message_id]).get(message_id)

    def last_receipt(self, session_id: str) -> ContextReceipt | None:
        """Return the receipt of the session's newest message that has one."""
        return stored_receipts.read_last_receipt(self._tx, self._scope, session_id)
