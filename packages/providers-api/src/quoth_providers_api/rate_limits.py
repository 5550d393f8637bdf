"""Reads the rate limits that a response's headers state.

| Servers | Header | When it is full again |
|---|---|---|
| OpenAI, Azure, Groq, xAI | `x-ratelimit-remaining-tokens` | A duration, such as `6m0s` or `20ms` |
| Anthropic | `anthropic-ratelimit-input-tokens-remaining` | A time in RFC 3339 |
| Mistral, Cerebras | `x-ratelimit-remaining-tokens-minute` | Seconds, if at all |
"""

import math
import re
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from quoth_core._internal import Allowance, RequestListener

_HEADERS: tuple[tuple[Any, str], ...] = (
    ("requests", "x-ratelimit-{}-requests"),
    ("requests", "x-ratelimit-{}-requests-minute"),
    ("requests", "x-ratelimit-{}-req-minute"),
    ("requests", "anthropic-ratelimit-requests-{}"),
    ("tokens", "x-ratelimit-{}-tokens"),
    ("tokens", "x-ratelimit-{}-project-tokens"),
    ("tokens", "x-ratelimit-{}-tokens-minute"),
    ("tokens", "anthropic-ratelimit-tokens-{}"),
    ("input_tokens", "anthropic-ratelimit-input-tokens-{}"),
    ("output_tokens", "anthropic-ratelimit-output-tokens-{}"),
)
_PART = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|$)")
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600}


def listener_of(transport: object) -> RequestListener | None:
    """Return the throttle's listener, if this call goes through one on its way to `transport`."""
    listener = RequestListener.current()
    is_ours = listener and getattr(listener.provider, "_transport", None) is transport
    return listener if is_ours else None


def report_headers(listener: RequestListener, headers: Mapping[str, str] | None) -> None:
    """Tell the listener of the limits in a response's headers, if there are any."""
    if headers and (allowances := read_allowances(headers)):
        listener.responded(allowances)


def read_allowances(headers: Mapping[str, str]) -> list[Allowance]:
    """Return the limits in the headers. Of two on the same unit, that with less remaining."""
    stated = {name.lower(): value for name, value in headers.items() if "ratelimit" in name.lower()}
    found: dict[str, Allowance] = {}
    for unit, name in _HEADERS if stated else ():
        try:
            limit, remaining = (float(stated[name.format(x)]) for x in ("limit", "remaining"))
        except (KeyError, ValueError):
            continue
        is_usable = 0 < limit < math.inf and 0 <= remaining < math.inf  # Azure may send -1.
        if is_usable and (unit not in found or remaining < found[unit].remaining):
            reset = _seconds(stated.get(name.format("reset"), ""))
            found[unit] = Allowance(unit, limit, remaining, reset)
    if "input_tokens" in found:  # Anthropic's `tokens` then repeats the other two.
        found.pop("tokens", None)
    return list(found.values())


def _seconds(reset: str) -> float | None:
    if reset and not _PART.sub("", reset):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(reset))
        return seconds if seconds < math.inf else None
    try:
        seconds = datetime.fromisoformat(reset).timestamp() - time.time()
    except ValueError:
        return None
    return max(seconds, 0) + 1  # It is given in whole seconds.
