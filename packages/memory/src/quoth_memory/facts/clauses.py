"""Splits a sentence into clauses and terms, and finds the clause that a fact was drawn from.

A negation is taken to cover its own clause and no other. That is what tells "I don't like tea, but
I love coffee" from "I don't like tea or coffee".
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ..text.words import terms
from .cues import UNKNOWN, Language, language_of

_SENTENCE_END = re.compile(r"[.!?]+(?=\s|$)|[\n。！？؟।]")
_PUNCTUATION = r"[;!?()\n。！？；，؟،।]|[.,:](?!\d)|(?<=[ぁ-ん])、"
_DASH = r"|\s[-–—]\s|—"
_NUMBER = re.compile(r"(?:(?<![\da-z])[-−](?=[$€£¥]?\d)|\bminus )?[$€£¥]?\d+(?:[.,]\d+)*", re.I)
_CAPITALISED = re.compile(r"(?<=\s)[^\W\d_]\w*")


@dataclass(frozen=True)
class Clause:
    """A clause, which lies from `start` to `end` of its text.

    It is `negated` if it says that something does not hold, and `ended` if that held before.
    """

    text: str
    start: int
    end: int
    negated: bool
    ended: bool
    asks: bool = False


def normalised(text: str) -> str:
    """Return a text with one form of each letter, digit and apostrophe."""
    return unicodedata.normalize("NFKC", text).replace("’", "'")


def split_clauses(text: str, language: Language) -> list[Clause]:
    """Return a text's clauses. The items of a list stay in the clause that leads to them."""
    # Russian writes a dash for "is".
    breaks = _PUNCTUATION + ("" if language.has(" — ", "copula") else _DASH)
    cuts = {0, len(text), *(match.end() for match in re.finditer(breaks, text))}
    cuts |= {m.start() for m in language.pattern("conjunction", "and", "or").finditer(text)}
    cuts |= {m.end() for m in language.pattern("clause_end").finditer(text)}
    for match in language.pattern("contrast").finditer(text):
        before = "".join(text[: match.start()].split()[-1:])
        if content_terms(before, language) and not before.endswith("ly"):
            cuts.add(match.start())
    spans = [(a, b) for a, b in pairwise(sorted(cuts)) if re.search(r"\w", text[a:b])]
    clauses: list[Clause] = []
    list_end = None
    for number, (start, end) in reversed(list(enumerate(spans))):
        after_comma = list_end is not None and text[:start].endswith(",")
        if number and _is_list_item(text[start:end], language, after_comma):
            list_end = list_end or end
        else:
            clauses.append(_clause(text, start, list_end or end, language))
            list_end = None
    return clauses[::-1]


def _is_list_item(text: str, language: Language, after_comma: bool) -> bool:
    if language.has(text, "pronoun", "negation", "ending", "conjunction", "change", "copula"):
        return False
    if language.pattern("or").match(text):
        return True
    most = 2 if after_comma else 1 if language.pattern("and").match(text) else -1
    return len(content_terms(text, language)) <= most and not language.has(text, "many")


def _clause(text: str, start: int, end: int, language: Language) -> Clause:
    plain = language.without(text[start:end], "idiom")
    denies, dislikes, ends = (language.has(plain, cue) for cue in ("negation", "dislike", "ending"))
    # "I never quit" and "I don't hate tea" deny nothing that a fact could state.
    negated = denies != (dislikes or ends)
    ended = negated and (ends or language.has(plain, "any_more"))
    return Clause(text[start:end], start, end, negated, ended)


def without_cues(text: str, language: Language) -> str:
    """Return a text without the words that only say how it relates to what was said before."""
    return language.without(text, "addition", "still", "time", "any_more")


def content_terms(text: str, language: Language, speaker: str | None = None) -> tuple[str, ...]:
    """Return the terms that say what a text is about, in order, with its numbers as digits."""
    text = language.without(without_cues(text, language), "negation", "ending", "dislike", "change")
    if not language.is_spaced:
        text = language.without(text, "common")
    found: list[str] = []
    names = set(names_in(text, language))
    for number, piece in enumerate(re.split(f"({_NUMBER.pattern})", text, flags=re.IGNORECASE)):
        if number % 2:
            found.append(_plain_number(piece))
            continue
        for word in re.sub(r"'(?:s|m|re|ve|d|ll)\b|'", " ", piece).split():
            bare = word.strip('.,;:!?"()«»„“”¿¡')
            if bare.lower() in language.common and (len(bare) > 1 or bare not in names):
                continue
            if value := language.numbers.get(bare.lower()):
                found.append(str(value))
            elif bare.lower() == "have":  # No stemmer joins "has a car" and "does not have one".
                found.append("has")
            else:  # In a script without spaces, `terms` also gives each pair of characters.
                found += (t for t in terms(bare) if language.is_spaced or len(t) < 2 or t.isascii())
    own = {"user", *terms(speaker or "")}
    return tuple(term for term in dict.fromkeys(found) if term not in own)


