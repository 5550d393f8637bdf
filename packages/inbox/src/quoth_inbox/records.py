"""Lets a scheduler of runs use the inbox's rows within a transaction of its own.

A run is suspended or ended in the same commit that checks or withdraws its requests, which the
methods of `Inbox` cannot do, since each is a transaction by itself.
"""

import time

from quoth_store._internal import Transaction

from .requests import IS_PENDING
from .tables import ACTIVITY_TOPIC


class InboxRecords:
    """The requests and channels of a database, as `tx` sees them."""

    TOPIC = ACTIVITY_TOPIC
    """The topic to watch for any change that may end a wait."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    def has_address(self, address: str) -> bool:
        """Return whether there is a request or a channel at `address`."""
        sql = """SELECT 1 FROM quoth_requests WHERE channel = ?
            UNION ALL SELECT 1 FROM quoth_channels WHERE id = ?"""
        return bool(self._tx.value(sql, address, address[:-2]))

    def is_ready(self, address: str) -> bool:
        """Return whether `address` is in this database, and a wait there is over."""
        sql = f"""WITH wait (address) AS (SELECT CAST(? AS TEXT))
            SELECT 1 FROM wait WHERE {self.ready_condition("wait.address")}"""
        return self.has_address(address) and bool(self._tx.value(sql, address, time.time()))

    @staticmethod
    def ready_condition(address: str, abandoned: str = "FALSE") -> str:
        """Return an SQL condition that holds when a wait at an address is over.

        A wait is over unless its request is pending or its channel is empty. This is SQL, so that
        one query can sift any number of waits. Its one placeholder is for `time.time()`.

        Args:
            address: The column that holds the address, with its table's name.
            abandoned: A condition, without placeholders, that also ends a wait on an empty channel.
        """
        return f"""NOT EXISTS (SELECT 1 FROM quoth_requests
                WHERE channel = {address} AND {IS_PENDING})
            AND (NOT EXISTS (SELECT 1 FROM quoth_channels
                    WHERE id = substr({address}, 1, length({address}) - 2))
                OR {abandoned}
                OR EXISTS (SELECT 1 FROM quoth_channel_messages
                    WHERE recipient = {address} AND taken_by IS NULL AND hidden_until <= ?))"""

    def withdraw_run(self, run_id: str, address: str | None = None) -> None:
        """Withdraw a run's pending requests, or the one at `address`, if there is an inbox."""
        if "quoth_requests" not in self._tx.tables():
            return
        closing = (
            f"UPDATE quoth_requests SET status = 'withdrawn', closed_at = ? WHERE {IS_PENDING}"
        )
        which = "run_id = ? AND channel = coalesce(?, channel)"
        closed = self._tx.tuples(
            f"{closing} AND {which} RETURNING channel", time.time(), run_id, address
        )
        self._tx.wake(ACTIVITY_TOPIC, *(channel for (channel,) in closed))
