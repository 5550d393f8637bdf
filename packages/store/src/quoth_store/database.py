"""A package's handle on a database, from sync and async code alike."""

import os
import random
import time
import uuid
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, Self, TypeVar

from quoth_core._internal import SYNC, Driver, run_sync

from . import pools
from .backend import Backend, Connection, TryAgain
from .claims import HELD, Claim, lost
from .errors import DatabaseFormatError, DatabaseNotFoundError, DatabaseUnavailableError, StoreError
from .faults import fault_point
from .locations import MEMORY, Location
from .migrations import STORE, Schema, migrate, version_of
from .transaction import Transaction, stored
from .wakeups import Watch

T = TypeVar("T")

TIMEOUT = 30.0
"""Seconds to wait for a lock, or for a server that has gone away."""


class Database:
    """An open database that has the tables of `schemas`. Any thread or loop may use it.

    Opening blocks. With `create=False` the database must exist. With `readonly=True` nothing is
    changed either, and a database that lacks the tables reads as an empty one.

    The `work` of a read or a write is a plain function of a `Transaction`. It may be called again
    if its transaction did not commit, so it has no other effects.
    """

    def __init__(
        self,
        location: Location,
        *schemas: Schema,
        create: bool = True,
        readonly: bool = False,
        timeout: float = TIMEOUT,
    ) -> None:
        self._timeout = timeout
        self._readonly = False
        self._lock = schemas[0].package if schemas else STORE.package
        self._tokens: set[str] = set()
        self._attach(os.fspath(location), create and not readonly)
        self.name = self._pool.backend.name
        self.kind = self._pool.backend.kind
        try:
            self._bring_up_to_date([STORE, *schemas], create, readonly)
        except BaseException:
            self.close()
            raise
        self._readonly = readonly

    @property
    def readonly(self) -> bool:
        """Whether writes are refused."""
        return self._readonly

    def _attach(self, location: str, create: bool) -> None:
        self._pool = pools.acquire(location, create)
        self._location = (
            location if self._pool.backend.kind != "sqlite" else self._pool.backend.name
        )
        self._detach = weakref.finalize(self, _release, self._pool, self._tokens)

    def _bring_up_to_date(self, schemas: list[Schema], create: bool, readonly: bool) -> None:
        versions = self.read_sync(lambda tx: [version_of(tx, s, self.name) for s in schemas])
        if not (versions[0] or create or readonly):
            raise DatabaseNotFoundError(f"{self.name} holds nothing of Quoth's. Check its name.")
        behind = [(s, v) for s, v in zip(schemas, versions, strict=True) if v < len(s.migrations)]
        if behind and readonly:
            for schema, version in behind:
                if version:
                    raise DatabaseFormatError(
                        f"The database {self.name} has the older format {version} of "
                        f"quoth-{schema.package}. Run your program on it once, which upgrades it."
                    )
            self._detach()
            self._attach(MEMORY, create=True)
        elif not readonly:
            run_sync(self._patiently(SYNC, lambda backend: backend.prepare()))
        if behind:
            self.write_sync(migrate, schemas, self.name, lock="migrate", point="store.migrate")

    def _current(self, writing: bool = False) -> pools.Pool:
        if not self._detach.alive:
            raise StoreError(f"The database {self.name} has been closed. Open it again.")
        if writing and self._readonly:
            raise StoreError(f"The database {self.name} was opened only for reading.")
        if self._pool.inherited and self._location != MEMORY:
            self._attach(self._location, create=False)
        return self._pool

    async def _patiently(
        self, driver: Driver, attempt: Callable[[Backend], T], writing: bool = False
    ) -> T:
        started, pause = time.monotonic(), 0.0005
        while True:
            backend = self._current(writing).backend
            try:
                return await backend.call(driver, lambda: attempt(backend))  # noqa: B023
            except TryAgain as obstacle:
                if time.monotonic() - started >= self._timeout:
                    raise DatabaseUnavailableError(
                        f"Gave up on the database {self.name} after {self._timeout:g} seconds: "
                        f"{obstacle}. Try again when that has passed."
                    ) from None
            # By chance, so that those who wait do not all come back together.
            await driver.call(time.sleep, _sleep, _chance.uniform(0, pause))
            pause = min(pause * 1.5, 0.05)

    async def read(self, driver: Driver, work: Callable[..., T], *args: Any) -> T:
        """`work(transaction, *args)` on one snapshot."""
        return await self._patiently(
            driver, lambda backend: backend.read(lambda c: work(Transaction(backend, c), *args))
        )

    async def write(
        self,
        driver: Driver,
        work: Callable[..., T],
        *args: Any,
        lock: str | None = None,
        claim: Claim | None = None,
        point: str = "store.write",
        undo: Callable[[Transaction, T], object] | None = None,
    ) -> T:
        """`work(transaction, *args)`, committed, or undone if it raises.

        Writes that name the same `lock` take turns; by default, all of a package's do. With a
        `claim`, nothing is written unless it is still held. The commit lies between the fault
        points `POINT.before` and `POINT.after`. If the caller is cancelled too late to stop the
        commit, `undo(transaction, result)` is written.
        """

        def fenced(backend: Backend, connection: Connection) -> T:
            tx = Transaction(backend, connection)
            if claim and not tx.value(HELD + backend.share_lock, *claim):
                raise lost(claim)
            return work(tx, *args)

        return await self._commit(driver, fenced, lock or self._lock, point, undo)

    async def _commit(
        self,
        driver: Driver,
        work: Callable[[Backend, Connection], T],
        lock: str,
        point: str,
        undo: Callable[[Transaction, T], object] | None = None,
    ) -> T:
        in_doubt: dict[str, T] = {}
        committed: list[T] = []

        def attempt(backend: Backend) -> T:
            def up_to_commit(connection: Connection) -> T:
                result = work(backend, connection)
                fault_point(f"{point}.before")
                return result

            committed.append(backend.write(up_to_commit, lock, in_doubt))
            return committed[0]

        try:
            result = await self._patiently(driver, attempt, writing=True)
        except BaseException as error:
            if committed and undo:
                await self.write(driver, undo, committed[0], lock=lock, point=f"{point}.undo")
            if in_doubt and isinstance(error, DatabaseUnavailableError):
                raise DatabaseUnavailableError(
                    f"{error} Look first: the last write may or may not have been stored."
                ) from None
            raise
        fault_point(f"{point}.after")
        return result

    def read_sync(self, work: Callable[..., T], *args: Any) -> T:
        """`read`, for code that is never async."""
        return run_sync(self.read(SYNC, work, *args))

    def write_sync(self, work: Callable[..., T], *args: Any, **options: Any) -> T:
        """`write`, for code that is never async."""
        return run_sync(self.write(SYNC, work, *args, **options))

    async def insert(
        self,
        driver: Driver,
        into: str,
        row: Sequence[Any],
        *,
        claim: Claim | None = None,
        point: str = "store.insert",
    ) -> None:
        """Commit one row in one statement, which is faster than `write` and takes no `lock`.

        `into` is SQL: `table (columns)`. The row holds a unique key, which after a broken
        connection tells whether it arrived.
        """
        sql = _insert_sql(type(self._pool.backend), into, len(row), fenced=claim is not None)
        values = stored([*row, *(claim or ())])
        tried = False

        def attempt(backend: Backend) -> bool:
            nonlocal tried
            again, tried = tried, True
            return backend.insert(backend.native(sql), values, again)

        fault_point(f"{point}.before")
        if not await self._patiently(driver, attempt, writing=True) and claim:
            raise lost(claim)
        fault_point(f"{point}.after")

    async def claim(self, driver: Driver, name: str, *, steal: bool = False) -> Claim:
        """Own `name` until it is released, this is closed, or the process dies.

        If it has a living owner, that is a `ClaimError`, unless it is stolen. Errors quote the
        name as it is, so a good one reads like `run 'paper-42'`.
        """
        claim, claims = Claim(name, uuid.uuid4().hex), self._current().claims
        self._tokens.add(claim.token)
        claims.tokens.add(claim.token)
        try:
            await self._commit(
                driver, lambda _, c: claims.take(c, claim, steal), f"claim {name}", "store.claim"
            )
        except BaseException:
            self._drop(claim)
            raise
        return claim

    async def release(self, driver: Driver, claim: Claim) -> None:
        """Give up a claim. One that was lost stays with its new owner."""
        self._drop(claim)
        await self.write(driver, _delete_claim, claim, lock=claim.token, point="store.release")

    def _drop(self, claim: Claim) -> None:
        self._tokens.discard(claim.token)
        self._pool.claims.tokens.discard(claim.token)

    async def claimed(self, driver: Driver) -> set[str]:
        """The names that have a living owner, in any process."""
        return await self._patiently(driver, lambda backend: backend.read(self._pool.claims.held))

    def watch(self, *topics: str, patience: float = 0.1) -> AbstractContextManager[Watch]:
        """Hear of `Transaction.wake`. Enter it first, then look, then wait, and look again."""
        return self._current().watcher.watch(topics, patience)

    async def scrub(self, driver: Driver, *tables: str) -> None:
        """Remove what was deleted from `tables` from the disk too. It rewrites them: it is slow."""
        scrubbing = self._patiently(SYNC, lambda backend: backend.scrub(tables), writing=True)
        await driver.blocking(run_sync, scrubbing)

    def close(self) -> None:
        """Let go of the database. Whoever waits on it gets an error."""
        if self._detach.alive:
            self._detach()
            self._pool.watcher.wake()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Database({self.name!r})"


# Not the module's generator, whose sequence a seeded program relies on.
_chance = random.SystemRandom()


async def _sleep(seconds: float) -> None:
    import asyncio

    await asyncio.sleep(seconds)


def _release(pool: pools.Pool, tokens: set[str]) -> None:
    pool.claims.tokens.difference_update(tokens)
    pool.release()


def _delete_claim(tx: Transaction, claim: Claim) -> None:
    tx.execute("DELETE FROM quoth_claims WHERE name = ? AND token = ?", *claim)


@lru_cache(maxsize=128)
def _insert_sql(backend: type[Backend], into: str, width: int, fenced: bool) -> str:
    marks, fence = ", ".join("?" * width), HELD + backend.share_lock
    source = f"SELECT {marks} WHERE EXISTS ({fence})" if fenced else f"VALUES ({marks})"
    return f"INSERT INTO {into} {source}"
