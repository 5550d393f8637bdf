"""Turns a call's arguments into a vector, with the embedder that was named or is on record."""

import json
import re
import threading
import zlib
from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any

from quoth_core import Embedder, InputError, ProviderError
from quoth_core._internal import EmbedderChoice, as_embedder
from quoth_core._records import as_text, folded

_BATCH = 64
_LONGEST_TEXT = 8000


class WordEmbedder:
    """Compares texts by their words and pieces of words. It needs no model."""

    name = "words:1"
    _DIMENSIONS = 1024

    def embed_many(self, texts: Sequence[str]) -> list[list[float]]:
        """Return each text's hashed features."""
        return [self._embed(folded(text)) for text in texts]

    def _embed(self, text: str) -> list[float]:
        vector = [0.0] * self._DIMENSIONS
        words = [f" {word} " for word in re.findall(r"\w+|\S", text)]
        for feature in {*words, *(w[at : at + 3] for w in words for at in range(len(w) - 2))}:
            code = zlib.crc32(feature.encode())
            vector[code % self._DIMENSIONS] += 1 if code >> 31 else -1
        return vector


class Embedding:
    """The embedder of some examples, which is loaded when it is first needed."""

    def __init__(self, choice: EmbedderChoice) -> None:
        self._lock = threading.Lock()
        self._loaded: dict[str | None, Embedder] = {}
        self._named: Embedder | None = None
        self._spec = choice if isinstance(choice, str) else None
        if isinstance(choice, str):
            self._named = self._load(choice)
        elif choice is False:
            self._named = WordEmbedder()
        elif choice is not None:
            self._named = as_embedder(choice)

    def record(self, embedder: Embedder, known: str | None) -> str:
        """Return what to store, so that the same embedder is used when none is named."""
        if known and json.loads(known)["name"] == embedder.name and not self._spec:
            return known
        return json.dumps({"name": embedder.name, "spec": self._spec})

    def choose(self, record: str | None) -> Embedder:
        """Return the embedder that was named, else the one on record, else the local one."""
        if self._named is not None:
            return self._named
        known = json.loads(record) if record else {"name": None, "spec": None}
        if known["name"] == WordEmbedder.name:
            return WordEmbedder()
        embedder = self._load(known["spec"])
        if known["name"] not in (None, embedder.name):
            raise InputError(
                f"These examples were embedded by {known['name']!r}. Pass that as embedder=, or "
                "pass another to embed them anew."
            )
        return embedder

    def _load(self, spec: str | None) -> Embedder:
        with self._lock:
            if spec not in self._loaded:
                if spec is None and not entry_points(group="quoth.embedders", name="local"):
                    raise InputError(
                        "Examples need an embedder. Install /path/to/quoth[learn], name one with "
                        "embedder=, or pass embedder=False to compare by words."
                    )
                self._loaded[spec] = as_embedder(spec or "local")
            return self._loaded[spec]

    def close(self) -> None:
        """Close the embedders that were loaded by name."""
        for embedder in self._loaded.values():
            getattr(embedder, "close", lambda: None)()


def text_of(arguments: dict[str, Any]) -> str:
    """Return the text by which inputs are compared. Embedders cut the end, so short parts lead."""
    parts = sorted((as_text(_without_media(value)) for value in arguments.values()), key=_by_length)
    return "\n".join(parts).strip()[:_LONGEST_TEXT].encode(errors="replace").decode() or "(empty)"


def _by_length(text: str) -> tuple[int, str]:
    return len(text), text


def _without_media(data: Any) -> Any:
    if isinstance(data, dict) and "media_type" in data:
        return data.get("name") or data.get("url") or data["media_type"]
    return [_without_media(item) for item in data] if isinstance(data, list) else data


def embed(embedder: Embedder, inputs: Sequence[dict[str, Any]]) -> Any:
    """Return an array with a unit vector for each mapping of arguments.

    Calls and examples are the same kind of text, so neither is embedded as a query.
    """
    import numpy as np

    blocks = []
    for start in range(0, len(inputs), _BATCH):
        texts = [text_of(arguments) for arguments in inputs[start : start + _BATCH]]
        block = np.asarray(embedder.embed_many(texts), dtype="<f4")
        if block.ndim != 2 or len(block) != len(texts) or not np.isfinite(block).all():
            raise ProviderError(
                f"The embedder {embedder.name!r} did not give a finite vector for each text."
            )
        blocks.append(block / np.maximum(np.linalg.norm(block, axis=1, keepdims=True), 1e-12))
    return np.concatenate(blocks)
