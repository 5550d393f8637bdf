"""Decides what the examples say about one call: its answer, or else what the model is shown."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from quoth_core import ArgumentError, InputError
from quoth_core._internal import PromptRunner, Task
from quoth_core._records import as_text, folded

from ..measuring.evaluation import current_case
from . import rows
from .embedding import embed, text_of
from .library import Library
from .rows import Example, SetName
from .turns import Shown, Turns

if TYPE_CHECKING:
    from .classifier import Classifier, Ranking
    from .index import Index

MANY_LABELS = 10
_SPARE_CANDIDATES = 10
_EXAMPLES_OF_PASSAGES = 200
_SAME_INPUT = 0.9
_USUAL_PRECISION = 0.95
_ERRORS_IF_AGREED = 2

TOO_FEW = "There are too few examples yet."
UNSURE = "The examples do not settle it."
UNFAMILIAR = "The input is unlike all examples."


class Choice(TypedDict, total=False):
    """All that a call takes from the examples, as JSON data, so that a journal can replay it."""

    answer: Any
    """Present if the examples alone answer."""
    examples: list[list[Any]]
    """The arguments and the answer of each example to show, in the order of the turns."""
    labels: list[Any]
    """The only labels to offer, likeliest first."""
    guess: Any
    """The likeliest label."""
    passages: dict[str, str]
    """For fields that quote the input, the likeliest passages."""
    doubt: str
    """Why the model's answer will be in doubt, whatever it is."""


class _Candidate(NamedTuple):
    example: Example
    shown: Shown
    similarity: float

    @property
    def label(self) -> str | None:
        return rows.label_of(self.example.expected)


class Chooser:
    """One call of a prompt function, and the examples that it was given."""

    def __init__(
        self,
        library: Library,
        which: SetName,
        runner: PromptRunner,
        task: Task,
        limit: int,
        tokens: int,
    ) -> None:
        self.library, self.which, self.options, self.task = library, which, runner.options, task
        self._limit, self._tokens = limit, tokens
        self.turns = Turns(runner, task)
        self.name = self.turns.inputs.name
        self._labels = self.turns.answer_type.labels_by_spelling
        if self.options.precision is not None and not self._labels:
            raise ArgumentError(
                f"With precision=, {self.name}() must return a Literal, an Enum or a bool, whose "
                "labels differ in more than letter case."
            )
        self.arguments = self.turns.arguments(task.arguments)
        """The call's arguments as an example would hold them."""

    def choose(self) -> Choice:
        """Look at the examples as they are now. This blocks."""
        answer_type = self.turns.answer_type
        known = self.library.collect(self.which, self.options.review, answer_type.annotation)
        if known is None:
            return {"doubt": TOO_FEW}
        self.library.record_schema(self.which, known, answer_type.schema)
        index = self.library.index(self.which, known)
        [vector] = embed(index.embedder, [self.arguments])
        found = _Nearest(self, index.nearest(vector, 3 * self._limit + _SPARE_CANDIDATES))
        hidden = found.hide_own_answer() if current_case.get() else []
        choice = self._weigh(index, vector, found, hidden)
        has_fields = choice.get("examples") and "properties" in answer_type.schema
        if has_fields and (passages := self._passages(index, vector, hidden)):
            choice["passages"] = passages
        return choice

    def _weigh(self, index: "Index", vector: Any, found: "_Nearest", hidden: list[int]) -> Choice:
        """Choose the examples to show, and judge how far they settle the answer."""
        options, is_evaluated = self.options, current_case.get() is not None
        has_many_labels = len(self._labels) > MANY_LABELS
        is_judged = options.precision is not None or options.review is not None
        if not is_judged and not has_many_labels:
            return {"examples": self._within_budget(found.all())}
        classifier = index.classifier(bool(self._labels), wait=is_evaluated)
        nearest = found.first()
        if is_judged and (same := found.same_input()):
            return {"answer": self.turns.as_data(same.shown.answer)}
        if nearest is None or not classifier.has_enough:
            return {"examples": self._within_budget(found.all()), "doubt": TOO_FEW}
        if nearest.similarity < classifier.familiar_from:
            return {"examples": self._within_budget(found.all()), "doubt": UNFAMILIAR}
        ranking = classifier.rank(vector, hidden)
        if ranking is None or ranking.labels[0] not in self._labels:
            choice: Choice = {"examples": self._within_budget(found.all())}
            return {**choice, "doubt": TOO_FEW} if self._labels else choice
        guess = self._labels[ranking.labels[0]]
        # The nearest example is always current, so a correction counts before any training has.
        lead = ranking.gaps[1] if nearest.label == ranking.labels[0] else -1
        if options.precision is not None and lead >= classifier.threshold(options.precision):
            return {"answer": guess}
        if has_many_labels:
            choice = self._shortlist(classifier, ranking, found.all())
        else:
            choice = {"examples": self._within_budget(found.all())}
        # A model may only copy the examples, so its agreement makes up for little.
        error = _ERRORS_IF_AGREED * (1 - (options.precision or _USUAL_PRECISION))
        if lead < classifier.threshold(1 - error):
            choice["doubt"] = UNSURE
        return {**choice, "guess": guess}

    def _passages(self, index: "Index", vector: Any, hidden: list[int]) -> dict[str, str]:
        from .passages import guess_passages

        ids = [n for n in index.nearest(vector, _EXAMPLES_OF_PASSAGES) if n not in hidden]
        examples = self.library.db.read_sync(rows.by_id, self.which, ids)
        pairs = ((text_of(example.arguments), example.expected) for example in examples)
        guessed = guess_passages(text_of(self.arguments), pairs)
        fields = self.turns.answer_type.schema["properties"]
        return {name: guessed[name] for name in fields if name in guessed}

    def _shortlist(
        self, classifier: "Classifier", ranking: "Ranking", candidates: list[_Candidate]
    ) -> Choice:
        """Offer the likely labels, the nearest example's, and those of which nothing is known."""
        likely = classifier.likely(ranking)
        unknown = [label for label in self._labels if label not in classifier.labels]
        wanted = dict.fromkeys([*likely, str(candidates[0].label), *unknown])
        offered = [label for label in wanted if label in self._labels]
        fitting = [candidate for candidate in candidates if candidate.label in offered]
        # The nearest example of each label first, so that the budget shows what each one means.
        seen: Counter[str | None] = Counter()
        repeats = []
        for candidate in fitting:
            repeats.append(min(seen[candidate.label], 1))
            seen[candidate.label] += 1
        chosen = self._affordable(
            [c for _, c in sorted(zip(repeats, fitting, strict=True), key=lambda p: p[0])]
        )
        chosen.sort(key=lambda c: (-offered.index(str(c.label)), c.similarity))
        labels = [self._labels[label] for label in offered]
        return {"examples": _as_data(chosen), "labels": labels}

    def _affordable(self, candidates: Iterable[_Candidate]) -> list[_Candidate]:
        chosen: list[_Candidate] = []
        left = self._tokens
        for candidate in candidates:
            if len(chosen) == self._limit:
                break
            if (cost := self.turns.tokens(candidate.shown)) <= left:
                chosen.append(candidate)
                left -= cost
        return chosen

    def _within_budget(self, candidates: list[_Candidate]) -> list[list[Any]]:
        """Take the nearest that fit. They go last, since models follow the last turns most."""
        nearest = candidates[: self._limit]
        chosen = self._affordable(nearest)
        if len(chosen) < len(nearest):
            chosen = self._affordable(map(self._shortened, candidates))
        return _as_data(chosen[::-1])

    def _shortened(self, candidate: _Candidate) -> _Candidate:
        """Cut an example's longest text down to what its answer quotes, if it only quotes that."""
        from .passages import excerpt_of

        example, shown, _ = candidate
        texts = {
            n: t for n, t in shown.variables.items() if type(t) is str and n in example.arguments
        }
        if not texts:
            return candidate
        name = max(texts, key=lambda name: len(texts[name]))
        cut = {name: excerpt_of(texts[name], example.expected)}
        return candidate._replace(
            example=replace(example, arguments=example.arguments | cut),
            shown=shown._replace(variables=shown.variables | cut),
        )


