"""An async iterator that a body reads from outside the program, such as a queue's consumer.

A replay cannot tell whether it will start from its beginning or go on where it was, and reading
it again would lose the messages of the second sort. So it is left alone until the body needs a new
item. The first item that it then gives shows which sort it is. That is a guess, and its
other state is not restored, so the replay warns.
"""

import inspect
import json
import warnings
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from ..codec.exceptions import summary
from ..codec.functions import is_of_a_library
from ..codec.snapshots import objects_behind
from ..storage.tables import Record, extras_of
from .bodies import Body
from .reruns import is_on_record, recorded_error, recorded_value


class OutsideIterator:
    """Knows which of an iterator's recorded items this attempt has not read from it."""

    def __init__(self, iterator: Any) -> None:
        self._iterator = iterator  # So that its `id` stays its own.
        self._skipped: deque[Record] = deque()
        self._has_started_over = False
        self._warned_of: set[str] = set()

    @classmethod
    def of(cls, body: Body, iterator: Any, record: Record) -> "OutsideIterator | None":
        """Return what stands for `iterator`, or None if it is to be read again like a generator."""
        known = body.attempt.outside_iterators
        if id(iterator) not in known and record.final and _is_outside(body, iterator):
            known[id(iterator)] = cls(iterator)
        return known.get(id(iterator))

    async def next(
        self, body: Body, record: Record, read: Callable[[], Awaitable[Any]], hint: Any
    ) -> Any:
        """Return the item of the step `record`. `read` takes one from the iterator."""
        if not record.final:
            return await self._new_item(body, read, hint)
        if record.state == "cancelled":
            await body.entry.order.until_cancelled()
            return await self._new_item(body, read, hint)
        extras = extras_of(record)
        if "digest" in extras:
            self._warn_once(
                record,
                "is read again, since its items cannot be stored. If it goes on where it was, as "
                "a queue does, new items take the place of old ones and are lost",
            )
            return await self._new_item(body, read, hint)
        self._warn_once(
            record,
            "is not read again, so its own state is not restored. The body gets the items on "
            "record. If the iterator later starts with the first of them, they are skipped",
        )
        if "exhausted" in extras:
            raise StopAsyncIteration
        self._skipped.append(record)
        if record.state == "failed":
            raise recorded_error(body, record)
        return recorded_value(record, hint)

    async def _new_item(self, body: Body, read: Callable[[], Awaitable[Any]], hint: Any) -> Any:
        """Read the next item, after those on record if the iterator gives them again."""
        while self._skipped:
            try:
                item = await read()
            except Exception as error:
                if not _has_failed_with(self._skipped[0], error):
                    raise
                self._skipped.popleft()
                continue
            while self._skipped and self._skipped[0].state == "failed":  # It has not this time.
                self._skipped.popleft()
            if not self._skipped:
                return item
            earlier = self._skipped.popleft()
            if is_on_record(earlier, item, hint):
                self._has_started_over = True
            elif self._has_started_over:
                raise body.mismatch(earlier, "has given another value this time")
            else:
                self._skipped.clear()
                return item
        return await read()

    def _warn_once(self, record: Record, what: str) -> None:
        if what not in self._warned_of:
            self._warned_of.add(what)
            warnings.warn(
                f"The {type(self._iterator).__name__} of step {record.number} {what}. "
                "Read it in an awaited helper, which is never repeated.",
                RuntimeWarning,
                stacklevel=1,
            )


def _has_failed_with(record: Record, error: Exception) -> bool:
    if record.state != "failed":
        return False
    stored: dict[str, Any] = json.loads(record.outcome or "")
    return summary(error).items() <= stored.items()


def _is_outside(body: Body, iterator: Any) -> bool:
    """Return whether it is another library's object, or one that the run was given."""
    module = type(iterator).__module__
    if inspect.isasyncgen(iterator) or module.startswith("quoth_"):
        return False
    return is_of_a_library(module) or id(iterator) in objects_behind(body.entry.given)
