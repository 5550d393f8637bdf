"""One model call, tried again after the failures that can pass."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from examples.coding_harness.view import Note, View
from quoth import (
    PromptTooLongError,
    ProviderError,
    RateLimitError,
    Request,
    Session,
    TextDelta,
    TruncatedError,
    TurnLimitError,
)

DELAYS = (1.0, 4.0, 15.0)
"""Seconds before each retry, unless the server names its own."""
LONGEST_DELAY = 60.0
BE_BRIEF = "Your last reply was too long and was cut off. Take a smaller step."
LEFT_OUT = "[Old output left out. Call the tool again if you need it.]"


class Recovery:
    def __init__(self, view: View) -> None:
        self._view = view
        self._crowded = False

    async def ask(self, session: Session, prompt: str | None) -> None:
        """Get one reply to `prompt`, or to the tools' results. Its calls are left pending."""
        for delay in DELAYS:
            try:
                return await self._ask_once(session, prompt)
            except TruncatedError:
                self._warn("The reply was cut off. Asking for a smaller step.")
                prompt = BE_BRIEF
            except PromptTooLongError:
                if self._crowded:
                    raise
                self._warn("The model's window is full. Leaving out old tool output.")
                self._crowded = True
            except ProviderError as error:
                if isinstance(error, RateLimitError) and error.retry_after is not None:
                    delay = error.retry_after
                if not error.transient or delay > LONGEST_DELAY:
                    raise
                self._warn(f"Trying again in {delay:g} s.", str(error))
                await asyncio.sleep(delay)
        return await self._ask_once(session, prompt)

    def prepare(self, request: Request) -> Request:
        """The session's hook. Once the window has been full, only two tool turns go whole."""
        if not self._crowded:
            return request
        messages = list(request.messages)
        for at in [at for at, message in enumerate(messages) if message.tool_results][:-2]:
            results = tuple(each | {"content": LEFT_OUT} for each in messages[at].tool_results)
            messages[at] = replace(messages[at], tool_results=results)
        return replace(request, messages=tuple(messages))

    async def _ask_once(self, session: Session, prompt: str | None) -> None:
        with suppress(TurnLimitError):  # A run of one turn stops just before its tools.
            async with session.astream(prompt, max_turns=1) as events:
                async for event in events:
                    if isinstance(event, TextDelta):
                        self._view.write(event.text)

    def _warn(self, title: str, body: str = "") -> None:
        self._view.show(Note("bad", title, body))
