"""The words of each language that negate, add, correct and so on, and which language a text is in.

The lists are in `cues.toml`. Whatever a language lacks never matches, so a fact in a language that
is not there is marked as unchecked, and its kind is left to the model.
"""

import re
import tomllib
from collections.abc import Mapping
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, Literal, TypeAlias

Cue: TypeAlias = Literal[
    "negation",  # not, never
    "dislike",  # hates, which counts as "does not like"
    "avoiding",  # avoids: it says "does not eat", yet ends no fact, such as an allergy
    "liking",  # loves: it outlasts having or doing the thing
    "large_number",  # twenty, hundred: a number that is not in `numbers`
    "idiom",  # not only: it looks like a negation or an ending, and is none
    "ending",  # quit, used to
    "any_more",  # What makes an ending of a negation.
    "conjunction",  # but, because: it begins a clause
    "clause_end",  # The same, in a language where it comes last.
    "contrast",  # The "not" of "tea not coffee".
    "and",
    "or",
    "pronoun",  # A subject, which shows that some words are a clause and no item of a list.
    "copula",  # is
    "becomes",  # has changed to, which counts as the first copula
    "addition",  # also
    "change",  # now, actually
    "still",  # still, again
    "hedge",  # might, wants
    "time",  # yesterday
    "temporary",  # temporarily: what holds beside the usual value
    "for_a_while",  # this week: the same, unless it only dates a change
    "until",  # The same, and for a home or a job even after a change.
    "past",  # went
    "many",  # likes, speaks: what can have many values
    "others",  # sister, dog: someone else, of whom there can be several
    "single",  # favourite, address: what has one value
    "origin",  # The "from" of "moved from Porto to Graz".
    "moving",  # moved: said of a home, but also of a bank or an operating system
    "before_moving",  # The "has" of "has moved to Graz", which is no part of its subject.
    "moving_something",  # moved the meeting: what is moved is the subject
    "dwelling",  # location: the words of a topic that shows a move to be one of the home
    "before_name",
]

_SCRIPTS = {"ja": "[\u3040-\u30ff]", "ko": "[\uac00-\ud7af]", "zh": "[\u3400-\u9fff]"}
_WORD = re.compile(r"[^\W\d_]+")
_CLITIC = re.compile(r"'(?:s|m|re|ve|d|ll)\b")
_NEVER = re.compile(r"(?!)")


class Language:
    """One language's entry in `cues.toml`. Its `code` is None for any that is not there."""

    def __init__(self, code: str | None, lists: Mapping[str, Any]) -> None:
        self.code = code
        self.is_spaced = code not in _SCRIPTS
        self.checks_negation = "negation" in lists
        self.common = frozenset(lists.get("common", "").split())
        self.numbers = {word: n for n, word in enumerate(lists.get("numbers", "").split(), 1)}
        self._lists = lists
        self._patterns: dict[tuple[str, ...], re.Pattern[str]] = {}

    def pattern(self, *cues: Cue | Literal["common"]) -> re.Pattern[str]:
        """Return a pattern that finds any entry of these lists."""
        if cues not in self._patterns:
            self._patterns[cues] = self._compile(" ".join(self._lists.get(c, "") for c in cues))
        return self._patterns[cues]

    def has(self, text: str, *cues: Cue) -> bool:
        """Return whether a text holds an entry of one of these lists."""
        return bool(self.pattern(*cues).search(text))

    def without(self, text: str, *cues: Cue | Literal["common"]) -> str:
        """Return a text with a space in place of each entry of these lists."""
        return self.pattern(*cues).sub(" ", text)

    def with_plain_copula(self, text: str) -> str:
        """Return a text with "is" in place of such words as "has changed to"."""
        copula = "".join(self._lists.get("copula", "").split()[:1])
        return self.pattern("becomes").sub(lambda _: copula, text)

    @cached_property
    def attributes(self) -> dict[str, re.Pattern[str]]:
        """The patterns of what a person has only one of at a time, such as a home, by name."""
        return {name: self._compile(v) for name, v in self._lists.get("attributes", {}).items()}

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """The entries that are plain words, by which the language is recognised."""
        lists = {**self._lists, **self._lists.get("attributes", {}), "attributes": ""}
        entries = " ".join(lists.values()).split()
        optional = [e[:end] for e in entries if e.endswith("?") for end in (-1, -2)]  # "likes?"
        return frozenset(filter(str.isalpha, (*entries, *optional)))

    def _compile(self, entries: str) -> re.Pattern[str]:
        options = [
            re.sub(r"(?<!\\\w)(?<=\w)\*", r"\\w*", entry).replace("_", r"\s+")
            for entry in sorted(entries.split(), key=len, reverse=True)
        ]
        if not options:
            return _NEVER
        either = f"(?:{'|'.join(options)})"
        return re.compile(rf"(?<!\w){either}(?!\w)" if self.is_spaced else either, re.IGNORECASE)


UNKNOWN = Language(None, {})


@cache
def _languages() -> dict[str, Language]:
    lists = tomllib.loads(files(__package__).joinpath("cues.toml").read_text("utf-8"))
    return {code: Language(code, entry) for code, entry in lists.items()}


def language_of(text: str, likely: Language = UNKNOWN) -> Language:
    """Return the language that has the most of a text's words, if it has a good part of them.

    It is enough that the text begins with its pronoun. Names do not count against a language, and
    `likely` wins a tie.
    """
    languages = _languages()
    found = _WORD.findall(_CLITIC.sub("", text.replace("n't", " not")))
    plain = [word for word in found if word.islower()]
    if not text.isascii():
        for code, script in _SCRIPTS.items():
            if len(re.findall(script, text)) > len(plain) // 2:
                # Japanese too may be written with no kana.
                return likely if code == "zh" and likely.code == "ja" else languages[code]
    lowered = [word.lower() for word in found]

    def known_words(language: Language) -> list[str]:
        return [word for word in lowered if word in language.vocabulary]

    best = max((likely, *languages.values()), key=lambda language: len(known_words(language)))
    known = " ".join(known_words(best))
    # One short word proves little: "on" is also Finnish, and "a" Hungarian.
    is_telling = len(known) > 2 or best.has(known, "pronoun", "negation")
    has_subject = best.has("".join(lowered[:1]), "pronoun")
    return best if has_subject or (is_telling and 3 * len(known.split()) >= len(plain)) else UNKNOWN
