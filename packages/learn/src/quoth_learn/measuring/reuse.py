"""Keeps the replies of an evaluation, so that an unchanged case is not paid for twice.

What is kept is the reply to one request from one model, and not a case's result. So the function's
own code always runs, and a change to its template, examples or settings is always noticed.
"""

import json
import time
from collections.abc import Awaitable, Callable
from typing import Any
from weakref import WeakKeyDictionary

from quoth_core import Provider, Reply, Request, Usage
from quoth_core._internal import Driver, given_as
from quoth_core._records import ReplyKeys, as_json
from quoth_core.testing import RecordedProvider, ScriptedProvider
from quoth_store._internal import Database, Transaction

_Kept = tuple[Reply, float]
_in_memory: WeakKeyDictionary[Any, dict[str, _Kept]] = WeakKeyDictionary()


class CaseCalls:
    """Answers the model calls of one case from what is kept, and counts them."""

    def __init__(self, database: Database | None, reuse: bool) -> None:
        self._db = database
        self._reuse = reuse
        self._keys = ReplyKeys()
        self.usage = Usage()
        self.calls = 0
        self.reused = 0
        self.seconds_saved = 0.0

    async def reply(
        self,
        driver: Driver,
        provider: Provider,
        request: Request,
        send: Callable[[], Awaitable[Reply]],
    ) -> Reply:
        """Return the kept reply to this request, or else `await send()` and keep that."""
        self.calls += 1
        shelf = _Shelf.of(provider, self._db)
        if shelf is None:
            reply = await send()
        else:
            key = self._keys.next_key(shelf.settings, request)
            if self._reuse and (kept := await shelf.get(driver, key)):
                reply = kept[0]
                self.reused += 1
                self.seconds_saved += kept[1]
            else:
                started = time.perf_counter()
                reply = await send()
                await shelf.put(driver, key, (reply, time.perf_counter() - started))
        self.usage += reply.usage
        return reply


class _NotReusable(Exception):
    """A provider's replies depend on more than its settings and the request, or cost nothing."""


class _Shelf:
    """Where one provider's replies are kept: in the database, or else for as long as it lives."""

    def __init__(self, provider: Provider, database: Database | None) -> None:
        self.settings = ReplyKeys.identity_of(provider, _require_reusable)
        # Without a model's name, nothing tells this provider from another of its class.
        self._db = database if provider.model else None
        self._memory = {} if self._db else _in_memory.setdefault(given_as(provider), {})

    @classmethod
    def of(cls, provider: Provider, database: Database | None) -> "_Shelf | None":
        try:
            return cls(provider, database)
        except (_NotReusable, TypeError):  # Or it is an object that cannot be a weak key.
            return None

    async def get(self, driver: Driver, key: str) -> _Kept | None:
        return await self._db.read(driver, _read, key) if self._db else self._memory.get(key)

    async def put(self, driver: Driver, key: str, kept: _Kept) -> None:
        if self._db:
            await self._db.write(driver, _write, key, kept, lock=key, point="learn.reply")
        else:
            self._memory[key] = kept


def _require_reusable(provider: Any) -> None:
    # Another package's wrapper, such as memory's, may add to the request whatever it likes.
    is_ours = type(provider).__module__.startswith("quoth_core")
    is_foreign_wrapper = hasattr(provider, "wrapped") and not is_ours
    if is_foreign_wrapper or isinstance(provider, ScriptedProvider | RecordedProvider):
        raise _NotReusable


def _read(tx: Transaction, key: str) -> _Kept | None:
    row = tx.row("SELECT reply, seconds FROM quoth_kept_replies WHERE key = ?", key)
    return (Reply.from_dict(json.loads(row["reply"])), row["seconds"]) if row else None


def _write(tx: Transaction, key: str, kept: _Kept) -> None:
    tx.execute("DELETE FROM quoth_kept_replies WHERE key = ?", key)
    tx.execute(
        "INSERT INTO quoth_kept_replies (key, created_at, seconds, reply) VALUES (?, ?, ?, ?)",
        key,
        time.time(),
        kept[1],
        as_json(kept[0].to_dict()),
    )
