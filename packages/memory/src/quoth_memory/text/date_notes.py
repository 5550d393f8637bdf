"""Writes dates in words, and says which days the "yesterday" or "last week" of a text means."""

import re
from datetime import date

from .date_patterns import MONTHS, WEEKDAYS
from .dates import Days, find_dates
from .languages import ENGLISH

_MOST_NOTES = 3
# "Next Friday", "in two days" and "a few weeks ago" are left out, since people differ on them.
_PHRASE = re.compile(
    r"\b(?:(?:day before )?yesterday|(?:day after )?tomorrow"
    r"|(?P<last_or_next>last (?:night|weekend|(?P<weekday>[a-z]+day))"
    r"|(?:last|next) (?:week|month|year))"
    r"|(?P<count>(?!(?:few|couple|several|of) )\w+) (?:day|(?P<rounded>week|month|year))s? ago)\b",
    re.IGNORECASE,
)
# Each of these matches what stands before a phrase, and gives it another meaning.
_UNIT = r"\b(?:day|night|week|fortnight|month|year)s?"
_OTHER_PHRASE_OR_NAME = re.compile(  # "A week from tomorrow", "/news/yesterday"
    rf"(?:{_UNIT}\s+(?:from|before|after|ago)\s+|[-–/_=\"“`])$"
)
_DETERMINER = re.compile(  # "My last year there"
    r"(?:\b(?:the|this|one|every|each|second|very|my|your|his|her|its|our|their)|['’]s|s['’])\s+$"
)
_RANGE_OR_SUM = re.compile(  # "Two or three years ago", "a year and two months ago"
    rf"(?:\b(?:half|and|or|of|to|than|over|under)|{_UNIT},?|\d)\s+$"
)


def spell_day(day: date, *, weekday: bool = False) -> str:
    """Write a day as "8 May 2024", or as "Wednesday, 8 May 2024"."""
    words = f"{day.day} {MONTHS[day.month - 1]} {day.year}"
    return f"{WEEKDAYS[day.weekday()]}, {words}" if weekday else words


def explain_dates(text: str, said_on: date) -> list[str]:
    """Return up to three notes, such as "yesterday was 7 May 2024", on a text in English.

    A missing note does no harm and a wrong one does, so a phrase that is in doubt gets none.
    """
    phrases = find_dates(text, said_on, ENGLISH) if _PHRASE.search(text) else []
    if any(phrase.kind == "date" for phrase in phrases):
        return []  # The other phrases may count from that date.
    notes = []
    for start, end, _, days in phrases:
        words = _PHRASE.fullmatch(text, start, end)
        if words and not _is_doubtful(words, days, said_on):
            verb = "was" if days.last < said_on else "is"
            notes.append(f"{words[0]} {verb}{' about' if words['rounded'] else ''} {_spell(days)}")
    return list(dict.fromkeys(notes))[:_MOST_NOTES]


def _is_doubtful(words: re.Match[str], days: Days, said_on: date) -> bool:
    before = words.string[: words.start()].lower()
    is_title = words[0][0].isupper() and before.rstrip(" ")[-1:].isalpha()
    return bool(
        is_title
        or _OTHER_PHRASE_OR_NAME.search(before)
        or (words["last_or_next"] and _DETERMINER.search(before))
        or (words["count"] and _RANGE_OR_SUM.search(before))
        # On a Saturday, "last Friday" may be one day ago or eight.
        or (words["weekday"] and (said_on - days.first).days == 1)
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
