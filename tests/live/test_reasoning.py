"""A real model that reasons before it answers, such as SmolLM3."""

import pytest

from quoth import ReasoningDelta, prompt, track_usage
from quoth.providers import OllamaAPI, OpenAICompatibleAPI


@prompt
def capital(country: str) -> str:
    """What is the capital of {{ country }}? Give only its name."""


@prompt
def legs(spiders: int) -> int:
    """How many legs do {{ spiders }} spiders have?"""


@pytest.fixture
def name(setting):
    return setting("QUOTH_TEST_OLLAMA_REASONING_MODEL")


def test_a_stream_keeps_the_reasoning_apart_from_the_answer(ollama, name):
    with OllamaAPI(name, base_url=ollama.url, temperature=0) as model:
        items = list(capital.with_options(stream_reasoning=True).stream("France", provider=model))
    reasoning = "".join(item.text for item in items if isinstance(item, ReasoningDelta))
    answer = "".join(item for item in items if isinstance(item, str))
    assert "France" in reasoning
    assert "Paris" in answer
    assert len(answer) < len(reasoning)
    assert "think>" not in reasoning + answer


def test_a_typed_call_reads_the_answer_that_follows_the_reasoning(ollama, name):
    url = f"{ollama.url}/v1"
    with OpenAICompatibleAPI(name, url, temperature=0) as model, track_usage() as spent:
        assert legs(3, provider=model) == 24
    assert spent.usage.output_tokens > 30  # The answer alone would take a few.
