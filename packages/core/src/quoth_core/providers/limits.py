"""Default output limits, which bound an answer and give way to a model's reasoning.

A limit that a user sets is a plain `int`, and holds. One of Quoth's own is a `SoftLimit`. Journals
and recordings see only its number. What is sent is decided just before the provider: a model that
reasons gets all the room there is, and any other keeps the limit, which stops one that rambles.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NoReturn, Protocol, Self

from ..errors import QuothError
from ..messages import Reply, Request
from ..replies.reader import ReplyReader


class SoftLimit(int):
    """A default limit on tokens. A model that reasons may exceed it, up to any `ceiling`.

    One that varies with the prompt has `matched_as`, the number that recordings see in its place.
    """

    ceiling: int | None
    matched_as: int | None

    def __new__(
        cls, tokens: int, ceiling: int | None = None, matched_as: int | None = None
    ) -> Self:
        """Make a limit of `tokens`."""
        limit = super().__new__(cls, tokens)
        limit.ceiling, limit.matched_as = ceiling, matched_as
        return limit

    @staticmethod
    def gives_way_to(reply: Reply) -> bool:
        """Whether a reply holds reasoning, or spent its whole limit on something that it hides."""
        blocks = reply.native.blocks if reply.native else None
        parts = ReplyReader.split(reply.text)
        return bool(
            reply.usage.reasoning_tokens
            or parts.reasoning.strip()
            or (isinstance(blocks, dict) and blocks.get("thinking"))
            or (reply.finish == "truncated" and not reply.text and not reply.tool_requests)
        )


class TrialLimit(int):
    """A soft limit as it is first sent, before the model is known to reason."""

    def start_again_with_room(self) -> NoReturn:
        """End a stream that began with reasoning, none of which may have been passed on."""
        raise _ReasoningBegan


class _ReasoningBegan(QuothError):
    """Raised through a provider's stream, and caught by `send_with_room`."""


class _Limited(Protocol):
    __quoth_may_reason__: bool
    starts_in_reasoning: bool

    def __quoth_chosen_limit__(self) -> int | None: ...


async def send_with_room(
    provider: _Limited,
    request: Request,
    limit: SoftLimit,
    send: Callable[[Request], Awaitable[Reply]],
    *,
    streaming: bool,
) -> Reply:
    """Send a request under `limit`, or with room to reason once the model is seen to need it."""
    chosen = provider.__quoth_chosen_limit__()
    room = min(filter(None, (chosen, limit.ceiling)), default=None)
    roomy = replace(request, max_output_tokens=room)
    if (
        provider.__quoth_may_reason__
        or provider.starts_in_reasoning
        or (room is not None and room <= limit)
    ):
        return await send(roomy)
    try:
        first = await send(replace(request, max_output_tokens=TrialLimit(limit)))
    except _ReasoningBegan:
        provider.__quoth_may_reason__ = True
        return await send(roomy)
    if not limit.gives_way_to(first):
        return first
    provider.__quoth_may_reason__ = True
    if first.finish != "truncated" or (streaming and ReplyReader.split(first.text).answer.strip()):
        return first
    second = await send(roomy)
    return replace(second, usage=first.usage + second.usage)
