"""One model call, written once for every wire format: encode, send, decode."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeAlias

from quoth_core import (
    AsyncStream,
    InputError,
    Message,
    Prices,
    Provider,
    ProviderConnectionError,
    ProviderError,
    Reply,
    Request,
    Stream,
    Usage,
)
from quoth_core._internal import (
    ASYNC,
    SYNC,
    Driver,
    SchemaRewriter,
    SoftLimit,
    emit,
    run_sync,
    with_cost,
)

from .pricing import Listing, find_listing, listed_cost, reported_cost
from .streaming import StreamReader
from .transport import Transport
from .wire.codec import Codec, Json
from .wire.schemas import unwrap
from .wire.thinking import with_context, without_stale_thinking
from .wire.tools import fitting_name

Structured: TypeAlias = Literal["prompt", "native"]
Options: TypeAlias = Mapping[str, Any] | None
InBatch: TypeAlias = Callable[[Json], Awaitable[Json]] | None
"""Gets the reply to a body through a batch, in place of posting it."""

_MOST_TRIES = 4
_STALE_THINKING = re.compile(r"Invalid `signature` in `(redacted_)?thinking`|bound to a different")


SERVER_SETTINGS = ("temperature", "max_output_tokens", "options", "tool_choice")


class WireProvider(Provider):
    """A provider made of a codec and a transport."""

    model: str
    supported_settings: Collection[str] = ("temperature", "max_output_tokens", "options")
    __quoth_tells_of_requests__ = True
    """Its transport reports to a `Throttle` around it."""
    _kind: ClassVar[str]
    """Stored with native blocks, so it never changes."""
    _format: ClassVar[type[Codec]]
    _path: ClassVar[str] = ""
    _wraps: ClassVar[bool] = True
    """Whether the format asks for a list or a scalar as the one field of an object."""

    def __init__(
        self,
        model: str,
        transport: Transport,
        *,
        max_output_tokens: int | None,
        temperature: float | None,
        structured: Structured,
        options: Options,
        prices: Prices | None = None,
    ) -> None:
        if not isinstance(model, str) or not model.strip():
            raise InputError(f"{type(self).__name__} needs the name of a model, not {model!r}.")
        if structured not in ("prompt", "native"):
            raise InputError(f"structured= is 'prompt' or 'native', not {structured!r}.")
        if max_output_tokens is not None and max_output_tokens < 1:
            raise InputError(f"max_output_tokens must be at least 1, not {max_output_tokens}.")
        if not isinstance(prices, Prices | None):
            raise InputError(f"prices= takes Prices(input=..., output=...), not {prices!r:.80}.")
        if prices is not None:
            self.prices = prices
        self.model = model
        self.max_output_tokens = max_output_tokens
        self.temperature = temperature
        self.structured = structured
        self.options: Mapping[str, Any] = {} if options is None else options
        self._transport = transport

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    @property
    def name(self) -> str:
        """The provider's name in OpenTelemetry's GenAI conventions."""
        return self._kind

    @property
    def base_url(self) -> str | None:
        """The server's address, unless it is the SDK's own."""
        return self._transport.base_url

    def complete(self, request: Request) -> Reply:
        """Get the whole reply."""
        return run_sync(self._call(SYNC, request))

    async def acomplete(self, request: Request) -> Reply:
        """The async form of `complete`."""
        return await self._call(ASYNC, request)

    def stream(self, request: Request) -> Iterator[str | Reply]:
        """Yield the text as it arrives, and last the whole reply."""
        return Stream(lambda: self._stream(SYNC, request))

    def astream(self, request: Request) -> AsyncIterator[str | Reply]:
        """The async form of `stream`."""
        return AsyncStream(lambda: self._stream(ASYNC, request))

    def estimate_cost(self, usage: Usage, *, batch: bool = False) -> float | None:
        """Return the dollars that one call with these tokens would cost, or None if unknown."""
        if self.prices is None and (listing := self._listing(self.model)):
            return listed_cost(listing, usage, batch=batch)
        return super().estimate_cost(usage, batch=batch)

    def close(self) -> None:
        """Release connections. The provider opens new ones if it is used again."""
        self._transport.close()

    async def aclose(self) -> None:
        """The async form of `close`."""
        await self._transport.aclose()

    async def _stream(self, driver: Driver, request: Request) -> None:
        await emit(await self._call(driver, request, stream=True))

    async def _call(
        self, driver: Driver, request: Request, *, stream: bool = False, in_batch: InBatch = None
    ) -> Reply:
        """Get a reply. If a refusal says what the server needs, meet that and ask again."""
        refused: list[Json] = []
        error: ProviderError | None = None
        while True:
            with self._transport.explained():
                drop = error is not None and _STALE_THINKING.search(str(error)) is not None
                codec = self._codec(request)
                body = self._body(codec, request, stream=stream, drop_thinking=drop)
            if error and body in refused:
                raise error
            try:
                with self._transport.explained():
                    if in_batch:
                        whole = await in_batch(body)
                    else:
                        whole = await self._fetch(driver, codec, request, body, stream)
                    reply = self._finished(codec.decode(whole), request)
                    return self._billed(reply, whole, batch=in_batch is not None)
            except ProviderError as failure:
                error = failure
                refused.append(body)
                is_refusal = failure.status in (400, 422) and len(refused) < _MOST_TRIES
                if not (is_refusal and self._adapts_to(failure, body)):
                    raise

    async def _fetch(
        self, driver: Driver, codec: Codec, request: Request, body: Json, stream: bool
    ) -> Json:
        if not stream:
            return await self._transport.post(driver, self._path, body)
        reader = StreamReader(codec.assembler(), request, unwraps=self._is_wrapped(request))
        await self._transport.stream(driver, self._path, body, reader.pass_on)
        return self._whole(await reader.finish())

    def _whole(self, whole: Json | None) -> Json:
        if whole is None:
            raise ProviderConnectionError(
                f"The stream from {self!r} ended before the reply did. Try again."
            )
        return whole

    def _finished(self, reply: Reply, request: Request) -> Reply:
        """Undo in a reply what was changed for the wire."""
        if self._is_wrapped(request):
            reply = replace(reply, text=unwrap(reply.text))
        if reply.tool_requests and (longest := self._format.longest_name):
            names = {fitting_name(tool.name, longest): tool.name for tool in request.tools}
            for call in reply.tool_requests:
                call["name"] = names.get(call["name"], call["name"])
        if reply.native and self._binds_thinking:
            reply = with_context(reply, request, self._prefix_options(request))
        return reply

    def _billed(self, reply: Reply, body: Json, *, batch: bool = False) -> Reply:
        """Add the cost to the reply that was read from `body`, at `batch` rates if so."""
        if isinstance(self.prices, Prices):
            return super().__quoth_priced__(reply, batch=batch)
        if (cost := reported_cost(body.get("usage"))) is not None:
            self.reports_cost = True
        elif reply.usage.total_tokens and (
            listing := self._listing(reply.model or self.model) or self._listing(self.model)
        ):
            cost = listed_cost(listing, reply.usage, body, batch=batch)
        return with_cost(reply, cost)

    def __quoth_priced__(self, reply: Reply, *, batch: bool = False) -> Reply:
        if reply.usage.cost is not None:
            return reply
        return super().__quoth_priced__(reply, batch=batch)

    def _listing(self, model: str) -> Listing | None:
        return find_listing(model, self.base_url, self._kind)

    def _codec(self, request: Request) -> Codec:
        return self._format(self._kind, self.model, self._quirks)

    @cached_property
    def _quirks(self) -> frozenset[str]:
        return self._guessed_quirks()

    def _guessed_quirks(self) -> frozenset[str]:
        return frozenset()

    def _adapts_to(self, error: ProviderError, body: Json) -> bool:
        """Learn from a refusal of `body`. Return whether the request may now come out otherwise."""
        return False

    @property
    def _binds_thinking(self) -> bool:
        return "claude" in self.model.lower()

    def _prefix_options(self, request: Request) -> list[Any]:
        return [
            given.get(k)
            for given in (self.options, request.options or {})
            for k in ("tools", "system")
        ]

    def _messages(self, request: Request) -> tuple[Message, ...]:
        return request.messages_to_send()

    def __quoth_chosen_limit__(self) -> int | None:
        limits = (self.options.get(name) for name in (*sorted(_LIMITS), "num_predict"))
        return next(
            (n for n in limits if isinstance(n, int) and n > 0), super().__quoth_chosen_limit__()
        )

    def _default_limit(self, request: Request) -> int | None:
        """Return the output limit of a request that has none."""
        limit = self.max_output_tokens
        return None if self.__quoth_may_reason__ and isinstance(limit, SoftLimit) else limit

    def _is_wrapped(self, request: Request) -> bool:
        schema = request.schema
        return self._wraps and schema is not None and SchemaRewriter(schema).needs_wrapper

    def _body(
        self, codec: Codec, request: Request, *, stream: bool, drop_thinking: bool = False
    ) -> Json:
        if self._binds_thinking:
            extras = self._prefix_options(request)
            request = without_stale_thinking(request, extras, drop_all=drop_thinking)
        limit = request.max_output_tokens or self._default_limit(request)
        limited = Request(
            self._messages(request),
            request.tools,
            request.schema,
            limit,
            tool_choice=request.tool_choice,
        )
        body = codec.encode(limited, stream=stream)
        # From the weakest to the strongest: Quoth's body, the provider's settings, the call's.
        limit_fields, choice = body.keys() & _LIMITS, body.get("tool_choice")
        body = self._with_defaults(body, request)
        body = self._with_settings(body, self.temperature, self.options)
        if request.temperature is not None or request.options:
            body = self._with_settings(body, request.temperature, request.options or {})
        if request.max_output_tokens:
            body = self._with_limit(body, request.max_output_tokens, limit_fields)
        if choice:
            body["tool_choice"] = choice
        elif _forces_a_call(body.get("tool_choice")) and (
            "tools" not in body or request.messages[-1].tool_results
        ):
            del body["tool_choice"]  # Or the model could never answer.
        return body

    def _with_defaults(self, body: Json, request: Request) -> Json:
        """Add what this kind of provider sends unless an option says otherwise."""
        return body

    def _with_settings(
        self, body: Json, temperature: float | None, options: Mapping[str, Any]
    ) -> Json:
        """Lay a temperature over the body, and options over both."""
        if temperature is not None:
            body["temperature"] = temperature
        if "max_completion_tokens" in options:
            body.pop("max_tokens", None)  # Servers that want the one refuse the other.
        return merged(body, options)

    def _with_limit(self, body: Json, limit: int, usual_fields: set[str]) -> Json:
        """Put the call's own output limit in the field that the options chose, or the usual one."""
        return body | dict.fromkeys(body.keys() & _LIMITS or usual_fields, limit)


_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}


def _forces_a_call(choice: Any) -> bool:
    kind = choice.get("mode", choice.get("type")) if isinstance(choice, dict) else choice
    return kind not in (None, "auto", "none")


def merged(body: Json, options: Mapping[str, Any]) -> Json:
    """Lay `options` over `body`. Objects combine, tools add up, and None takes a field out."""
    body = dict(body)
    for key, value in options.items():
        if value is None:
            body.pop(key, None)
        elif key == "tools":
            body[key] = [*body.get(key, ()), *value]
        elif isinstance(value, dict) and isinstance(body.get(key), dict):
            body[key] = body[key] | value
        else:
            body[key] = value
    return body
