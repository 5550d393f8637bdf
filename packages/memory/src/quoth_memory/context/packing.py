"""Lays a prompt out within its budget, and writes its receipt. It does no I/O.

What stays the same comes first, for the server's prefix cache: system text, tools and history. Then
one user message has what changes: context, today's date, recalled lines and the question. Tool
steps follow.
"""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import date, datetime
from typing import Any

from quoth_core import Message, Request, ToolSpec
from quoth_core._internal import Layout

from ..config import Budget, reply_limit
from ..errors import BudgetError
from ..text.dates import find_dates
from ..text.languages import ENGLISH
from ..text.shortening import MIN_TOKENS, clip_message, excerpt, largest_where, query_text_of
from ..text.tokens import TokenCounter
from ..text.words import asks_for_time, mentions_time, terms
from ..types import Hit, StoredMessage
from .history import has_content, history_room, history_window, newest_turns, total_tokens
from .recall import choose_hits
from .recalled_lines import question_label, render_for_recordings, render_hits, render_today
from .receipts import ContextReceipt, Cut

_ELAPSED = re.compile(r"\b(?:days?|date|how old|until|since|yet|still|due|now)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Packed:
    """A packed prompt: a `request` that is ready for `provider.turn`, and its `receipt`.

    `prefix` is its stable start: the system message, tools and history.
    """

    request: Request
    receipt: ContextReceipt
    prefix: Request = field(repr=False)

    @property
    def messages(self) -> tuple[Message, ...]:
        """The messages to send."""
        return self.request.messages


@dataclass(frozen=True)
class PromptParts:
    """Everything that is offered for one prompt. `pack` decides how much of it is sent."""

    question: str | Message
    _: KW_ONLY
    system: str = ""
    tools: Sequence[ToolSpec] = ()
    demos: Sequence[Message] = ()
    """Example turns, which are always sent."""
    history: Sequence[StoredMessage | Message] = ()
    context: str = ""
    """Text that stands before the recalled lines, and is always sent."""
    hits: Sequence[Hit] = ()
    steps: Sequence[Message] = ()
    """The tool calls and results since the question."""
    schema: dict[str, Any] | None = None
    question_id: int | None = None
    """The stored message that holds the question, for the receipt."""
    fallbacks: Sequence[str] = ()
    """What the caller had to do without, for the receipt."""
    always_dated: bool = False
    """Say what day it is even if nothing is recalled and the question names no time."""

    def pack(self, budget: Budget | None = None, counter: TokenCounter | None = None) -> Packed:
        """Return the request for one model call and its receipt, or raise `BudgetError`."""
        return _pack(self, budget or Budget(), counter or TokenCounter())


def _pack(parts: PromptParts, budget: Budget, counter: TokenCounter) -> Packed:
    opening = (
        (Message("system", parts.system), *parts.demos) if parts.system else tuple(parts.demos)
    )
    system_tokens = counter.request(Request(opening))
    free = budget.total - budget.reply - counter.request(Request(opening, tuple(parts.tools)))
    turns = history_window(parts.history, history_room(budget, free), counter)
    free -= counter.data(parts.schema)
    context = _context_text(parts)

    asked, steps, cuts = _fit_question_and_steps(parts, free, budget, counter)
    step_tokens = sum(map(counter.message, steps))
    plain_tokens = counter.message(replace(asked, text=context + asked.text))
    left = free - step_tokens - plain_tokens
    if left < 0:
        raise BudgetError(
            f"The parts that must be sent take {budget.total - budget.reply - left} tokens, and "
            f"{budget.reply} are kept for the reply, but the budget is {budget.total}. "
            "Raise it, or shorten the system text or the tools."
        )

    today = _today_line(parts)
    today_tokens = counter.message(replace(asked, text=context + today + asked.text)) - plain_tokens
    if today_tokens > left // 2:  # It never crowds out the question, or most of what is recalled.
        today, today_tokens = "", 0
    left -= today_tokens

    recall_room = min(budget.recall, free // 3, left * 3 // 4)
    if total_tokens(turns) > left - recall_room:
        turns = newest_turns(turns, left - recall_room)
    left -= total_tokens(turns)
    past = tuple(message for turn in turns for message in turn.messages)
    recall_room = min(budget.recall, left)
    while True:
        sent, recalled, dropped = choose_hits(
            parts.hits, past, recall_room, budget.outdated, counter
        )
        block = render_hits(sent) + question_label(asked.text) if sent else ""
        last = replace(asked, text=context + today + block + asked.text)
        recall_tokens = counter.message(last) - plain_tokens - today_tokens
        if (over := recall_tokens - min(budget.recall, left)) <= 0:
            break
        recall_room -= over
    if today and not sent and not _needs_date(parts, asked.text):
        # The message goes as later turns will have it, so that a server can cache all of it.
        last, today, today_tokens = replace(asked, text=context + asked.text), "", 0

    prefix = Request((*opening, *past), tuple(parts.tools))
    question_tokens = counter.message(asked)
    receipt = ContextReceipt(
        budget=int(budget.total),
        reply=int(budget.reply),
        counter=counter.name,
        sections={
            "system": system_tokens,
            "tools": budget.total - budget.reply - free - system_tokens,
            "history": total_tokens(turns),
            "context": plain_tokens + today_tokens - question_tokens,
            "recall": recall_tokens,
            "question": question_tokens,
            "steps": step_tokens,
        },
        recalled=recalled,
        dropped=dropped,
        history=tuple(message_id for turn in turns for message_id in turn.ids),
        evicted=sum(map(has_content, parts.history)) - len(past),
        cuts=(*(cut for turn in turns for cut in turn.cuts), *cuts),
        search_mode=getattr(parts.hits, "mode", None),
        fallbacks=(*getattr(parts.hits, "fallbacks", ()), *parts.fallbacks),
    )
    # Later turns have the question without what was recalled for it.
    last = Layout.mark_one_off(
        last, keep_repeats=last.text == getattr(parts.question, "text", None)
    )
    shown = context + today + block
    if shown != (matched := context + render_for_recordings(sent)):
        last = replace(Layout.of(last) or Layout(), matched_as=(shown, matched)).attached_to(last)
    limit = reply_limit(budget, receipt.total_tokens)
    request = Request((*prefix.messages, last, *steps), prefix.tools, parts.schema, limit)
    return Packed(request, receipt, prefix)


def _today_line(parts: PromptParts) -> str:
    """Return the line that tells the day of the search, if the hits come from one."""
    now: datetime | None = getattr(parts.hits, "now", None)
    return render_today(now.date()) if now else ""


def _needs_date(parts: PromptParts, question: str) -> bool:
    """Return whether the date should be sent even though no line is recalled."""
    text, language = query_text_of(question), getattr(parts.hits, "language", ENGLISH)
    return bool(
        parts.always_dated
        or asks_for_time(text)
        or mentions_time(" ".join(terms(text)))
        or _ELAPSED.search(text)
        or find_dates(text, date.today(), language)
    )


def _context_text(parts: PromptParts) -> str:
    return f"{parts.context}\n\n" if parts.context else ""


def _fit_question_and_steps(
    parts: PromptParts, free: int, budget: Budget, counter: TokenCounter
) -> tuple[Message, list[Message], list[Cut]]:
    """Return the question and the steps in `free` tokens. If they are cut, leave room for hits."""

    def clipped(tokens: int) -> tuple[list[Message], list[Cut], int]:
        pairs = [clip_message(step, tokens, counter) for step in parts.steps]
        cuts = [Cut("steps", None, *cut) for _, cuts in pairs for cut in cuts]
        return [step for step, _ in pairs], cuts, sum(counter.message(step) for step, _ in pairs)

    asked = Message("user", parts.question) if isinstance(parts.question, str) else parts.question
    context = _context_text(parts)
    # Two tokens are held back, since joining two texts can make a token more.
    room = free - counter.message(replace(asked, text=context)) - (2 if context else 0)
    most = max(room if budget.question is None else min(room, budget.question), MIN_TOKENS)
    text, kept = excerpt(asked.text, most, counter)
    short, cuts, step_tokens = clipped(max(room, MIN_TOKENS))
    if cuts or counter.text(text) + step_tokens > room or (kept < len(asked.text) and most == room):
        room -= min(budget.recall, free // 4) if parts.hits else 0
        share = min(max(room - step_tokens, room // 2), room - clipped(MIN_TOKENS)[2], most)
        text, kept = excerpt(asked.text, max(share, MIN_TOKENS), counter)
        room -= counter.text(text)
        each = largest_where(room, lambda tokens: clipped(max(tokens, MIN_TOKENS))[2] <= room)
        short, cuts, _ = clipped(max(each, MIN_TOKENS))
    if kept < len(asked.text):
        cuts.insert(0, Cut("question", parts.question_id, len(asked.text), kept))
    return replace(asked, text=text), short, cuts