class _Nearest:
    """The examples nearest to a call, which are read and converted only as far as needed."""

    def __init__(self, chooser: Chooser, similarities: dict[int, float]) -> None:
        self._chooser = chooser
        self._similarities = similarities
        self._read: dict[int, _Candidate | None] = {}

    def _load(self, ids: list[int]) -> list[_Candidate]:
        chooser = self._chooser
        if missing := [number for number in ids if number not in self._read]:
            self._read.update(dict.fromkeys(missing))
            for example in chooser.library.db.read_sync(rows.by_id, chooser.which, missing):
                place = f"Example {example.id} in {chooser.library.db.name}"
                try:
                    shown = chooser.turns.typed(place, example.arguments, example.expected)
                except InputError as error:
                    _warn_once(str(error))
                else:
                    self._read[example.id] = _Candidate(
                        example, shown, self._similarities[example.id]
                    )
        return [candidate for number in ids if (candidate := self._read[number])]

    def all(self) -> list[_Candidate]:
        return self._load(list(self._similarities))

    def first(self) -> _Candidate | None:
        return next((c for number in self._similarities for c in self._load([number])), None)

    def same_input(self) -> _Candidate | None:
        """Return the example, other than a model's, that has exactly the call's arguments."""
        best = next(iter(self._similarities.values()), 0)
        close = [n for n, s in self._similarities.items() if s >= max(_SAME_INPUT, best - 0.02)]
        for candidate in self._load(close):
            own = self._chooser.turns.arguments(candidate.shown.variables)
            if own == self._chooser.arguments and candidate.example.source != "model":
                return candidate
        return None

    def hide_own_answer(self) -> list[int]:
        """Drop the examples that have the call's input, in any letter case and spacing."""
        own = _loosely(self._chooser.arguments)
        hidden = [
            candidate.example.id
            for candidate in self.all()
            if _loosely(self._chooser.turns.arguments(candidate.shown.variables)) == own
        ]
        self._read.update(dict.fromkeys(hidden))
        return hidden


def _loosely(arguments: dict[str, Any]) -> dict[str, str]:
    return {name: folded(as_text(value)) for name, value in arguments.items()}


def _as_data(candidates: list[_Candidate]) -> list[list[Any]]:
    return [[c.example.arguments, c.example.expected] for c in candidates]


@lru_cache(maxsize=1024)
def _warn_once(problem: str) -> None:
    logging.getLogger("quoth.learn").warning("%s It is left out. Correct or remove it.", problem)
