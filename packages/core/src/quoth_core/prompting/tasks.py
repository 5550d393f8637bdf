"""A question for a model, and the loop that asks it again until the answer is valid."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import ValidationError

from ..errors import ParseError, ReplyError
from ..layout import Layout
from ..messages import Message, Reply, Request
from ..providers.base import Provider, exchange
from ..providers.settings import Settings
from ..replies.parsing import Output, read_value, require_complete
from ..runtime.drivers import Driver
from ..runtime.journal import reject
from ..runtime.streams import OnReasoning, OnText
from .quotations import Sources, current_sources

_PROBLEMS_SHOWN = 10
_REASK = "That reply was not valid:"
_NO_SETTINGS = Settings()


@dataclass(frozen=True)
class Task:
    """A rendered question, with its output type, retries and settings."""

    message: Message
    system: str | None = None
    output: Output | None = None
    retries: int = 0
    max_turns: int = 20
    settings: Settings = _NO_SETTINGS
    listen: Callable[[], OnText] | None = None
    """When streaming: called before each model call, for what receives that call's text."""
    system_layout: Layout | None = None
    earlier: tuple[Message, ...] = ()
    """Turns that go between the system message and the question, such as examples."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    dropped_quotations: list[str] = field(default_factory=list)
    """The `Quoted` values of the last reply that do not stand in their argument."""
    on_reasoning: OnReasoning | None = None
    """When streaming: what receives the model's reasoning, if that is wanted."""

    async def answer(self, driver: Driver, ask: Callable[[Message], Awaitable[Reply]]) -> Any:
        """Ask until a reply holds the value. `ask` sends one more turn and returns its reply."""
        replies = [await ask(self.message)]
        while True:
            try:
                require_complete(replies)
                return self._read(replies)
            except ReplyError as error:
                if not isinstance(error, ParseError) or len(replies) > self.retries:
                    await reject(driver, replies[-1])
                    raise
                correction = _correction(error)
            replies.append(await ask(correction))

    async def send(
        self, driver: Driver, provider: Provider, request: Request, shown: list[str] | None = None
    ) -> Reply:
        """Make one model call for this task, streamed if the task has listeners."""
        on_text = self.listen() if self.listen else None
        return await exchange(driver, provider, request, on_text, self.on_reasoning, shown)

    async def ask_provider(self, driver: Driver, provider: Provider) -> Any:
        """Answer this task with no tools: one call, and one more for each retry."""
        messages = (
            [Message("system", self.system, _layout=self.system_layout)] if self.system else []
        )
        messages += self.earlier
        schema = self.output.schema if self.output else None

        async def ask(message: Message) -> Reply:
            messages.append(Layout.mark_one_off(message))
            request = self.settings.apply(Request(tuple(messages), schema=schema), provider)
            reply = await self.send(driver, provider, request)
            # Tool requests are dropped: sent back without results, they would fail the retry.
            messages.append(
                Message("assistant", reply.text) if reply.tool_requests else reply.message
            )
            return reply

        return await self.answer(driver, ask)

    def _read(self, replies: list[Reply]) -> Any:
        self.dropped_quotations.clear()
        token = current_sources.set(Sources(self.arguments, self.dropped_quotations))
        try:
            return read_value(self.output, replies)
        finally:
            current_sources.reset(token)

    @staticmethod
    def is_reask(text: str) -> bool:
        """Return whether a message, or a preview of it, asks again after an invalid reply."""
        return text.lstrip("'\"").startswith(_REASK)


class SessionLike(Protocol):
    """The interface through which a session answers a prompt function's task."""

    async def __quoth_answer__(self, driver: Driver, task: Task) -> Any: ...


def _correction(error: ValidationError) -> Message:
    problems = "".join(
        f"- {'.'.join(map(str, problem['loc'])) or 'the reply'}: {problem['msg']}\n"
        for problem in error.errors()[:_PROBLEMS_SHOWN]
    )
    text = f"{_REASK}\n{problems}Reply again with only the corrected JSON."
    return Layout.mark_generated(Message("user", text))
