"""The provider for Ollama's own API, the only one through which its window can be set."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from quoth_core import InputError, Prices, Reply, Request
from quoth_core._internal import Driver, ReplyReader, SoftLimit

from .access import Access, Key, Pairs
from .base import InBatch, Options, Structured, WireProvider, merged
from .http import OllamaHttp
from .wire.codec import Codec, Json
from .wire.ollama import OllamaCodec
from .wire.optional_fields import invents_values, quoting_only

# Ollama takes these beside the messages, and every other setting inside "options".
_OUTER = {"think", "keep_alive", "format", "logprobs", "top_logprobs"}
_DEFAULT_LIMIT = SoftLimit(2048)
_DEFAULT_WINDOW = SoftLimit(8192)
_WINDOW_FOR_REASONING = 32_768


def ollama_address(given: str | None) -> str:
    """Convert `given` or `OLLAMA_HOST` to a URL. As in Ollama, a bare host is accepted."""
    address = (given or os.environ.get("OLLAMA_HOST", "")).strip() or "127.0.0.1"
    address, mark, query = address.partition("?")
    if "://" not in address:
        host, slash, path = address.partition("/")
        host = f"127.0.0.1{host}" if host.startswith(":") else host
        port = "" if ":" in host.rpartition("]")[2] else ":11434"
        address = f"http://{host}{port}{slash}{path}"
    return address.rstrip("/").removesuffix("/v1").removesuffix("/api") + mark + query


class OllamaAPI(WireProvider):
    """A model of the Ollama at `base_url`, `OLLAMA_HOST` or this machine.

    A prompt that does not fit `context_window` tokens raises `PromptTooLongError`. `options` are
    Ollama's own, such as `{"top_k": 20, "think": False, "keep_alive": "1h"}`. `quotes_only` is as
    for `LocalModel`.
    """

    _kind = "ollama"
    _format = OllamaCodec
    _path = "/api/chat"
    _wraps = False

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: Key = None,
        context_window: int = _DEFAULT_WINDOW,
        timeout: float | None = None,
        max_output_tokens: int | None = _DEFAULT_LIMIT,
        temperature: float | None = None,
        structured: Structured = "native",
        options: Options = None,
        headers: Pairs = None,
        query: Pairs = None,
        client: Any = None,
        quotes_only: bool | None = None,
        prices: Prices | None = None,
    ) -> None:
        if context_window < 1:
            raise InputError(f"context_window must be at least 1 token, not {context_window}.")
        too_long = f"Send less, or raise context_window= from {context_window} if the model allows."
        super().__init__(
            model,
            OllamaHttp(
                model,
                ollama_address(base_url),
                Access(api_key, headers, query, client, timeout),
                too_long,
            ),
            max_output_tokens=max_output_tokens,
            temperature=temperature,
            structured=structured,
            options=options,
            prices=prices,
        )
        is_hosted = model.endswith(("-cloud", ":cloud")) or "ollama.com" in str(self.base_url)
        if prices is None and not is_hosted:
            self.prices = Prices(0, 0)
        self.context_window = context_window
        self.quotes_only = invents_values(model) if quotes_only is None else quotes_only

    def _codec(self, request: Request) -> Codec:
        codec = super()._codec(request)
        return quoting_only(codec, request) if self.quotes_only else codec

    async def _call(
        self, driver: Driver, request: Request, *, stream: bool = False, in_batch: InBatch = None
    ) -> Reply:
        """Get a reply. If reasoning filled the default window, widen that and ask again."""
        window = self.context_window
        first = await super()._call(driver, request, stream=stream)
        # A wide window takes much memory, so only a model that needs it gets one.
        is_full = first.finish == "truncated" and first.usage.total_tokens >= window - 1
        is_ours = isinstance(window, SoftLimit) and "num_ctx" not in self.options
        if not (is_full and is_ours and SoftLimit.gives_way_to(first)):
            return first
        self.context_window = _WINDOW_FOR_REASONING
        if stream and ReplyReader.split(first.text).answer.strip():
            return first
        second = await super()._call(driver, request, stream=stream)
        return replace(second, usage=first.usage + second.usage)

    def _with_defaults(self, body: Json, request: Request) -> Json:
        return merged(body, {"options": {"num_ctx": self.context_window}})

    def _with_settings(
        self, body: Json, temperature: float | None, options: Mapping[str, Any]
    ) -> Json:
        inner = {} if temperature is None else {"temperature": temperature}
        inner |= {key: value for key, value in options.items() if key not in _OUTER}
        body["options"] = merged(body["options"], inner)
        return merged(body, {key: options[key] for key in options.keys() & _OUTER})

    def _with_limit(self, body: Json, limit: int, usual_fields: set[str]) -> Json:
        return merged(body, {"options": {"num_predict": limit}})
