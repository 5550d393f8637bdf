"""Lets another package tie rows of its own to a stored conversation."""

from quoth_store._internal import Transaction

from ..records import Key
from .tables import REFERENCES_CONVERSATION, find_number


class ConversationReference:
    """One owner's conversation, as another package's table refers to it."""

    FOREIGN_KEY = REFERENCES_CONVERSATION
    """The SQL that makes a column a `number`, so that its row is deleted with the conversation."""

    def __init__(self, owner: str, id: str) -> None:
        self._key = Key(owner, id)

    @property
    def lock(self) -> str:
        """The lock that keeps the conversation from being changed or deleted during a write."""
        return self._key.name

    def number(self, tx: Transaction) -> int | None:
        """Return the value for the column, or None if the conversation is not stored."""
        return find_number(tx, self._key)
