"""Checks and converts what callers hand in: names, times and text."""

import hashlib
import json
import re
from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any

from quoth_core import QuothError
from quoth_core._internal import InputError

from .types import Time

MAX_NAME = 400
_SURROGATE = re.compile("[\ud800-\udfff]")


def name(value: Any, what: str) -> str:
    """A scope, session, speaker or key."""
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME:
        raise InputError(f"A {what} is text of 1 to {MAX_NAME} characters, not {value!r:.60}.")
    return value


def session(value: Any) -> str | None:
    """A session's id that may be absent."""
    return None if value is None else name(value, "session id")


def number(value: Any, what: str) -> int:
    """A count or an id."""
    if type(value) is not int or not 0 <= value < 2**63:
        raise InputError(f"{what} is a whole number of 0 or more, not {value!r:.60}.")
    return value


def page(**numbers: int | None) -> list[int | None]:
    """Counts and ids that may be absent."""
    return [None if value is None else number(value, what) for what, value in numbers.items()]


def moment(value: Time) -> datetime:
    """A time with a zone."""
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value.strip().upper())
        elif type(value) is date:
            value = datetime(value.year, value.month, value.day)
        elif not isinstance(value, date | bool):
            value = datetime.fromtimestamp(value, UTC)
        if isinstance(value, datetime):
            aware = value if value.tzinfo else value.replace(tzinfo=UTC)
            return restored(*stored(aware))
    except (ValueError, TypeError, OverflowError, OSError):
        pass
    raise InputError(
        f"{value!r:.60} is not a time. Use ISO 8601, such as 2024-05-08T13:56:00Z, or Unix seconds."
    )


def stored(at: datetime) -> tuple[float, int]:
    """A time as Unix seconds and the offset of its zone."""
    return at.timestamp(), int((at.utcoffset() or timedelta()).total_seconds())


def restored(seconds: float, utc_offset: int) -> datetime:
    """The reverse of `stored`."""
    return datetime.fromtimestamp(seconds, timezone(timedelta(seconds=utc_offset)))


def encodable(text: str) -> str:
    """Text of the same length without lone surrogates, which no model accepts."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def digest(*parts: Any) -> str:
    """A short name for JSON data."""
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=12).hexdigest()


def explain(error: Exception) -> str:
    """The detail of a fallback, on one line."""
    words = str(error) if isinstance(error, QuothError) else f"{type(error).__name__}: {error}"
    return " ".join(words.split())[:300]
