"""Chooses the hits that are worth their tokens, and formats them for the model."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from itertools import groupby
from typing import Literal, TypeAlias

from quoth_core import Message

from ..text.tokens import TokenCounter
from ..text.words import terms
from ..types import Hit
from .receipts import Line

DropReason: TypeAlias = Literal["budget", "weak", "duplicate", "in history"]

_WEAK = 0.35  # Of the best hit's score.
_HEADING = "Retrieved memory (oldest first):"
_FEW, _CLOSEST = 4, 2
_CLOSEST_HEADING = "Retrieved memory, closest to the question:"
_OTHERS_HEADING = "More (oldest first):"
_MOVED = "(see above)"
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_NUMBER = re.compile(r"[-−+<>$€£¥]*\d+(?:[.,:/]\d+)*[%$€£¥]?")
_STATUS = {None: "", "outdated": " (corrected later)", "latest": " (latest)"}


def render_today(day: date) -> str:
    """Format the line that says what day it is."""
    return f"Today is {_WEEKDAYS[day.weekday()]}, {day}.\n\n"


def render_hits(hits: Sequence[Hit]) -> str:
    """Format the block that stands before the question, from hits that are given best first.

    Among many lines a small model misses the one that matters, so the best stand apart, at the top.
    They stay in the order of time where that tells more: within one day, or after a correction.
    """
    days = set(map(_day_heading, hits))
    if len(hits) <= _FEW or len(days) < 2 or any(hit.status for hit in hits):
        return render_in_time_order(hits)
    closest, others = hits[:_CLOSEST], hits[_CLOSEST:]
    # A line leaves a mark in its day, so that it is clear what its speaker said before and after.
    shared = {(_day_heading(hit), _speaker_or_role(hit)) for hit in others}
    marks = [
        replace(hit, text=_MOVED)
        for hit in closest
        if (_day_heading(hit), _speaker_or_role(hit)) in shared
    ]
    lines = [_CLOSEST_HEADING, *_by_day(closest), _OTHERS_HEADING, *_by_day([*others, *marks])]
    return "\n".join([*lines, "\n"])


def render_in_time_order(hits: Sequence[Hit]) -> str:
    """Format the block with all of its lines oldest first, as recordings and journals know it."""
    return "\n".join([_HEADING, *_by_day(hits), "\n"]) if hits else ""


def _by_day(hits: Sequence[Hit]) -> Iterator[str]:
    """Yield each day's heading and lines, oldest first. No hit can start a line of its own."""
    for day, lines in groupby(sorted(hits, key=_time_order), key=_day_heading):
        yield day
        yield from map(_render_line, lines)


def choose_hits(
    hits: Sequence[Hit], history: Sequence[Message], tokens: int, counter: TokenCounter
) -> tuple[list[Hit], tuple[Line, ...], tuple[Line, ...]]:
    """Return the hits to send in `tokens`, and the receipt's lines for sent and dropped hits."""
    reasons = _reasons_to_drop(hits, history)
    costs = [counter.text(f"{_render_line(hit)}\n") for hit in hits]
    left, days, sent = tokens - counter.text(f"{_HEADING}\n\n"), set(), []
    for number, hit in enumerate(hits):
        cost = costs[number] + (
            0 if _day_heading(hit) in days else counter.text(f"{_day_heading(hit)}\n")
        )
        if number not in reasons and cost <= left:
            left -= cost
            days.add(_day_heading(hit))
            sent.append(number)
    # A tokenizer may count the whole as more than its parts.
    while sent and counter.text(render_hits([hits[number] for number in sent])) > tokens:
        sent.pop()

    def line(number: int, reason: DropReason | None) -> Line:
        hit = hits[number]
        score, cost = round(hit.score, 4), costs[number]
        return Line(hit.message_id, hit.start, hit.session_id, score, cost, hit.text, reason)

    return (
        [hits[number] for number in sent],
        tuple(line(number, None) for number in sent),
        tuple(line(n, reasons.get(n, "budget")) for n in range(len(hits)) if n not in sent),
    )


def _reasons_to_drop(hits: Sequence[Hit], history: Sequence[Message]) -> dict[int, DropReason]:
    reasons: dict[int, DropReason] = {}
    seen: dict[bool, list[str]] = {True: [], False: []}  # By whether the assistant said it.
    for message in history:
        results = (result["content"] for result in message.tool_results)
        seen[message.role == "assistant"] += [message.text, *results]
    floor = _WEAK * max((_score_without_session(hit) for hit in hits), default=0)
    for number, hit in enumerate(hits):
        if any(hit.text in text for text in seen[hit.role == "assistant"]):
            reasons[number] = "in history"
        elif _score_without_session(hit) < floor:
            reasons[number] = "weak"
    # Only the older of two can go: in "A, B, A", the last A is what shows that B no longer holds.
    said = {n: _words_and_signs(hit.text) for n, hit in enumerate(hits) if n not in reasons}
    for number, words in said.items():
        hit = hits[number]
        if any(
            _time_order(hits[other]) > _time_order(hit)
            and _speaker_or_role(hits[other]) == _speaker_or_role(hit)
            and hits[other].at.date() == hit.at.date()  # On another day, it is another event.
            and _repeats(later, words)
            for other, later in said.items()
        ):
            reasons[number] = "duplicate"
    return reasons


def _score_without_session(hit: Hit) -> float:
    """Return a score less its session's part, which lifts all of a session's lines alike."""
    return hit.score - hit.parts.get("session", 0)


def _words_and_signs(text: str) -> list[str]:
    """Return a text's terms, with what makes a number another: its sign, separators and unit."""
    return terms(_NUMBER.sub(lambda number: f" {number[0].encode().hex()} ", text))


def _repeats(later: list[str], earlier: list[str]) -> bool:
    """Return whether the later text has all the earlier one's words, in order, and little else."""
    rest = iter(later)
    return 0 < len(later) <= 1.25 * len(earlier) and all(word in rest for word in earlier)


def _time_order(hit: Hit) -> tuple[float, int, int]:
    return hit.at.timestamp(), hit.message_id, hit.start


def _day_heading(hit: Hit) -> str:
    return f"[{hit.at.date()}]"


def _speaker_or_role(hit: Hit) -> str:
    return hit.speaker or hit.role


def _render_line(hit: Hit) -> str:
    return " ".join(f"- {_speaker_or_role(hit)}{_STATUS[hit.status]}: {hit.text}".split())
