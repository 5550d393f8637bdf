"""An async iterator that a body reads from outside the program, such as a queue's consumer.

A replay cannot tell whether it will start from its beginning or go on where it was, and reading
it again would lose the messages of the second sort. So it is left alone until the body needs a new
item. The first item that it then gives shows which sort it is.
"""

import inspect
import warnings
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from ..codec.functions import is_of_a_library
from ..codec.snapshots import objects_behind
from ..storage.tables import Record, extras_of
from .bodies import Body
from .reruns import is_on_record, recorded_value


class OutsideIterator:
    """Knows which of an iterator's recorded items this attempt has not read from it."""

    def __init__(self, iterator: Any) -> None:
        self._iterator = iterator  # So that its `id` stays its own.
        self._skipped: deque[Record] = deque()
        self._has_started_over = False

    @classmethod
    def of(cls, body: Body, iterator: Any, record: Record) -> "OutsideIterator | None":
        """Return what stands for `iterator`, or None if it is to be read again like a generator."""
        known = body.attempt.outside_iterators
        if id(iterator) not in known and record.state == "done" and _is_outside(body, iterator):
            known[id(iterator)] = cls(iterator)
        return known.get(id(iterator))

    async def next(
        self, body: Body, record: Record, read: Callable[[], Awaitable[Any]], hint: Any
    ) -> Any:
        """Return the item of the step `record`. `read` takes one from the iterator."""
        if record.state == "done" and "digest" not in (extras := extras_of(record)):
            if "exhausted" in extras:
                raise StopAsyncIteration
            self._skipped.append(record)
            return recorded_value(record, hint)
        while self._skipped:
            item = await read()
            earlier = self._skipped.popleft()
            if is_on_record(earlier, item, hint):
                self._has_started_over = True
            elif self._has_started_over:
                raise body.mismatch(earlier, "has given another value this time")
            else:
                self._skipped.clear()
                warnings.warn(
                    f"The {type(self._iterator).__name__} of step {earlier.number} has not given "
                    "its first item again, so the run takes it to go on where it was. Read it in "
                    "an awaited helper, which is never repeated.",
                    RuntimeWarning,
                    stacklevel=1,
                )
                return item
        return await read()


def _is_outside(body: Body, iterator: Any) -> bool:
    """Return whether it is a library's object, or one that the run was given."""
    return not inspect.isasyncgen(iterator) and (
        is_of_a_library(type(iterator).__module__)
        or id(iterator) in objects_behind(body.entry.given)
    )
