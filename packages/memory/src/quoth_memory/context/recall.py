"""Chooses the hits that are worth their tokens."""

import re
from collections.abc import Sequence
from typing import Literal, TypeAlias

from quoth_core import Message

from ..text.tokens import TokenCounter
from ..text.words import terms
from ..types import Hit
from .recalled_lines import (
    HEADING,
    render_day_heading,
    render_hits,
    render_line,
    speaker_or_role,
    time_order,
)
from .receipts import Line

DropReason: TypeAlias = Literal["budget", "weak", "duplicate", "in history"]

_WEAK = 0.35  # Of the best hit's score.
_NUMBER = re.compile(r"[-−+<>$€£¥]*\d+(?:[.,:/]\d+)*[%$€£¥]?")


def choose_hits(
    hits: Sequence[Hit],
    history: Sequence[Message],
    tokens: int,
    outdated_tokens: int | None,
    counter: TokenCounter,
) -> tuple[list[Hit], tuple[Line, ...], tuple[Line, ...]]:
    """Return the hits to send in `tokens`, and the receipt's lines for sent and dropped hits.

    Hits that were corrected later get at most `outdated_tokens` of those.
    """
    reasons = _reasons_to_drop(hits, history)
    costs = [counter.text(f"{render_line(hit)}\n") for hit in hits]
    left, days, sent = tokens - counter.text(f"{HEADING}\n\n"), set(), []
    left_for_outdated = tokens if outdated_tokens is None else outdated_tokens
    for number, hit in enumerate(hits):
        cost = costs[number] + (
            0 if render_day_heading(hit) in days else counter.text(f"{render_day_heading(hit)}\n")
        )
        outdated_cost = costs[number] if hit.status == "outdated" else 0
        if number not in reasons and cost <= left and outdated_cost <= left_for_outdated:
            left -= cost
            left_for_outdated -= outdated_cost
            days.add(render_day_heading(hit))
            sent.append(number)
    # A tokenizer may count the whole as more than its parts.
    while sent and counter.text(render_hits([hits[number] for number in sent])) > tokens:
        sent.pop()

    def line(number: int, reason: DropReason | None) -> Line:
        hit = hits[number]
        score, cost = round(hit.score, 4), costs[number]
        return Line(hit.message_id, hit.start, hit.session_id, score, cost, hit.text, reason)

    return (
        [hits[number] for number in sent],
        tuple(line(number, None) for number in sent),
        tuple(line(n, reasons.get(n, "budget")) for n in range(len(hits)) if n not in sent),
    )


def _reasons_to_drop(hits: Sequence[Hit], history: Sequence[Message]) -> dict[int, DropReason]:
    reasons: dict[int, DropReason] = {}
    seen: dict[bool, list[str]] = {True: [], False: []}  # By whether the assistant said it.
    for message in history:
        results = (result["content"] for result in message.tool_results)
        seen[message.role == "assistant"] += [message.text, *results]
    floor = _WEAK * max((_score_without_session(hit) for hit in hits), default=0)
    for number, hit in enumerate(hits):
        if any(hit.text in text for text in seen[hit.role == "assistant"]):
            reasons[number] = "in history"
        elif _score_without_session(hit) < floor:
            reasons[number] = "weak"
    # Only the older of two can go: in "A, B, A", the last A is what shows that B no longer holds.
    said = {n: _words_and_signs(hit.text) for n, hit in enumerate(hits) if n not in reasons}
    for number, words in said.items():
        hit = hits[number]
        if any(
            time_order(hits[other]) > time_order(hit)
            and speaker_or_role(hits[other]) == speaker_or_role(hit)
            and hits[other].at.date() == hit.at.date()  # On another day, it is another event.
            and _repeats(later, words)
            for other, later in said.items()
        ):
            reasons[number] = "duplicate"
    return reasons


def _score_without_session(hit: Hit) -> float:
    """Return a score less its session's part, which lifts all of a session's lines alike."""
    return hit.score - hit.parts.get("session", 0)


def _words_and_signs(text: str) -> list[str]:
    """Return a text's terms, with what makes a number another: its sign, separators and unit."""
    return terms(_NUMBER.sub(lambda number: f" {number[0].encode().hex()} ", text))


def _repeats(later: list[str], earlier: list[str]) -> bool:
    """Return whether the later text has all the earlier one's words, in order, and little else."""
    rest = iter(later)
    return 0 < len(later) <= 1.25 * len(earlier) and all(word in rest for word in earlier)
