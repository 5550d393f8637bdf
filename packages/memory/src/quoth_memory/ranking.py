"""Scores the candidates of a search. Each part of a score has one reason, given where it is set."""

from collections.abc import Sequence

from .candidates import Candidate, Reader
from .words import is_bare_question, words

POOL = 100
_DENSE_SHARE = 0.4
_NEIGHBOURS = {-2: 0.2, -1: 0.3, 1: 0.3, 2: 0.2}


def rank(chunks: list[Candidate], query: str, gate: bool, reader: Reader) -> list[Candidate]:
    """The candidates and their neighbours, best first."""
    _match(chunks)
    best: dict[int, float] = {}
    sessions: dict[int, float] = {}
    for c in chunks:
        best[c.slot] = max(best.get(c.slot, 0), c.score)
        sessions[c.session] = max(sessions.get(c.session, 0), c.score)
    top = sorted(best, key=best.__getitem__, reverse=True)[:30]
    chunks = chunks + reader.openings({s + d for s in top for d in _NEIGHBOURS} - best.keys())
    asked = set(words(query))
    named = {s for s in {c.speaker for c in chunks} if s and asked.intersection(words(s))}
    for c in chunks:
        c.parts["neighbours"] = sum(w * best.get(c.slot + d, 0) for d, w in _NEIGHBOURS.items())
        c.parts["session"] = 0.4 * sessions[c.session]
        if named == {c.speaker}:
            c.parts["speaker"] = 0.15
        if c.role == "assistant" and not c.speaker:
            c.parts["role"] = -0.3 * c.score
        if gate and is_bare_question(c.text):
            c.parts["question"] = -0.5 * c.score
    return sorted(chunks, key=lambda c: (c.score, c.at, c.id), reverse=True)


def _match(chunks: Sequence[Candidate]) -> None:
    dense = [c.dense for c in chunks if c.dense is not None]
    top = max((c.lexical for c in chunks), default=0)
    share = _DENSE_SHARE if dense and top else float(bool(dense))
    low, high = min(dense, default=0), max(dense, default=0)
    for c in chunks:
        if c.lexical:
            c.parts["lexical"] = (1 - share) * c.lexical / top
        if c.dense is not None:
            c.parts["dense"] = share * ((c.dense - low) / (high - low) if high > low else 1)
