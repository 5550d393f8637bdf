"""All that differs between SQLite and Postgres."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Literal, TypeVar

import peewee

from quoth_core._internal import Driver

T = TypeVar("T")

Connection = Any
"""A DB-API connection in autocommit mode."""


class TryAgain(Exception):
    """An attempt met an obstacle that is likely to pass. The text says what it is."""


class Backend(ABC):
    """The connections of one process to one database."""

    kind: ClassVar[Literal["sqlite", "postgres"]]
    dialect: ClassVar[peewee.Database]
    """Only turns queries into SQL. It is never connected."""
    types: ClassVar[dict[str, str]]
    """The column types that have no common spelling."""
    share_lock: ClassVar[str]
    """Ends a SELECT whose rows must stay as they are until the commit."""
    list_tables: ClassVar[str]

    name: str
    """Safe to print."""

    @abstractmethod
    def connection(self) -> AbstractContextManager[Connection]:
        """Lend a connection. The driver's errors become `TryAgain` or `StoreError`."""

    @abstractmethod
    async def call(self, driver: Driver, attempt: Callable[[], T]) -> T:
        """Call a function that uses a connection, without making an event loop wait.

        If this is cancelled, the function has either ended or will never begin.
        """

    def native(self, sql: str) -> str:
        """SQL that was written with `?` placeholders, as the driver takes it."""
        return sql

    @abstractmethod
    def prepare(self) -> None:
        """Make a database of a known format ready for writing."""

    @abstractmethod
    def read(self, work: Callable[[Connection], T]) -> T:
        """Do `work` on one snapshot."""

    @abstractmethod
    def write(self, work: Callable[[Connection], T], lock: str, in_doubt: dict[str, T]) -> T:
        """Do `work` and commit, while no other write that names `lock` runs.

        The attempts at one write share `in_doubt`. It holds the result of one whose commit was
        sent and not confirmed, so that the next can find out, and not do the work twice.
        """

    @abstractmethod
    def insert(self, sql: str, values: Sequence[Any], again: bool) -> bool:
        """Commit one INSERT, and say whether it added a row. `again` marks a later attempt."""

    @abstractmethod
    def scrub(self, tables: Sequence[str]) -> None:
        """Rewrite storage, so that deleted rows are no longer in it."""

    @abstractmethod
    def announce(self, connection: Connection, topics: Sequence[str]) -> None:
        """Make listeners hear `topics` if this transaction commits."""

    @abstractmethod
    def listen(self, patience: Callable[[], float]) -> Iterator[Sequence[str] | None]:
        """Yield the topics heard, or none, at least every `patience()` seconds.

        None means that some may have been missed, as is so at the start.
        """

    @abstractmethod
    def owner(self) -> str:
        """A name for this back end that is alive until it closes or its process dies."""

    @abstractmethod
    def is_alive(self, connection: Connection, owner: str) -> bool:
        """Whether the back end that has this name is still open."""

    @abstractmethod
    def before_fork(self) -> None:
        """Let go of what must not be copied to a child."""

    @abstractmethod
    def after_fork(self, in_child: bool) -> None:
        """Go on in the parent. In the child, let go of the parent's name as an owner."""

    @abstractmethod
    def close(self) -> None:
        """Close every connection."""
