"""Formats what stands before a question: today's date and the recalled lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from itertools import groupby

from ..text.date_notes import explain_dates, spell_day
from ..types import Hit

HEADING = "Retrieved memory (oldest first):"
_FEW, _CLOSEST = 4, 2
_CLOSEST_HEADING = "Closest to the question:"
_MOVED = "(see below)"
_ONE_LINE_QUESTION = re.compile(r"(?:(?!: )[^\n：])*[?？؟]")
_STATUS = {None: "", "outdated": " (corrected later)", "latest": " (latest)"}


def render_today(day: date) -> str:
    """Format the line that says what day it is."""
    return f"Today is {spell_day(day, weekday=True)}.\n\n"


def render_hits(hits: Sequence[Hit]) -> str:
    """Format the block of recalled lines, from hits that are given best first.

    Among many lines a small model misses the one that matters, so the best stand apart, at the end.
    They stay in the order of time where that tells more: within one day, or after a correction.
    """
    if not hits:
        return ""
    days = {hit.at.date() for hit in hits}
    if len(hits) <= _FEW or len(days) < 2 or any(hit.status for hit in hits):
        return "\n".join([HEADING, *_by_day(hits), "\n"])
    closest, others = hits[:_CLOSEST], hits[_CLOSEST:]
    # A line leaves a mark in its day, so that it is clear what its speaker said before and after.
    shared = {(hit.at.date(), speaker_or_role(hit)) for hit in others}
    marks = [
        replace(hit, text=_MOVED)
        for hit in closest
        if (hit.at.date(), speaker_or_role(hit)) in shared
    ]
    lines = [HEADING, *_by_day([*others, *marks]), _CLOSEST_HEADING, *_by_day(closest)]
    return "\n".join([*lines, "\n"])


def question_label(message: str) -> str:
    """Return what sets a one-line question apart from the lines above it, or else "".

    With a colon or a second line, the question may only be quoted, as in "Translate: Who is it?"
    """
    return "Question: " if _ONE_LINE_QUESTION.fullmatch(message.strip()) else ""


def render_for_recordings(hits: Sequence[Hit]) -> str:
    """Format the block as recordings and journals know it. Stored ones depend on this format."""
    lines = _by_day(hits, lambda hit: f"[{hit.at.date()}]", _render_as_said)
    return "\n".join([HEADING, *lines, "\n"]) if hits else ""


def render_day_heading(hit: Hit) -> str:
    """Format the heading of a hit's day."""
    return f"On {spell_day(hit.at.date())}:"


def render_line(hit: Hit) -> str:
    """Format a hit. Notes on its dates follow its text, so titles and code stay as they are."""
    # A document's time is that of its import, not that of its writing.
    notes = [] if hit.role == "document" else explain_dates(hit.text, hit.at.date())
    line = _render_as_said(hit)
    return f"{line} ({'; '.join(notes)})" if notes else line


def speaker_or_role(hit: Hit) -> str:
    """Return the name that a hit's line begins with."""
    return hit.speaker or hit.role


def time_order(hit: Hit) -> tuple[float, int, int]:
    """Return the key that sorts hits oldest first."""
    return hit.at.timestamp(), hit.message_id, hit.start


def _by_day(
    hits: Sequence[Hit],
    heading: Callable[[Hit], str] = render_day_heading,
    line: Callable[[Hit], str] = render_line,
) -> Iterator[str]:
    for day, hits_of_day in groupby(sorted(hits, key=time_order), key=heading):
        yield day
        yield from map(line, hits_of_day)


def _render_as_said(hit: Hit) -> str:
    """Format a hit on one line, so that it cannot start a line of its own."""
    return " ".join(f"- {speaker_or_role(hit)}{_STATUS[hit.status]}: {hit.text}".split())
