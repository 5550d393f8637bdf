"""A provider wrapper that recalls before each call, packs the prompt, and stores the exchange."""

import re
from dataclasses import replace
from typing import Any

from quoth_core import InputError, Message, ProviderWrapper, Relay, Reply, Request
from quoth_core._internal import ASYNC, SYNC, ReplyReader, SoftLimit

from ..config import Budget, reply_limit
from ..model_calls import BudgetedModel
from ..search.searching import Searcher
from ..text.tokens import TokenCounter
from .history import has_content
from .packing import PromptParts
from .receipts import ContextReceipt
from .transcript import Transcript, is_from_user, own_words

_FORMAT_HEADING = "# Output Format\n"
_RUN_BLOCK = re.compile(r"(?:```|~~~)[ \t]*+run\b", re.IGNORECASE)
# A server refuses a limit above its model's own, which is unknown here, and seldom below this.
_FIRST_LIMIT = 4096


class MemoryProvider(ProviderWrapper):
    """The provider that `Memory.wrap` returns. `receipt` is that of its latest call.

    `rewriter` is the provider that rewords queries, if that is not the wrapped one.
    """

    def __init__(
        self,
        provider: Any,
        searcher: Searcher,
        budget: Budget,
        transcript: Transcript,
        rewriter: Any,
    ) -> None:
        super().__init__(provider)
        self.receipt: ContextReceipt | None = None
        self._searcher = searcher
        self._budget = budget
        self._transcript = transcript
        self._rewriter = rewriter or self.wrapped
        self._counter = TokenCounter(provider)

    @property
    def __quoth_adds_from__(self) -> list[str]:
        """What keeps `quoth map` from giving one memory's answer to a row that uses another."""
        return self._transcript.identity()

    async def handle(self, request: Request, relay: Relay) -> Reply:
        """Send the request with what is recalled for it, and store the exchange."""
        driver = ASYNC if relay.is_async else SYNC
        system = "\n\n".join(m.text for m in request.messages if m.role == "system")
        history, question, steps = _split_at_question(request)
        budget = replace(self._budget, reply=request.max_output_tokens or self._budget.reply)
        query = own_words(question).partition(_FORMAT_HEADING)[0]
        hits = await self._searcher.recall(driver, query, BudgetedModel(self._rewriter, budget))
        parts = PromptParts(
            question,
            system=system,
            tools=request.tools,
            history=history,
            hits=hits,
            steps=steps,
            schema=request.schema,
        )
        packed = await driver.blocking(parts.pack, budget, self._counter)
        sent_ids = await self._transcript.ids_of(driver, history[packed.receipt.evicted :])

        reply: Reply | None = None
        for limit in self._reply_limits(budget, packed.receipt.total_tokens):
            if reply and (reply.finish != "truncated" or relay.has_streamed):
                break
            self.receipt = receipt = replace(
                packed.receipt, reply=int(limit or 0), history=sent_ids
            )
            latest = await relay.send(
                replace(request, messages=packed.messages, max_output_tokens=limit)
            )
            self._counter.observe(packed.request, latest.usage)
            reply = replace(latest, usage=reply.usage + latest.usage) if reply else latest
        assert reply is not None

        if reply.finish == "truncated" and not request.max_output_tokens:
            return self._with_cause_of_truncation(reply, receipt)
        is_typed = request.schema or _FORMAT_HEADING in question.text
        should_store = self._transcript.remember and is_from_user(question) and not is_typed
        if should_store and _is_answer(reply, request, system):
            await self._transcript.add(driver, question, steps, reply.message, receipt)
        return reply

    def _own_limit(self) -> int | None:
        """Return the wrapped provider's limit on a reply, if it has one."""
        return self.wrapped.__quoth_chosen_limit__() or getattr(self, "max_output_tokens", None)

    def _reply_limits(self, budget: Budget, prompt_tokens: int) -> list[int | None]:
        """Return the limit to send, and any higher one to try if the reply is cut off.

        Unless the user chose another, it is the provider's own, as far as the budget has room.
        """
        if not isinstance(budget.reply, SoftLimit):
            return [reply_limit(budget, prompt_tokens)]
        room, own = budget.total - prompt_tokens, self._own_limit()
        ceiling = None if isinstance(budget.total, SoftLimit) else room
        limits = {min(own or _FIRST_LIMIT, room), min(own or room, room)}
        return [SoftLimit(limit, ceiling, matched_as=budget.reply) for limit in sorted(limits)]

    def _with_cause_of_truncation(self, reply: Reply, receipt: ContextReceipt) -> Reply:
        """Return a cut-off reply, which names the budget if that is what cut it off."""
        budget, own = self._budget, self._own_limit()
        is_default = isinstance(budget.total, SoftLimit) and isinstance(budget.reply, SoftLimit)
        is_own = own is not None and own <= receipt.reply
        if is_own or not receipt.reply or (is_default and SoftLimit.gives_way_to(reply)):
            return reply
        has_room = receipt.total_tokens + receipt.reply < receipt.budget
        return replace(
            reply,
            truncation=f"The memory's budget left {receipt.reply} tokens for it. "
            f"Pass wrap() a Budget with a larger {'reply' if has_room else 'total'}.",
        )


def _split_at_question(request: Request) -> tuple[list[Message], Message, list[Message]]:
    """Return the history, the user's latest turn, and the tool steps and retries since then."""
    turns = [message for message in request.messages if message.role != "system"]
    in_role = [number for number, message in enumerate(turns) if message.role == "user"]
    if not in_role:
        raise InputError("A request that goes through a memory needs a user's message.")
    last = max((number for number in in_role if is_from_user(turns[number])), default=in_role[-1])
    return list(filter(has_content, turns[:last])), turns[last], turns[last + 1 :]


def _is_answer(reply: Reply, request: Request, system: str) -> bool:
    """Return whether a reply is whole, and calls no tool: natively, in text or in a run block."""
    parts = ReplyReader.split(reply.text, calls=bool(request.tools))
    return (
        reply.finish == "complete"
        and not (request.tools and parts.tool_requests(request.tools, bare=True))
        and not (_RUN_BLOCK.search(system) and _RUN_BLOCK.search(parts.answer))
    )
