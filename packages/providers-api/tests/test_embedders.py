import math
import random
import zlib

import pytest

from quoth_core import CredentialsError, ProviderError, load_embedder

LIMIT = 200
pytestmark = pytest.mark.parametrize("kind", ["ollama", "openai", "compatible", "litellm"])


def vector(text):
    """A bag of the first `LIMIT` words."""
    counts = [0.001] * 64
    for word in text.split()[:LIMIT]:
        counts[zlib.crc32(word.encode()) % 64] += 1
    return counts


def embedding(refuses):
    def respond(handler):
        texts = handler.body["input"]
        too_long = any(len(text.split()) > LIMIT for text in texts)
        if too_long and (refuses or handler.body.get("truncate") is False):
            handler.send({"error": {"message": "the input exceeds the context length"}}, 400)
        elif "" in texts:
            handler.send({"error": {"message": "empty input"}}, 400)
        else:
            rows = [{"index": i, "embedding": vector(text)} for i, text in enumerate(texts)]
            usage = {"prompt_tokens": 1, "total_tokens": 1}
            handler.send({"embeddings": [*map(vector, texts)], "data": rows[::-1], "usage": usage})

    return respond


@pytest.fixture
def load(kind, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    server.default = embedding(refuses=False)

    def build(model="m"):
        model = f"openai/{model}" if kind == "litellm" else model
        return load_embedder(kind, model=model, api_base=f"{server.url}/v1")

    return build


def test_vectors_come_in_order_and_in_batches(load, server):
    texts = ["", *(f"word{number}" for number in range(99))]
    with load() as embedder:
        assert embedder.embed_many([]) == []
        assert embedder.embed_many(texts) == [*map(vector, texts)]
    assert len(server.requests) == 2


@pytest.mark.parametrize("refuses", [True, False])
def test_the_end_of_a_long_text_counts(load, server, refuses):
    server.default = embedding(refuses)
    filler = " ".join(random.Random(0).choices("abcdefgh", k=3 * LIMIT))
    texts = ["short", f"{filler} {'cat ' * 50}", f"{filler} {'dog ' * 50}"]
    short, cat, dog = load().embed_many(texts)
    assert short == vector("short")
    assert math.hypot(*cat) == pytest.approx(1)
    slot = vector("cat").index(1.001)
    assert cat[slot] > dog[slot] + 0.1


def test_a_model_gets_the_prefixes_that_it_was_trained_with(load, server):
    embedder = load("nomic-embed-text:v1.5")
    embedder.embed_query("Where?")
    embedder.embed_many(["Here."])
    sent = [request.body["input"] for request in server.requests]
    assert sent == [["search_query: Where?"], ["search_document: Here."]]


def test_it_can_be_loaded_again_from_its_attributes(kind, load):
    first = load()
    address = getattr(first, "api_base", None) or first.base_url
    assert load_embedder(kind, model=first.model, api_base=address).name == first.name
    assert load("other").name != first.name


def test_failures(load, server):
    embedder = load()
    server.sends({"error": {"message": "Wrong key"}}, 401)
    with pytest.raises(CredentialsError):
        embedder.embed_many(["a"])
    server.sends({"embeddings": [[1.0]], "data": [{"index": 0, "embedding": [1.0]}]})
    with pytest.raises(ProviderError):
        embedder.embed_many(["a", "b"])
    with pytest.raises(TypeError, match="list of texts"):
        embedder.embed_many("one text")
