"""Works out a statement's kind, and whether it repeats or ends an earlier one.

Showing a true line as outdated is worse than showing no mark, and a small model often errs in a
fact's kind and topic. So one fact replaces another only if neither the model nor the wording says
that there can be several, one of them says that there cannot, and both facts answer one question.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from ..text.words import key_terms, terms
from ..types import FactKind
from .checks import read_together
from .clauses import (
    Clause,
    Passage,
    content_terms,
    names_in,
    normalised,
    numbers_in,
    split_clauses,
    values_in,
    without_cues,
)
from .cues import Cue, Language

FILLERS = ("the", "user")
# What may follow an English noun without making a compound of it: "a dog named Rex", "tea daily".
_NO_NOUN = re.compile(r"(?:\w+(?:ed|ing|ly)|[A-Z\d]\w*|once|twice|often|most|\w+days?|too)\W*")
_WHAT_IS_HAD = re.compile(r"\bha(?:s|ve) (.{1,80}?) (?:of|to|for|with|about|from|on|in|at) ")
_SIGNS = re.compile(r"(?<![\da-zA-Z])[-−](?=[$€£¥]?\d)|[$€£¥%<>]")


class Frame(NamedTuple):
    """A sentence as a question and its answer, such as ("home", {"sister"}) and {"graz"}.

    `form` is the name of an attribute in `cues.toml`, or "is" for "the `subject` is the `value`",
    or "verb" for any other sentence, whose `subject` then ends in its verb.
    """

    form: str
    subject: frozenset[str]
    value: frozenset[str]
    value_type: Literal["number", "name", "word"]

    @property
    def is_attribute(self) -> bool:
        """Whether it states something that a person has one of."""
        return self.form not in ("is", "verb")


@dataclass(frozen=True)
class Meaning:
    """What linking knows of a statement.

    Attributes:
        terms: What the fact is about, without any negation.
        changes: Whether the source says that something has changed or ended.
        denied: The terms of each thing that the source denies, as in "cashews, not peanuts".
        wordings: Keys, of which one in common makes two statements the same fact.
        clause: The words of the source that state the fact.
        may_be_no_home: Whether it is a move whose topic is not the home, as in "moved to Linux".
        is_certain: Whether the user gave its kind and topic, which then need no support.
    """

    kind: FactKind
    frame: Frame
    topic: frozenset[str]
    terms: tuple[str, ...]
    changes: bool
    denied: tuple[frozenset[str], ...]
    wordings: tuple[object, ...]
    clause: str
    language: Language
    may_be_no_home: bool
    is_certain: bool = False

    @property
    def slot(self) -> list[str]:
        """A key that the statements which may end each other share, whatever their topics."""
        frame = self.frame
        if frame.is_attribute or (frame.form == "is" and frame.subject):
            return [frame.form, *sorted(frame.subject)]
        return sorted(self.terms if frame.value_type == "word" else frame.subject or self.terms)

    def ends(self, old: "Meaning") -> bool:
        """Return whether this statement cannot hold together with an earlier one."""
        if old.kind == "event":
            return False
        if self.is_certain and self.kind == "single" and self.topic and self.topic == old.topic:
            return True
        if self.kind == "retraction":
            return old.kind != "retraction" and self._denies(old)
        if old.kind == "retraction":
            return self.kind != "event" and old._denies(self)
        if any(self._rules_out(denied, old) for denied in self.denied):
            return True
        is_one_of_many = old.is_certain and old.kind == "multiple"
        return self.kind == "single" and not is_one_of_many and self._replaces(old)

    def _rules_out(self, denied: frozenset[str], old: "Meaning") -> bool:
        """Return whether what the source denies beside this fact is the old one, and no more."""
        own, theirs = self.frame, old.frame
        value = theirs.value.difference(self.terms)
        if not (value and value <= denied <= {*old.terms, *self.terms}):
            return False
        is_same_question = own.form == theirs.form and (
            own.subject == theirs.subject
            or (own.form == "is" and bool(own.subject) and own.subject <= theirs.subject)
        )
        return is_same_question or denied.issuperset(old.terms)

    def _denies(self, other: "Meaning") -> bool:
        own, theirs = self.frame, other.frame
        if own.is_attribute and own[:2] == theirs[:2]:
            return own.value <= theirs.value
        if not self.language.checks_negation:  # The word that negates is among its terms.
            return len(set(other.terms).intersection(self.terms)) >= max(len(other.terms) - 1, 2)
        if not self.terms or not set(self.terms) <= set(other.terms):
            return False
        if set(self.terms) != set(other.terms) and other._means_more_by(self.terms):
            return False
        # "No longer in Porto" ends "lives in Porto", but not "User's sister lives in Porto".
        is_about_user = theirs.form != "verb" and not theirs.subject
        is_about_user |= theirs.form == "verb" and len(theirs.subject) == 1
        is_about_user &= not other.language.has(other.clause, "liking")  # Nor "loves Porto".
        return self.terms[0] == other.terms[0] or (self.changes and is_about_user)

    def _means_more_by(self, denied: tuple[str, ...]) -> bool:
        """Return whether these terms, which it has, mean something else within this statement.

        "Does not drink" leaves "drinks green tea" true, and "dislikes apples" "likes apple pie".
        "Has no cats" leaves "has an allergy to cats" true.
        """
        if denied == self.terms[:1]:
            return self.language.has(self.clause, "many")
        if self.language.code != "en":
            return False
        had = _WHAT_IS_HAD.search(self.clause) if denied[0] == "has" and denied[1:] else None
        if had and denied[1] not in content_terms(had[1], self.language):
            return True
        return any(
            content_terms(first, self.language) == denied[-1:]
            and content_terms(second, self.language)
            and not _NO_NOUN.fullmatch(second)
            for first, second in pairwise(self.clause.split())
        )

    def _replaces(self, old: "Meaning") -> bool:
        own, theirs = self.frame, old.frame
        # "Lives in Porto with Ana" adds to "lives in Porto", and "lives in a flat" to either.
        if own.value <= theirs.value or theirs.value <= own.value:
            return False
        same_topic = self.topic == old.topic
        if (self.may_be_no_home or old.may_be_no_home) and not same_topic:
            return False
        if own.is_attribute or theirs.is_attribute:
            return (own.form, own.subject, own.value_type) == (*theirs[:2], theirs.value_type)
        if "number" in (own.value_type, theirs.value_type) and not self._has_units_of(old):
            return False
        if own[:2] == theirs[:2]:
            if own.form == "is" and not own.subject:  # "Is a nurse", and "is a teacher now".
                return same_topic and self.changes
            is_clear = self.changes or (own.form == "is" and len(own.subject) > 1)
            return own.value_type == theirs.value_type and (same_topic or is_clear)
        if own.form == theirs.form:
            return False
        # "User's car is a Skoda", and "User drives a Tesla" on the topic "car".
        subject, other = (own.subject, old) if own.form == "is" else (theirs.subject, self)
        is_named = subject == self.topic or (self.changes and subject <= set(other.terms))
        return same_topic and bool(subject) and is_named and own.value_type == theirs.value_type

    def _has_units_of(self, old: "Meaning") -> bool:
        """Return whether two numbers measure the same, unlike "has 2 cats" and "has 3 dogs"."""
        own, theirs = ({t for t in m.frame.value if not t[-1].isdigit()} for m in (self, old))
        return own <= theirs or theirs <= own


def wording_of(text: str) -> list[str]:
    """Return a text's terms and the signs of its numbers, which equal statements share."""
    return [*(term for term in terms(text) if term not in FILLERS), *_SIGNS.findall(text)]


