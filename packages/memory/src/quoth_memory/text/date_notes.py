"""Writes dates in words, and says which days the "yesterday" or "last week" of a text means."""

import re
from datetime import date

from .date_patterns import MONTHS, WEEKDAYS
from .dates import Days, find_dates
from .languages import ENGLISH

_MOST_NOTES = 3
# Phrases that have one meaning. "Next Friday", "in two days" and "a few weeks ago" have several.
_CLEAR = re.compile(
    r"\b(?:(?:day before )?yesterday|(?:day after )?tomorrow"
    r"|(?P<adjacent>last (?:night|weekend|(?P<weekday>[a-z]+day))"
    r"|(?:last|next) (?:week|month|year))"
    r"|(?P<count>(?!(?:few|couple|several|of) )\w+) (?:day|(?P<rounded>week|month|year))s? ago)\b",
    re.IGNORECASE,
)
# "My last year there" is not last year, and "two or three years ago" is not three years ago.
_DETERMINER = re.compile(r"(?:\b(?:the|this|my|your|his|her|its|our|their|very)|['’]s)\s+$")
_PART_OF_A_COUNT = re.compile(r"(?:\b(?:half|or|to|than|over|under)\s+|\d[-–/\s]+)$")


def spell_day(day: date, *, weekday: bool = False) -> str:
    """Write a day as "8 May 2024", or as "Wednesday, 8 May 2024"."""
    words = f"{day.day} {MONTHS[day.month - 1]} {day.year}"
    return f"{WEEKDAYS[day.weekday()]}, {words}" if weekday else words


def explain_dates(text: str, said_on: date) -> list[str]:
    """Return a note such as "yesterday was 7 May 2024" for each clear English phrase of time."""
    if not _CLEAR.search(text):
        return []
    notes = []
    for phrase in find_dates(text, said_on, ENGLISH):
        words, days = _CLEAR.fullmatch(text, phrase.start, phrase.end), phrase.days
        if words and not _is_doubtful(words, (said_on - days.first).days):
            verb = "was" if days.last < said_on else "is"
            notes.append(f"{words[0]} {verb}{' about' if words['rounded'] else ''} {_spell(days)}")
    return list(dict.fromkeys(notes))[:_MOST_NOTES]


def _is_doubtful(words: re.Match[str], days_ago: int) -> bool:
    before = words.string[: words.start()].lower()
    return bool(
        (words["adjacent"] and _DETERMINER.search(before))
        or (words["count"] and _PART_OF_A_COUNT.search(before))
        or (words["weekday"] and days_ago == 1)  # On a Saturday, "last Friday" may be either.
    )


def _spell(days: Days) -> str:
    """Write a year, a month, a day or some days, naming once what their two ends share."""
    first, last = days.first, days.last
    if days.length >= 365:
        return str(first.year)
    if days.length >= 28:
        return f"{MONTHS[first.month - 1]} {first.year}"
    if first == last:
        return spell_day(first)
    parts = 1 + (first.month != last.month) + (first.year != last.year)
    return f"{' '.join(spell_day(first).split()[:parts])} to {spell_day(last)}"
