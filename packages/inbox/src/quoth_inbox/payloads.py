"""Messages and replies as the JSON text that is stored."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_jsonable_python

from .errors import InboxError

LARGEST = 10_000_000
"""Bytes of JSON in one message or reply."""
# Python writes deeper JSON than it can always read, and one such request would break every list.
_DEEPEST = 100


def encode(value: Any) -> str:
    """The JSON of a message or a reply, or an error if it has none or is past the limits."""
    try:
        text = json.dumps(
            value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise InboxError(
            f"The value cannot be stored as JSON: {error}. Send JSON values or Pydantic models."
        ) from error
    if (size := len(text.encode(errors="surrogatepass"))) > LARGEST:
        raise InboxError(
            f"The value is {size:,} bytes of JSON, and the limit is {LARGEST:,}. "
            "Keep the content elsewhere and send its address."
        )
    if text.count("[") + text.count("{") > _DEEPEST and _is_too_deep(json.loads(text)):
        raise InboxError(f"The value is nested over {_DEEPEST} levels deep. Flatten it.")
    return text


def same(first: str, second: str) -> bool:
    """Whether two texts hold the same JSON. The order of an object's keys does not count."""
    return first == second or _sorted(first) == _sorted(second)


def _sorted(text: str) -> str:
    return json.dumps(json.loads(text), sort_keys=True)


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset | Iterator):  # Asked again, these give something else.
        raise TypeError(f"a {type(value).__name__} should be made a list first")
    # By alias, because that is what validating the same model expects.
    return to_jsonable_python(value, by_alias=True)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(_DEEPEST):
        level = [
            inner
            for outer in level
            if isinstance(outer, list | dict)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
    return any(isinstance(item, list | dict) for item in level)
