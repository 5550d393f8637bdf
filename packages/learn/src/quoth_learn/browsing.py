"""What the review page reads besides `Examples` and `Reports`: which there are, and their kind."""

import json
from typing import Any

from quoth_store._internal import Database, Location

from .examples.rows import SetName, labels_in_use, list_sets, read_set
from .measuring.history import report_names
from .tables import SCHEMA


class LearnBrowser:
    """The sets of examples and the reports of a database. Its methods block, and change nothing."""

    def __init__(self, database: Location) -> None:
        self._db = Database(database, SCHEMA, readonly=True)

    def report_names(self, after: str | None, limit: int) -> list[str]:
        """Return a page of the names that have reports."""
        return self._db.read_sync(report_names, after, limit)

    def sets(self, after: tuple[str, str], limit: int, most: int) -> list[tuple[SetName, int]]:
        """Return the sets after a name and owner, each with its size, counted up to `most`."""
        return self._db.read_sync(list_sets, SetName(*after), limit, most)

    def has_set(self, name: str, owner: str | None) -> bool:
        """Return whether anything has been written to a set."""
        return self._db.read_sync(read_set, SetName(name, owner or "")) is not None

    def answer_schema(self, name: str, owner: str | None) -> dict[str, Any] | None:
        """Return the schema of the function that last used a set, if one has."""
        known = self._db.read_sync(read_set, SetName(name, owner or "")) or {}
        return json.loads(known.get("answer_schema") or "{}") or None

    def labels(self, name: str, owner: str | None) -> list[Any]:
        """Return the distinct answers of a set's latest examples, if they repeat as labels do."""
        return self._db.read_sync(labels_in_use, SetName(name, owner or ""))

    def close(self) -> None:
        """Close the database."""
        self._db.close()
