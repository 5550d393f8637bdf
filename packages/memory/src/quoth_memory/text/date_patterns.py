"""Builds the pattern that finds a language's phrases of time, from dateparser's vocabulary.

dateparser's own search takes "we" for Wednesday and "sat" for Saturday, and milliseconds for each
text. So phrases are found here by whole names only.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from .languages import ENGLISH, date_words

# The names in the module `calendar` follow the process's locale.
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_COUNT = re.compile(r"\(\\d[^)]*\)")
_OF_DAYS = re.compile(r"\d (?:day|week|month|year)\b")

SYNONYMS = {
    ENGLISH: {
        "last night": "yesterday",
        **dict.fromkeys(("tonight", "this morning", "this afternoon", "this evening"), "today"),
        **{f"past {unit}": f"last {unit}" for unit in ("week", "month", "year")},
        "the other day": "few days ago",
    },
    # In German and Spanish, the word for "tomorrow" also means "morning".
    "de": {
        **{f"{day} morgen": day for day in ("heute", "gestern", "vorgestern")},
        **{f"{word} morgen": "" for word in ("guten", "am", "jeden", "einen", "den", "nächsten")},
    },
    "es": {
        **dict.fromkeys(("esta mañana", "esta tarde", "esta noche"), "hoy"),
        **{f"{word} mañana": "" for word in ("la", "cada", "una", "media")},
        "anoche": "ayer",
        "antes de ayer": "hace 2 días",
        "pasado mañana": "dentro de 2 días",
    },
    "pt": {"antes de ontem": "há 2 dias", "depois de amanhã": "em 2 dias"},
}
"""Phrases that dateparser lacks or misreads, each with one that it understands, or "" for none."""

# Without one of these, an English text has no date, and dateparser need not be loaded.
ENGLISH_CUE = re.compile(
    r"day|night|morrow|week|month|year|\bago\b|\bthis (?:morn|after|even)|\d-\d\d-\d"
    r"|\b(?:jan|feb|mar(?:ch)?\b|apr|may\b|june?\b|jul|aug|sep|oct|nov|dec\b|decem)|\b(?:19|20)\d\d\b"
)


class DatePatterns(NamedTuple):
    """One language's `pattern`, and the meaning of the words that it matches, in lower case."""

    pattern: re.Pattern[str]
    months: dict[str, int]
    weekdays: dict[str, int]
    directions: dict[str, int]
    """-1 for a word such as "last", and 1 for one such as "next"."""


@cache
def date_patterns(language: str) -> DatePatterns:
    """Return the patterns of a language. They match text in lower case."""
    info = date_words(language)
    months, weekdays = (
        {name.lower(): n for n, key in enumerate(keys, first) for name in info[key.lower()]}
        for keys, first in ((MONTHS, 1), (WEEKDAYS, 0))
    )
    phrases = info.get("relative-type", {})
    directions = _directions(phrases)
    fixed = [p.lower() for meaning in phrases if _OF_DAYS.search(meaning) for p in phrases[meaning]]
    is_spaced = not info.get("no_word_spacing")
    count = r"\w{1,12}" if is_spaced else r"(?:\d{1,3}|[一二两三四五六七八九十]{1,3})"
    counted = [
        _COUNT.sub(lambda _: count, pattern.lower())
        for meaning, patterns in info.get("relative-type-regex", {}).items()
        for pattern in patterns
        if _OF_DAYS.search(meaning) and (") " in pattern or not is_spaced)
    ]
    fixed += SYNONYMS.get(language, ())
    if language == ENGLISH:
        counted.insert(0, r"couple of (?:day|week|month|year)s ago")
        weekdays["weekend"], directions["past"] = 5, -1
    month, direction = _any_of(months), _any_of(directions)
    day, gap = r"\d\d?(?!\d)(?:st|nd|rd|th|er|[.º日号])?", r" ?(?:of |de )?"
    kinds = (
        r"(?P<iso>\d{4}-\d\d-\d\d)(?:t[\d:]+z?)?",
        rf"(?:(?P<year_before>\d{{4}})年)?(?:(?P<day_before>{day}){gap})??(?P<month>{month})"
        rf"(?:\.? ?(?P<day_after>{day}))?(?:,?{gap}(?P<year_after>(?:19|20)\d\d))?",
        rf"(?:(?P<before>{direction}) ?)?(?P<weekday>{_any_of(whole_names(weekdays))})"
        rf"(?: (?P<after>{direction}))?",
        rf"(?P<relative>{'|'.join([_any_of(fixed), *counted])})",
        r"(?P<year>(?:19|20)\d\d)",
    )
    start, end = (r"(?<!\w)", r"(?!\w)") if is_spaced else (r"(?<!\d)", "")
    pattern = re.compile(f"{start}(?:{'|'.join(kinds)}){end}")
    return DatePatterns(pattern, months, weekdays, directions)


def whole_names(names: dict[str, int]) -> list[str]:
    """Return the names that are not the start of another with the same meaning."""
    return [
        name
        for name in names
        if (len(name) > 2 or name[-1] > "\u2fff")
        and not any(
            names[other] == names[name]
            and other.startswith(name)
            and len(other) > len(name) + (len(name) > 4)  # "Sundays" does not shorten to "Sunday".
            for other in names
        )
    ]


def _directions(phrases: dict[str, list[str]]) -> dict[str, int]:
    """Return the words by which "last month" and "next month" differ from each other."""
    last, this, coming = (
        {
            word
            for unit in ("week", "month", "year")
            for phrase in phrases.get(meaning.format(unit), ())
            for word in phrase.lower().split()
        }
        for meaning in ("1 {} ago", "0 {} ago", "in 1 {}")
    )
    return dict.fromkeys(last - this - coming, -1) | dict.fromkeys(coming - this - last, 1)


def _any_of(phrases: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(set(phrases), key=lambda p: (-len(p), p)))) or "(?!)"
