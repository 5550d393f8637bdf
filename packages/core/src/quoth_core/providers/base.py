"""The base of all providers, and the one path that every model call takes."""

import inspect
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Protocol, Self, TypeAlias

from ..errors import ArgumentError, UnsupportedModeError
from ..messages import Message, Reply, Request, Usage
from ..prompts import compose
from ..replies.parsing import Output, require_complete
from ..runtime.drivers import ASYNC, SYNC, Driver, run_sync
from ..runtime.journal import Step, request_recorder
from ..runtime.observers import span
from ..runtime.reuse import kept_replies
from ..runtime.streams import OnDelta, OnReasoning, OnText
from ..toolspec import ToolRequest, ToolResult
from .answers import AnswerStream
from .batching import batch_senders
from .calls import SingleCall, as_reply, call_options, request_as_text
from .describing import Tools
from .limits import SoftLimit, send_with_room
from .prices import Prices, cost_at, priced_at
from .receiving import read_stream, with_usable_calls
from .settings import check_settings, warn_if_choice_ignored


class Provider:
    """The base class of providers, each of which turns a `Request` into a `Reply`.

    A subclass implements `complete` and `acomplete`, or `stream` and `astream`, or all four; or
    else just `call` or `acall`. Callers use `call`, `prompt` and `turn`, and their async forms.
    """

    model: str | None = None
    structured: Literal["prompt", "native"] = "prompt"
    """Whether a schema reaches the model as instructions only, or is also enforced."""
    supported_settings: Collection[str] = ()
    """Which of `temperature`, `max_output_tokens`, `options` and `tool_choice` it reads."""
    starts_in_reasoning: bool = False
    """Whether the model's chat template opens its reasoning, so that a stream waits for the end."""
    prices: Prices | None = None
    """What the model charges. These overrule the server's figure and any list price."""
    reports_cost: bool = False
    """Whether its replies come with `usage.cost`, so that a limit on cost needs no `prices`."""
    __quoth_may_reason__ = False
    """Whether default output limits give way at once. It is set when reasoning is first seen."""
    __quoth_is_batched__ = False
    """Whether its calls wait for a batch, so that `map` must have many under way."""

    @property
    def name(self) -> str:
        """The kind of provider, as traces and messages show it."""
        return type(self).__name__

    def complete(self, request: Request) -> Reply:
        """To implement: get the whole reply."""
        raise NotImplementedError

    async def acomplete(self, request: Request) -> Reply:
        """To implement: the async form of `complete`."""
        raise NotImplementedError

    def stream(self, request: Request) -> Iterator[Any]:
        """To implement: yield the text and any `ReasoningDelta`s, and last the whole `Reply`."""
        raise NotImplementedError

    def astream(self, request: Request) -> AsyncIterator[Any]:
        """To implement: the async form of `stream`."""
        raise NotImplementedError

    def turn(self, request: Request) -> Reply:
        """Make one model call."""
        return run_sync(exchange(SYNC, self, request))

    async def aturn(self, request: Request) -> Reply:
        """The async form of `turn`."""
        return await exchange(ASYNC, self, request)

    def call(
        self,
        context: str,
        *,
        tools: Tools | None = None,
        tool_results: Iterable[ToolResult] | None = None,
    ) -> tuple[str, list[ToolRequest]]:
        """Send `context`, and return the text as it came with the tools that the model asks for."""
        reply = self.turn(SingleCall([Message("user", context)], tools, tool_results).request)
        return _text_and_calls(reply)

    async def acall(
        self,
        context: str,
        *,
        tools: Tools | None = None,
        tool_results: Iterable[ToolResult] | None = None,
    ) -> tuple[str, list[ToolRequest]]:
        """The async form of `call`."""
        reply = await self.aturn(
            SingleCall([Message("user", context)], tools, tool_results).request
        )
        return _text_and_calls(reply)

    def prompt(
        self,
        template: Callable[..., str],
        /,
        *,
        output_type: Any = None,
        tools: Tools | None = None,
        tool_results: Iterable[ToolResult] | None = None,
        **variables: Any,
    ) -> tuple[Any, list[ToolRequest]]:
        """Render a `Prompt`, make one call, and return the parsed value with the tool requests."""
        return run_sync(self._prompt(SYNC, template, output_type, tools, tool_results, variables))

    async def aprompt(
        self,
        template: Callable[..., str],
        /,
        *,
        output_type: Any = None,
        tools: Tools | None = None,
        tool_results: Iterable[ToolResult] | None = None,
        **variables: Any,
    ) -> tuple[Any, list[ToolRequest]]:
        """The async form of `prompt`."""
        return await self._prompt(ASYNC, template, output_type, tools, tool_results, variables)

    def estimate_cost(self, usage: Usage, *, batch: bool = False) -> float | None:
        """Return the dollars that one call with these tokens would cost, or None if unknown.

        Some models charge more for a long prompt, so multiply the result and not the tokens.
        """
        return cost_at(self.prices, usage, batch=batch) if isinstance(self.prices, Prices) else None

    def close(self) -> None:
        """Release connections. The provider opens new ones if it is used again."""

    async def aclose(self) -> None:
        """The async form of `close`."""
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _prompt(
        self,
        driver: Driver,
        template: Callable[..., str],
        output_type: Any,
        tools: Tools | None,
        tool_results: Iterable[ToolResult] | None,
        variables: dict[str, Any],
    ) -> tuple[Any, list[ToolRequest]]:
        output = Output.of(output_type)
        message = compose(template, variables, output)
        call = SingleCall([message], tools, tool_results, output)
        reply = await exchange(driver, self, call.request)
        return await call.read(driver, reply), list(reply.tool_requests)

    async def _send(self, driver: Driver, request: Request, on_text: OnDelta | None) -> Reply:
        """Get a reply, leaving room for reasoning where the output limit is only a default."""
        limit = request.max_output_tokens or getattr(self, "max_output_tokens", None)
        if not isinstance(limit, SoftLimit):
            return await self._send_once(driver, request, on_text)
        send = partial(self._send_once, driver, on_text=on_text)
        return await send_with_room(self, request, limit, send, streaming=on_text is not None)

    def __quoth_chosen_limit__(self) -> int | None:
        """Return the output limit that the user gave this provider, if any."""
        limit = getattr(self, "max_output_tokens", None)
        return limit if type(limit) is int else None

    async def _send_once(self, driver: Driver, request: Request, on_text: OnDelta | None) -> Reply:
        """Get a reply from whichever of the implemented methods fits the call best."""
        check_settings(request, self)
        if request.schema is not None and self.structured != "native":
            request = replace(request, schema=None)
        if listen := request_recorder.get():
            listen(request, self.model or self.name)
        prefix = "a" if driver.is_async else ""
        complete, stream = self._own(f"{prefix}complete"), self._own(f"{prefix}stream")
        in_batch = batch_senders.get().get(id(self))
        if stream and (on_text or not complete) and not in_batch:
            streamed = await read_stream(driver, stream(request), on_text, request.stream_reasoning)
            return self.__quoth_priced__(with_usable_calls(streamed, request))
        if in_batch:
            reply = await in_batch(driver, request)
        elif complete:
            reply = await driver.call(complete, complete, request)
        elif call := self._own(f"{prefix}call"):
            call = partial(call, request_as_text(request), **call_options(request))
            reply = as_reply(await driver.call(call, call), f"{self.name}.{prefix}call")
        else:
            other = "sync" if driver.is_async else "async"
            raise UnsupportedModeError(
                f"{self.name} has no {prefix}call(). Add one, or use it in {other} code."
            )
        if on_text and reply.text:
            await on_text(reply.text)
        return self.__quoth_priced__(with_usable_calls(reply, request))

    def __quoth_priced__(self, reply: Reply, *, batch: bool = False) -> Reply:
        # A subclass from release 0.1 may keep something else under this name.
        if not isinstance(self.prices, Prices):
            return reply
        return priced_at(self.prices, reply, batch=batch)

    def _unpriced(self) -> str | None:
        """Return the name of a model that may answer and whose cost would be unknown, if any."""
        is_known = self.reports_cost or self.estimate_cost(Usage(1, 1)) is not None
        return None if is_known else self.model or self.name

    def __quoth_innermost__(self) -> list["Provider"]:
        """Return the providers that may answer a call, without the wrappers around them."""
        return [self]

    def _own(self, method: str) -> Any:
        bound = getattr(self, method)
        return None if getattr(bound, "__func__", None) is getattr(Provider, method) else bound


