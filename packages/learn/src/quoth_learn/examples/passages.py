"""Guesses which passage of an input each field quotes, where the examples' answers are quotations.

A linear classifier of words is fitted for each call, to the nearest examples alone. So it is always
current, takes no longer as they grow, and never sees an example that an evaluation hides.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any
from zlib import crc32

import numpy as np

from quoth_core._internal import require

_WORD = re.compile(r"\d+(?:[.,:/-]\d+)*|[^\W\d]+|\S")
_PIECE_END = re.compile(r"(?<=\n)|(?<=[.!?] )")
_GAP = "…\n"
_WORDS_LEARNED = 4000
_FEWEST_EXAMPLES = 10
_NO_FIELD = ""
_COST_OF_A_CHANGE = 0.3
_COST_OF_NO_FIELD = 0.3


def guess_passages(text: str, examples: Iterable[tuple[str, Any]]) -> dict[str, str]:
    """Return a passage of `text` by field, given the examples' texts and answers, nearest first.

    It is empty unless there are enough examples, and two thirds of them only quote their text.
    """
    known: list[Any] = []
    fields: list[str] = []
    misfits = 0
    for source, answer in examples:
        if marked := _field_of_each_word(source, answer):
            known.append(_features(source))
            fields += marked
        else:
            misfits += 1
        if len(known) >= _FEWEST_EXAMPLES and len(fields) >= _WORDS_LEARNED:
            break
        if misfits > _FEWEST_EXAMPLES + len(known):
            break
    words = list(_WORD.finditer(text))
    if len(known) < max(_FEWEST_EXAMPLES, 2 * misfits) or len(set(fields)) < 2 or not words:
        return {}
    names, scores = _scores(np.concatenate(known), fields, _features(text))
    passages: dict[str, tuple[float, str]] = {}
    for field, run in groupby(enumerate(_best_path(scores)), key=lambda pair: pair[1]):
        places = [place for place, _ in run]
        passage = " ".join(text[words[places[0]].start() : words[places[-1]].end()].split())
        found = (float((scores[places, field] + 1).sum()), passage)
        passages[names[field]] = max(found, passages.get(names[field], found))
    return {name: passage for name, (_, passage) in passages.items() if name != _NO_FIELD}


def excerpt_of(text: str, answer: Any) -> str:
    """Return the lines or sentences that `answer` quotes, each with the one before it.

    Of a value that occurs twice, one place is kept: the first that also has the field's name.
    An answer that is empty, or holds anything but quotations, keeps its whole text.
    """
    fields = _field_of_each_word(text, answer) or []
    if not any(fields):
        return text
    pieces = _PIECE_END.split(text)
    piece_of_word = [number for number, piece in enumerate(pieces) for _ in _WORD.findall(piece)]
    best: dict[str, tuple[bool, range]] = {}
    for field, run in groupby(zip(fields, piece_of_word, strict=True), key=itemgetter(0)):
        numbers = [number for _, number in run]
        place = range(max(numbers[0] - 1, 0), numbers[-1] + 1)
        is_named = any(field.replace("_", " ").casefold() in pieces[n].casefold() for n in place)
        if field != _NO_FIELD and (field not in best or is_named > best[field][0]):
            best[field] = is_named, place
    kept = {number for _, place in best.values() for number in place}
    runs = groupby(range(len(pieces)), key=kept.__contains__)
    return "".join("".join(pieces[n] for n in run) if keep else _GAP for keep, run in runs).strip()


def _field_of_each_word(text: str, answer: Any) -> list[str] | None:
    """Mark the words that each field quotes. Return None if a value is no quotation."""
    if not isinstance(answer, dict):
        return None
    values = {name: value for name, value in answer.items() if value not in (None, "", [])}
    if not all(isinstance(value, str) for value in values.values()):
        return None
    words = [word.casefold() for word in _WORD.findall(text)]
    fields = [_NO_FIELD] * len(words)
    # The longest go last, so that they keep a word which a shorter value also has.
    for name, value in sorted(values.items(), key=lambda pair: len(pair[1])):
        quoted = [word.casefold() for word in _WORD.findall(value)]
        starts = [at for at in range(len(words)) if words[at : at + len(quoted)] == quoted]
        if not starts:
            return None
        for at in starts:
            fields[at : at + len(quoted)] = [name] * len(quoted)
    return fields


@lru_cache(maxsize=512)
def _features(text: str) -> Any:
    """Return a row of hashed features for each word."""
    return np.array(
        [
            [crc32(f"{kind} {feature}".encode()) for kind, feature in enumerate(features)]
            for features in _describe_words(text)
        ]
    )


def _describe_words(text: str) -> Iterator[list[object]]:
    lines = [found for line in text.splitlines() if (found := _WORD.findall(line))]
    given = ["", "", *(word for line in lines for word in line), "", ""]
    words, shapes = [word.casefold() for word in given], list(map(_shape, given))
    at = 2
    for number, line in enumerate(lines):
        above = lines[number - 1][0].casefold() if number else ""
        for _ in line:
            word, before, after = words[at], words[at - 2 : at], words[at + 1 : at + 3]
            yield [
                *(word, word[:4], word[-3:], (shapes[at], min(len(word), 5))),
                *(*before, *after, before, (before[1], word), (word, after[0])),
                *(shapes[at - 1 : at + 1], shapes[at : at + 2], (before[1], shapes[at])),
                *(min(number, 8), line[0].casefold(), (above, shapes[at])),
            ]
            at += 1


def _shape(word: str) -> str:
    """Return a word's pattern of capitals, letters and digits, such as `Aa` or `0.0`."""
    kinds = (
        "0" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in word
    )
    return "".join(kind for kind, _ in groupby(kinds))


def _scores(known: Any, fields: list[str], asked: Any) -> tuple[list[str], Any]:
    """Return the fields' names, and how well each suits each asked word, from about -1 to 1."""
    features = np.concatenate([known, asked])
    columns = np.unique(features.ravel(), return_inverse=True)[1]
    starts = np.arange(0, features.size + 1, features.shape[1])
    table = require("scipy.sparse", "learn").csr_matrix((np.ones(features.size), columns, starts))
    classifier = require("sklearn.svm", "learn").LinearSVC(C=0.3, dual=False, tol=0.01)
    scores = classifier.fit(table[: len(known)], fields).decision_function(table[len(known) :])
    scores = scores if scores.ndim == 2 else np.stack([-scores, scores], axis=1)
    scores[:, classifier.classes_ == _NO_FIELD] -= _COST_OF_NO_FIELD
    return classifier.classes_.tolist(), scores


def _best_path(scores: Any) -> list[int]:
    """Give each word a field, by Viterbi's method, at a cost for each change of field."""
    changes = _COST_OF_A_CHANGE * (1 - np.eye(scores.shape[1]))
    totals, origins = scores[0], []
    for row in scores[1:]:
        reached = totals - changes
        origins.append(reached.argmax(axis=1))
        totals = reached.max(axis=1) + row
    path = [int(totals.argmax())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return path[::-1]
