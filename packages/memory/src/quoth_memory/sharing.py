"""Opens the memories of many scopes, as a server does, at the cost of one embedder and store."""

import os
from contextlib import ExitStack
from typing import Any

from quoth_core._internal import EmbedderChoice
from quoth_store._internal import Database

from .config import RetrievalConfig
from .memory import Memory
from .types import VectorStore
from .vectors.default_store import default_store
from .vectors.embedders import EmbedderChooser


class SharedMemories:
    """The scopes of one database, which share an embedder and a vector store.

    The arguments are those of `Memory`. Close this, and not the memories that it opens.
    """

    def __init__(
        self,
        db: Database,
        embedder: EmbedderChoice,
        vector_path: str | os.PathLike[str] | None,
        vector_store: VectorStore | None,
    ) -> None:
        with ExitStack() as owned:
            self._chooser = EmbedderChooser(embedder)
            owned.callback(self._chooser.close)
            if vector_store is None:
                vector_store = default_store(db, vector_path)
                owned.callback(getattr(vector_store, "close", lambda: None))
            self._db, self._store, self._owned = db, vector_store, owned.pop_all()

    def open(self, scope: str, retrieval: RetrievalConfig, provider: Any) -> Memory:
        """Return the memory of one scope."""
        return Memory(
            self._db,
            scope,
            self._chooser,  # type: ignore[arg-type]
            vector_store=self._store,
            retrieval=retrieval,
            provider=provider,
        )

    def close(self) -> None:
        """Close the embedders and the store that were made here."""
        self._owned.close()