class _HasCall(Protocol):
    def call(self, *args: Any, **kwargs: Any) -> Any: ...


class _HasAsyncCall(Protocol):
    def acall(self, *args: Any, **kwargs: Any) -> Any: ...


ProviderLike: TypeAlias = Provider | _HasCall | _HasAsyncCall
"""What `provider=` accepts: a `Provider`, or any object with `call` or `acall`."""


class _Plain(Provider):
    """Adapts an object that has only `call` or `acall`."""

    def __init__(self, target: Any) -> None:
        self._target = target
        model = getattr(target, "model", None)
        self.model = model if isinstance(model, str) else None
        self.prices = getattr(target, "prices", None)

    @property
    def name(self) -> str:
        return type(self._target).__name__

    def _own(self, method: str) -> Any:
        return getattr(self._target, method, None) if method in ("call", "acall") else None


def as_provider(provider: ProviderLike) -> Provider:
    """Convert anything that may be passed as `provider=` to a `Provider`."""
    if isinstance(provider, Provider):
        return provider
    if isinstance(provider, str | list | tuple) or inspect.isclass(provider):
        raise ArgumentError(
            f"provider= takes an object, such as OpenAIAPI(model=...), not {provider!r}."
        )
    return _Plain(provider)


def given_as(provider: Provider) -> Any:
    """Return the object that the user passed as `provider=`: the reverse of `as_provider`."""
    return provider._target if isinstance(provider, _Plain) else provider


