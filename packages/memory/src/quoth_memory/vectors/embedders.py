"""Chooses a scope's embedder, keeps it on record, and checks what it returns."""

import json
from collections.abc import Sequence
from functools import cache, partial
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from quoth_core import Embedder, load_embedder
from quoth_core._internal import EmbedderChoice, as_embedder

from ..errors import EmbedderError
from ..text.surrogates import replace_surrogates
from .in_memory import normalize
from .local_embedder import LocalEmbedder
from .time_limit import TimeLimit

EMBED_BATCH = 64


class EmbedderChooser:
    """Picks and loads the embedder: the one that was named, else on record, else the local one."""

    def __init__(self, choice: EmbedderChoice) -> None:
        self.disabled = choice is False
        self._named: Embedder | None = None
        self._loaded: dict[str | None, Embedder] = {}
        if choice is not None and choice is not False:
            self._named = as_embedder(choice)
            if isinstance(choice, str):  # It was made here, so it is closed here.
                self._loaded[None] = self._named

    def choose(self, record: str | None) -> Embedder:
        """Return the embedder to use, given the one on record, or raise `EmbedderError`."""
        if self._named is not None:
            return self._named
        if self.disabled:
            raise EmbedderError("This memory was opened with embedder=False.")
        name = json.loads(record)["name"] if record else None
        if name not in self._loaded:
            embedder = _load_from_record(json.loads(record)) if record else _local_embedder()
            self._loaded[name] = self._loaded[embedder.name] = embedder
        return self._loaded[name]

    def close(self) -> None:
        """Close the embedders that were made here."""
        for embedder in self._loaded.values():
            if close := getattr(embedder, "close", None):
                close()


def _local_embedder() -> Embedder:
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise EmbedderError(
            "No embedder is installed. Install /path/to/quoth[memory] (from Python 3.15 on, also "
            "onnxruntime), or pass embedder=."
        )
    return LocalEmbedder()


def _load_from_record(record: dict[str, Any]) -> Embedder:
    if recipe := record["load"]:
        embedder = load_embedder(recipe["kind"], model=recipe["model"], api_base=recipe["api_base"])
        if embedder.name == record["name"]:
            return embedder
    raise EmbedderError(
        f"The index was made by {record['name']!r}, which cannot be loaded by its name. "
        "Pass it as embedder=, or pass another to rebuild the index."
    )


@cache
def _registered_name(module: str, class_name: str) -> str | None:
    """Return the name of an embedder's entry point. Finding it reads every installed package."""
    origin = (module.split(".")[0], class_name)
    points = entry_points(group="quoth.embedders")
    return next((p.name for p in points if (p.module.split(".")[0], p.attr) == origin), None)


def embedder_record(embedder: Embedder, dimensions: int) -> str:
    """Return the JSON that identifies an embedder's vectors and says how to load it again."""
    kind = _registered_name(type(embedder).__module__, type(embedder).__name__)
    address = getattr(embedder, "api_base", None) or getattr(embedder, "base_url", None)
    address = str(address) if address else None
    parts = urlsplit(address or "")
    recipe = None
    if kind and not (parts.username or parts.query):  # Those may be secrets.
        recipe = {"kind": kind, "model": getattr(embedder, "model", None), "api_base": address}
    return json.dumps({"name": embedder.name, "dimensions": dimensions, "load": recipe})


def embed(
    embedder: Embedder, texts: Sequence[str], limit: TimeLimit, *, as_query: bool = False
) -> Any:
    """Return an array with one unit vector for each text, or raise `EmbedderError`."""
    import numpy as np

    texts = [replace_surrogates(text) for text in texts]
    embed_query = getattr(embedder, "embed_query", None) if as_query else None
    if type(embedder) is LocalEmbedder:  # It cannot hang, and its first call may be a download.
        limit = TimeLimit()

    def vectors_of(batch: list[str]) -> list[Any]:
        return list(map(embed_query, batch) if embed_query else embedder.embed_many(batch))

    try:
        vectors = []
        for start in range(0, len(texts), EMBED_BATCH):
            batch = texts[start : start + EMBED_BATCH]
            vectors += limit.call(embedder.name, partial(vectors_of, batch), len(batch))
        array = np.array(vectors, dtype=np.float32)
    except EmbedderError:
        raise
    except Exception as error:
        raise EmbedderError(f"The embedder {embedder.name!r} failed: {error}") from error
    if (
        array.ndim != 2
        or len(array) != len(texts)
        or not array.size
        or not np.isfinite(array).all()
    ):
        raise EmbedderError(
            f"The embedder {embedder.name!r} must return one vector of finite numbers for each of "
            f"{len(texts)} texts, but returned the shape {array.shape}."
        )
    return normalize(array)
