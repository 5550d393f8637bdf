"""Defines the table by which a resent history is traced to its conversation. It holds no text."""

from quoth_session._internal import ConversationReference
from quoth_store._internal import Schema, Transaction


def create_tables(tx: Transaction) -> None:
    """Create the tables of format 1. `stored_as` is NULL unless a session has the conversation."""
    tx.define(
        f"""CREATE TABLE quoth_serve_histories (
            conversation TEXT PRIMARY KEY, last_question TEXT NOT NULL, questions TEXT NOT NULL,
            asked BIGINT NOT NULL, answer TEXT NOT NULL, updated_at DOUBLE PRECISION NOT NULL,
            stored_as BIGINT {ConversationReference.FOREIGN_KEY})""",
        """CREATE INDEX quoth_serve_histories_by_conversation
            ON quoth_serve_histories (stored_as, updated_at)""",
        """CREATE INDEX quoth_serve_histories_by_end
            ON quoth_serve_histories (last_question, answer, updated_at)""",
    )


SCHEMA = Schema("serve", [create_tables])