async def exchange(
    driver: Driver,
    provider: Provider,
    request: Request,
    on_text: OnText | None = None,
    on_reasoning: OnReasoning | None = None,
    shown: list[str] | None = None,
) -> Reply:
    """Make one model call, observed and journaled. `on_text` gets the answer even of a replay.

    What `on_text` is given is also added to `shown`, for a caller whose call may be stopped.
    """
    sent = False
    answer, to_send = None, request
    if on_text:
        answer = AnswerStream(
            on_text, provider, has_tools=bool(request.tools), on_reasoning=on_reasoning, shown=shown
        )
        on_text = answer.feed
        to_send = replace(request, stream_reasoning=True) if on_reasoning else request

    async def send() -> Reply:
        nonlocal sent
        sent = True
        name = provider.model or provider.name
        with span("model", name, provider=provider, request=request) as data:
            reply = data["reply"] = await provider._send(driver, to_send, on_text)
        return reply

    # A kept reply is no step, or a run would count tokens that it has not spent.
    kept = kept_replies.get()
    step = partial(Step("model", "model", request, Reply).run, driver, send)
    reply = await (step() if kept is None else kept.reply(driver, provider, request, step))
    if on_text and not sent and reply.text:
        await on_text(reply.text)
    if answer:
        await answer.finish()
    if request.tool_choice and sent:
        warn_if_choice_ignored(request, reply, provider)
    return reply


def _text_and_calls(reply: Reply) -> tuple[str, list[ToolRequest]]:
    if reply.finish == "paused" and not reply.text:  # An empty text would pass for the answer.
        require_complete([reply])
    return reply.text, list(reply.tool_requests)
