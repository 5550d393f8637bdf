"""All four wire formats, and LiteLLM, against a real Ollama."""

import asyncio
import os
from itertools import pairwise

import pytest
from pydantic import BaseModel

from quoth import (
    Message,
    PromptTooLongError,
    ProviderError,
    Request,
    ToolSpec,
    TruncatedError,
    prompt,
)
from quoth.providers import (
    AnthropicAPI,
    LiteLLMAPI,
    OllamaAPI,
    OpenAIAPI,
    OpenAICompatibleAPI,
    OpenRouterAPI,
)

KINDS = ["ollama", "openai", "anthropic", "compatible", "openrouter", "litellm"]
each_kind = pytest.mark.parametrize("kind", KINDS)

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("weather", "Get the weather in a city.", CITY)


class Person(BaseModel):
    name: str
    age: int


class Stock(BaseModel):
    counts: dict[str, int]


@prompt
def capital() -> str:
    """What is the capital of France? Answer briefly."""


@prompt
def people() -> list[Person]:
    """Extract both people, with their ages, from this text: Ada is 36. Bo is 7."""


@prompt
def stock() -> Stock:
    """There are 3 apples. Give the counts, as in {"counts": {"pears": 2}}."""


@pytest.fixture
def make(ollama, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    asyncio.set_event_loop(None)  # Or LiteLLM has asyncio make a loop that nothing closes.
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")

    def build(kind, model=ollama.model, **options):
        options = {"temperature": 0, "max_output_tokens": 60, "timeout": 300} | options
        if kind == "litellm":
            pytest.importorskip("litellm")
            return LiteLLMAPI(f"ollama_chat/{model}", api_base=ollama.url, **options)
        if kind == "ollama":
            # The window that the other formats get, or Ollama would load the model again.
            return OllamaAPI(model, base_url=ollama.url, **{"context_window": 4096} | options)
        provider = {
            "openai": OpenAIAPI,
            "anthropic": AnthropicAPI,
            "compatible": OpenAICompatibleAPI,
            "openrouter": OpenRouterAPI,
        }[kind]
        return provider(model, base_url=f"{ollama.url}/v1", api_key="unused", **options)

    return build


@each_kind
def test_text_and_usage(make, kind):
    reply = make(kind).turn(Request((Message("user", capital.render()),)))
    assert "Paris" in reply.text and reply.finish == "complete"
    assert reply.usage.input_tokens > 10 and reply.usage.output_tokens > 0


@each_kind
async def test_an_async_stream(make, kind):
    request = Request((Message("user", capital.render()),))
    async with make(kind) as provider:
        *deltas, reply = [item async for item in provider.astream(request)]
    assert len(deltas) > 1 and "".join(deltas) == reply.text and "Paris" in reply.text
    assert reply.usage.input_tokens > 10 and reply.usage.output_tokens > 0


@each_kind
def test_a_cut_reply(make, kind):
    with pytest.raises(TruncatedError):
        capital(provider=make(kind, max_output_tokens=2))
    with pytest.raises(TruncatedError):
        list(capital.stream(provider=make(kind, max_output_tokens=2)))


# Ollama does not enforce a schema on its Messages endpoint.
enforcing = pytest.mark.parametrize("kind", ["ollama", "openai", "compatible", "litellm"])


@enforcing
def test_a_native_list(make, kind):
    provider = make(kind, structured="native", max_output_tokens=100)
    *partial, found = people.stream(provider=provider)
    assert {(person.name, person.age) for person in found} == {("Ada", 36), ("Bo", 7)}
    assert partial and all(isinstance(value, list) for value in partial)


@enforcing
def test_a_native_dictionary(make, kind):
    assert isinstance(stock(provider=make(kind, structured="native")), Stock)


@each_kind
def test_an_unknown_model(make, kind):
    with pytest.raises(ProviderError, match="not found") as caught:
        make(kind, "no-such-model").call("Hi")
    assert not caught.value.transient


def test_ollama_never_cuts_a_prompt(make):
    provider = make("ollama")
    long = Message("user", "word " * 5000)
    for messages in [(long,), (long, Message("assistant", "Yes."), Message("user", "Hi"))]:
        with pytest.raises(PromptTooLongError, match="context_window"):
            provider.turn(Request(messages))


@pytest.mark.parametrize(("first", "second"), list(pairwise([*KINDS, KINDS[0]])))
def test_a_tool_call_is_answered_through_another_format(make, ollama, first, second):
    question = Message("user", "What is the weather in Oslo?")
    *_, reply = make(first, ollama.tool_model).stream(Request((question,), (WEATHER,)))
    (call,) = reply.tool_requests
    assert (call["name"], call["arguments"], reply.finish) == ("weather", {"city": "Oslo"}, "tools")

    result = Message("tool", tool_results=({"request": call, "content": "23 degrees"},))
    history = Request((question, reply.message, result), (WEATHER,))
    for kind in (first, second):
        assert "23" in make(kind, ollama.tool_model).turn(history).text