def topic_terms(topic: str) -> list[str]:
    """Return the terms by which topics are compared."""
    return sorted(set(key_terms(topic)).difference(FILLERS))


@lru_cache(maxsize=8192)  # A thread is linked again whenever it grows.
def meaning_of(
    fact: str, quote: str, topic: str, given: FactKind | None, message: str, speaker: str | None
) -> Meaning:
    """Return a statement's meaning. `given` is the kind that the model named, if it did."""
    fact = normalised(fact)
    language, passage = read_together(fact, quote, message)
    source_language = passage.language
    main = next(iter(split_clauses(fact, language)), None)
    text = main.text if main else fact
    found = passage.clause_for(text, language, speaker)
    source = found.text if found else quote
    frame = _frame_of(text, language, speaker)
    # A small model garbles verbs, as in "User favs Kiss" for "My favourite band is Kiss".
    if frame.form == "verb" and not frame.subject <= set(terms(source)):
        said = _frame_of(source, source_language, speaker)
        names_its_question = said.is_attribute or (said.form == "is" and said.subject)
        if names_its_question and said.value <= frame.value:
            frame = said
    # A small model writes "User lives in Rome" for "My sister lives in Rome".
    if frame.is_attribute:
        frame = frame._replace(subject=frame.subject | _other_person(source, source_language))

    def is_said(*cues: Cue) -> bool:
        return language.has(text, *cues) or source_language.has(source, *cues)

    changes = is_said("change") or any(clause.ended for clause in passage.clauses)
    changes |= bool(main and main.ended)
    # As in "Actually, it is 9" and "Correction: it is 9".
    asides = [c.text for c in passage.clauses if not content_terms(c.text, source_language)]
    changes |= source_language.has(" ".join(asides), "change")
    has_end = is_said("until") or _is_followed_by_an_end(found, passage)
    is_temporary = is_said("temporary") or (has_end and frame.is_attribute)
    is_temporary |= (has_end or is_said("for_a_while")) and not (changes or is_said("past"))
    kind: FactKind
    if main and main.negated:
        # "I didn't go to the gym today" is about that day alone.
        is_once = not main.ended and not changes and (is_said("time") or language.has(text, "past"))
        kind = "event" if is_once else "retraction"
    elif not language.checks_negation and given == "retraction":
        kind = given
    elif (worded := _kind_by_wording(text, frame, language, is_said("time"))) == "event":
        kind = worded
    elif is_said("addition", "hedge"):
        kind = "event" if given == "event" else "multiple"
    elif is_temporary:
        kind = "event" if given == "event" and is_said("time") else "multiple"
    elif changes and (frame.is_attribute or worded == "single"):
        kind = "single"
    elif given in ("multiple", "event"):
        kind = "event" if given == "event" and is_said("time") else "multiple"
    else:
        kind = worded or ("single" if changes or given == "single" else "multiple")

    denied = [
        clause.text
        for clause in passage.clauses
        if clause.negated and clause is not found
        if clause.ended or not source_language.has(clause.text, "time", "past")
    ]
    if source_language.has(source, "change"):
        denied += _origins(source_language).findall(source)
    is_negative = kind == "retraction"
    wordings: list[object] = [
        (is_negative, *wording_of(without_cues(fact, language))),
        (is_negative, "quote", *wording_of(quote), *sorted(frame.subject & set(terms(source)))),
    ]
    if frame.is_attribute:
        wordings.append((is_negative, frame))
    # Other languages have a verb for moving house, so their source leaves no doubt.
    is_move = frame.form == "home" and source_language.code in ("en", None) and is_said("moving")
    return Meaning(
        kind,
        frame,
        frozenset(topic_terms(topic)),
        content_terms(text, language, speaker),
        changes,
        tuple(frozenset(content_terms(part, source_language)) for part in denied),
        tuple(wordings),
        source,
        source_language,
        is_move and not _shows_a_home(text, topic, language),
    )


