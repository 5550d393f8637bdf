"""A question for a model, from its template to its typed answer. The retry loop lives here."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from pydantic import ValidationError

from .drivers import Driver
from .errors import ArgumentError, ParseError, RefusedError, ReplyError, TruncatedError
from .journal import reject
from .media import Media
from .messages import Message, Reply
from .parsing import Output
from .prompts import render_with_media

OnText: TypeAlias = Callable[[str], Awaitable[None]]

_PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class Task:
    """What to ask, and what counts as an answer."""

    message: Message
    system: str | None = None
    output: Output | None = None
    retries: int = 0
    max_turns: int = 20
    listen: Callable[[], OnText] | None = None
    """When streaming: called before each model call, for what receives that call's text."""


def compose(
    template: Callable[..., str],
    variables: Mapping[str, Any],
    output: Output | None,
    *,
    instruct: bool = False,
) -> Message:
    """Render the user's turn. With `instruct`, it is sure to say how to format the answer."""
    if not callable(template):
        raise ArgumentError(
            f'Pass a template, such as Prompt("answer.j2"), not {template!r:.60}. '
            "Plain text goes to call()."
        )
    supplied = {"schema": output.schema} if output else {}
    instructions = output.instructions if output else ""
    text, printed = render_with_media(
        template, {"output_format": instructions, **supplied, **variables}
    )
    if instruct and instructions not in text:
        text = f"{text}\n\n{instructions}".lstrip()
    return Message("user", text, tuple(dict.fromkeys([*printed, *_media_in(variables)])))


def _media_in(value: Any, depth: int = 3) -> Iterator[Media]:
    if isinstance(value, Media):
        yield value
    elif depth and isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _media_in(item, depth - 1)


async def answer(driver: Driver, task: Task, ask: Callable[[Message], Awaitable[Reply]]) -> Any:
    """Ask until a reply holds the value. `ask` adds a turn to a conversation and gets its reply."""
    replies = [await ask(task.message)]
    while True:
        try:
            require_complete(replies)
            return read_value(task.output, replies)
        except ReplyError as error:
            if not isinstance(error, ParseError) or len(replies) > task.retries:
                await reject(driver, replies[-1])
                raise
            correction = _correction(error)
        replies.append(await ask(correction))


def require_complete(replies: Sequence[Reply]) -> None:
    """Raise unless the last of `replies` came to a proper end."""
    reply = replies[-1]
    if reply.finish == "refused":
        raise RefusedError(f"The model declined to answer: {reply.text[:200]!r}", replies)
    if reply.finish == "truncated":
        raise TruncatedError(
            f"The reply was cut off after {len(reply.text)} characters. Raise the provider's "
            "max_output_tokens, or ask for less.",
            replies,
        )
    if reply.finish == "paused":
        raise TruncatedError("The model paused. Pass session= to let it go on.", replies)


def read_value(output: Output | None, replies: Sequence[Reply]) -> Any:
    """The value in the last of `replies`."""
    if output is None:
        return replies[-1].text
    try:
        return output.read(replies[-1].text)
    except ValidationError as error:
        raise ParseError._from(error, replies) from None


def _correction(error: ValidationError) -> Message:
    problems = "".join(
        f"- {'.'.join(map(str, problem['loc'])) or 'the reply'}: {problem['msg']}\n"
        for problem in error.errors()[:_PROBLEMS_SHOWN]
    )
    return Message(
        "user", f"That reply was not valid:\n{problems}Reply again with only the corrected JSON."
    )
