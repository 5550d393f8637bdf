"""An embedder that runs in this process, through ONNX."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from quoth_core._internal import require

from .errors import EmbedderError

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_WINDOW = 254  # The model was made for 256 tokens, of which two mark the start and the end.


class LocalEmbedder:
    """all-MiniLM-L6-v2, or another mean-pooled BERT model: a Hugging Face name or a folder.

    The model is downloaded and loaded on first use. A text that is longer than the model's window
    is embedded window by window and averaged, so none of it is lost.
    """

    def __init__(
        self, model: str = DEFAULT_MODEL, *, weights: str = "onnx/model_quantized.onnx"
    ) -> None:
        self.model = model
        self._weights = weights
        self._lock = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    @property
    def name(self) -> str:
        """Identifies the vectors."""
        return f"local:{self.model}"

    def embed_many(self, texts: Sequence[str]) -> list[list[float]]:
        """One vector of length 1 per text."""
        # One text at a time: padding costs more than batching saves, and with 8-bit weights a
        # vector would depend on the rest of its batch.
        return [self._embed(text) for text in texts]

    def _embed(self, text: str) -> list[float]:
        import numpy as np

        tokenizer, session = self._load()
        first, *tokens, last = tokenizer.encode(text).ids
        total: Any = 0
        for start in range(0, len(tokens) or 1, _WINDOW):
            ids = np.array([[first, *tokens[start : start + _WINDOW], last]], dtype=np.int64)
            known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            inputs = {wanted.name: known[wanted.name] for wanted in session.get_inputs()}
            total += session.run(None, inputs)[0][0].sum(axis=0)
        vector: list[float] = (total / np.linalg.norm(total)).tolist()
        return vector

    def _load(self) -> tuple[Any, Any]:
        with self._lock:
            if self._loaded is None:
                runtime = require("onnxruntime", "memory")
                options = runtime.SessionOptions()
                # Spinning threads would take the cores from a chat model that runs beside this one.
                options.add_session_config_entry("session.intra_op.allow_spinning", "0")
                weights = model_file(self.model, self._weights)
                session = runtime.InferenceSession(weights, options, ["CPUExecutionProvider"])
                self._loaded = load_tokenizer(self.model), session
            return self._loaded


def load_tokenizer(model: str) -> Any:
    """A model's tokenizer, without the padding and cutting that its file may ask for."""
    import json

    settings = json.loads(Path(model_file(model, "tokenizer.json")).read_bytes())
    settings.update(padding=None, truncation=None)
    return require("tokenizers", "memory").Tokenizer.from_str(json.dumps(settings))


def model_file(model: str, name: str) -> str:
    """The path of one of a model's files. The hub is only asked for what is not on disk."""
    if (path := Path(model, name)).is_file():
        return str(path)
    hub = require("huggingface_hub", "memory")
    try:
        cached = hub.try_to_load_from_cache(model, name)
        return cached if isinstance(cached, str) else str(hub.hf_hub_download(model, name))
    except Exception as error:
        raise EmbedderError(
            f"Could not get {name} of the model {model!r}: {error} "
            "Check the name and the connection, or pass a folder that holds the model."
        ) from error