def _shows_a_home(text: str, topic: str, language: Language) -> bool:
    """Return whether a fact's own words, or all those of its topic, show that it is of a home."""
    home = language.attributes.get("home")
    if home and home.search(language.without(text, "moving")):
        return True
    return bool(topic) and not terms(language.without(topic.replace("_", " "), "dwelling"))


def _is_followed_by_an_end(clause: Clause | None, passage: Passage) -> bool:
    """Return whether the next clause only says how long this one holds: ", until Friday"."""
    language = passage.language
    later = (c for c in passage.clauses if clause and c.start >= clause.end)
    following = next((c for c in later if content_terms(c.text, language)), None)
    if not (clause and following and (end := language.pattern("until").search(following.text))):
        return False
    text, lead = following.text, following.text[: end.start()]
    if language.has(lead, "copula") and len(content_terms(lead, language)) > 1:
        return False  # "The shops are open until ten."
    if text.endswith("!") and passage.starts_a_sentence(following) and not lead.strip(" ¡"):
        return False  # "Until next time!"
    return not language.has(text, "pronoun", "past")


def _kind_by_wording(
    text: str, frame: Frame, language: Language, has_time: bool
) -> FactKind | None:
    """Return the kind that a fact's own words show, if they show one."""
    if frame.form == "is" and frame.subject and language.has(text, "single"):
        return "single"
    if frame.is_attribute:
        return "multiple" if frame.subject and language.has(text, "others", "many") else "single"
    if language.has(text, "past") and not language.has(text, "change"):
        return "event"
    is_count = (frame.form, frame.value_type) == ("verb", "number")  # As in "has 2 cats".
    if language.has(text, "many", "others") and not is_count:
        return "event" if has_time and not language.has(text, "many") else "multiple"
    if frame.form == "is" and frame.subject and frame.value_type != "word":
        return "single"
    if has_time and not language.has(text, "change"):
        return "event"
    return ("multiple" if language.has(text, "many") else "single") if is_count else None