def values_in(text: str, language: Language, speaker: str | None = None) -> tuple[str, ...]:
    """Return a text's content terms without verbs such as "likes" and "lives in"."""
    for pattern in (*language.attributes.values(), language.pattern("many")):
        text = pattern.sub(lambda match: match[0] if match[0][:1].isdigit() else " ", text)
    return content_terms(text, language, speaker)


def numbers_in(text: str) -> list[str]:
    """Return a text's numbers, each with its sign, and without separators of thousands."""
    return [_plain_number(number) for number in _NUMBER.findall(text)]


def _plain_number(number: str) -> str:
    digits = re.sub(r"[.,](?=\d{3}(?!\d))", "", re.sub(r"^\D+", "", number)).replace(",", ".")
    digits = re.sub(r"\d", lambda digit: str(int(digit[0])), digits)
    return ("-" if number[0] in "-−mM" else "") + re.sub(r"^0+(?=\d)|\.0+$", "", digits)


def names_in(text: str, language: Language) -> list[str]:
    """Return the words that have a capital, other than the first."""
    text = text.strip()
    return [
        match[0]
        for match in _CAPITALISED.finditer(text)
        if match[0] != match[0].lower()
        and match[0] != "I"
        and (len(match[0]) == 1 or match[0].lower() not in language.common)
        and (
            language.code != "de"
            or language.has("".join(text[: match.start()].split()[-1:]), "before_name")
        )
    ]


def count_shared(wanted: Sequence[str], offered: Sequence[str], *, exact: bool = False) -> int:
    """Count the `wanted` terms that are `offered`, unless `exact` also with another ending."""
    return sum(
        term in offered or (not exact and any(_differ_in_ending(term, other) for other in offered))
        for term in wanted
    )


def _differ_in_ending(first: str, second: str) -> bool:
    stem = max(3, min(len(first) - 2, len(second) - 2, 5))
    return first.isalpha() and len(first) >= stem and first[:stem] == second[:stem]


@dataclass(frozen=True)
class Passage:
    """The sentences of a message in which a quote stands. `quoted` are the clauses it touches."""

    text: str
    language: Language
    clauses: tuple[Clause, ...]
    quoted: tuple[Clause, ...]

    @classmethod
    def around(cls, quote: str, message: str, likely: Language = UNKNOWN) -> "Passage":
        """Return the passage of `message` that holds `quote`. `likely` is its likely language."""
        quote, message = normalised(quote), normalised(message)
        if (start := message.find(quote)) < 0:
            message, start = quote, 0
        end = start + len(quote)
        ends = [0, *(match.end() for match in _SENTENCE_END.finditer(message)), len(message)]
        first = max(at for at in ends if at <= start)
        text = message[first : min(at for at in ends if at >= end)]
        if (language := language_of(text, likely)) is UNKNOWN:
            language = language_of(message, likely)
        clauses = split_clauses(text, language)
        for number, clause in enumerate(clauses):
            is_sentence = not number or bool(_SENTENCE_END.search(clauses[number - 1].text))
            if is_sentence and clause.text.rstrip().endswith(("?", "؟")):
                clauses[number] = replace(clause, asks=True)
        quoted = [c for c in clauses if c.start < end - first and c.end > start - first]
        return cls(text, language, tuple(clauses), tuple(quoted))

    def starts_a_sentence(self, clause: Clause) -> bool:
        """Return whether a clause comes right after the end of a sentence."""
        return any(end.end() == clause.start for end in _SENTENCE_END.finditer(self.text))

    def clause_for(self, fact: str, language: Language, speaker: str | None) -> Clause | None:
        """Return the quoted clause that has the most of a fact's terms, or None if none has any."""
        wanted, values = content_terms(fact, language, speaker), values_in(fact, language, speaker)

        def fit(clause: Clause) -> tuple[int, ...]:
            offered = content_terms(clause.text, self.language)
            shared = (count_shared(part, offered) for part in (values, values[-1:], wanted))
            return *shared, -len(offered), clause.start

        best = max(self.quoted, key=fit, default=None)
        return best if best and any(fit(best)[:3]) else None
