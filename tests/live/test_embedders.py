"""Each embedder against a real Ollama, which cuts long text silently where it is allowed to."""

import asyncio
import math
from importlib.util import find_spec

import pytest

from quoth.providers import (
    LiteLLMEmbedder,
    OllamaEmbedder,
    OpenAICompatibleEmbedder,
    OpenAIEmbedder,
)


@pytest.fixture(params=["ollama", "openai", "compatible", "litellm"])
def embedder(request, ollama, monkeypatch):
    if request.param == "litellm" and not find_spec("litellm"):
        pytest.skip("litellm is not installed")
    asyncio.set_event_loop(None)  # Or LiteLLM has asyncio make a loop that nothing closes.
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    model, url = ollama.embedder, ollama.url
    with {
        "ollama": OllamaEmbedder(model, base_url=url),
        "openai": OpenAIEmbedder(model, base_url=f"{url}/v1", api_key="unused"),
        "compatible": OpenAICompatibleEmbedder(model, f"{url}/v1"),
        "litellm": LiteLLMEmbedder(f"ollama/{model}", api_base=url),
    }[request.param] as chosen:
        yield chosen


def cosine(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


def test_a_question_is_nearest_to_its_answer(embedder):
    cat, rent, _ = embedder.embed_many(["My cat is called Miso.", "The rent is due.", ""])
    question = embedder.embed_query("What is my pet's name?")
    assert cosine(question, cat) > cosine(question, rent) + 0.2


def test_the_end_of_a_long_text_counts(embedder):
    start = "The committee met and discussed the budget for next year. " * 50
    endings = ["My cat Miso sleeps in the sun. " * 20, "The train to Graz was late. " * 20]
    cat, train = embedder.embed_many([start + ending for ending in endings])
    question = embedder.embed_query("Where does the cat sleep?")
    assert cosine(question, cat) > cosine(question, train) + 0.03


def test_text_that_fits_is_embedded_whole(embedder, ollama):
    text = "The committee met and discussed the budget for next year. " * 12 + "Miso slept."
    whole = OllamaEmbedder(ollama.embedder, base_url=ollama.url).embed_many([text])
    assert embedder.embed_many([text])[0] == pytest.approx(whole[0], abs=1e-3)