def _frame_of(text: str, language: Language, speaker: str | None) -> Frame:
    def found_in(part: str) -> frozenset[str]:
        return frozenset(content_terms(part, language, speaker))

    # "Moved" is a cue too, and must stay.
    plain = language.pattern("change").sub(
        lambda cue: cue[0] if _is_attribute(cue, language) else " ",
        language.without(without_cues(language.with_plain_copula(text), language), "negation"),
    )
    plain = language.without(plain, "before_moving")
    for name, pattern in language.attributes.items():
        if match := pattern.search(plain):
            rest = _origins(language).sub(" ", plain[match.start() :])
            subject = found_in(plain[: match.start()]) | _other_person(plain, language)
            if moved := language.pattern("moving_something").match(plain, match.start()):
                subject |= found_in(moved[0])
            value = frozenset(values_in(rest, language, speaker)) - subject
            return Frame(name, subject, value, _value_type(f"_ {rest}", value, language))
    if copula := language.pattern("copula").search(plain):
        rest = f"_ {plain[copula.end() :]}"  # Its first word may be a name.
        subject, value = found_in(plain[: copula.start()]), found_in(rest)
        return Frame("is", subject, value, _value_type(rest, value, language))
    found = content_terms(plain, language, speaker)
    length = 2 if _other_person(plain, language) or not language.is_spaced else 1
    value = frozenset(found[length:])
    return Frame("verb", frozenset(found[:length]), value, _value_type(plain, value, language))


def _origins(language: Language) -> re.Pattern[str]:
    """Return a pattern for the "from Porto" of "moved from Porto to Graz"."""
    return re.compile(rf"{language.pattern('origin').pattern}\s+\w+(?=\s+\w+\s+\w)", re.IGNORECASE)


def _is_attribute(cue: re.Match[str], language: Language) -> bool:
    """Return whether a word is part of what shows an attribute."""
    without = cue.string[: cue.start()] + " " + cue.string[cue.end() :]
    patterns = language.attributes.values()
    return any(p.search(cue.string) and not p.search(without) for p in patterns)


def _other_person(text: str, language: Language) -> frozenset[str]:
    """Return the terms of a relative or a pet with which a clause begins."""
    match = language.pattern("others").search(text)
    if match is None or content_terms(text[: match.start()], language):
        return frozenset()
    return frozenset(content_terms(match[0], language))


def _value_type(
    text: str, value: frozenset[str], language: Language
) -> Literal["number", "name", "word"]:
    if any(numbers_in(term) for term in value):
        return "number"
    return "name" if names_in(text, language) else "word"
