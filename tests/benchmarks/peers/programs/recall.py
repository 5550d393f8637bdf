"""The peers' retrieval. A search takes one conversation, and ranks its turns for each question."""

import warnings
from pathlib import Path

from quoth_memory import LocalEmbedder

DIMENSIONS = 384
LIMIT = 100


class Embedder:
    """Quoth's own, in the peers' words. Each turn's vector comes with it, to save time."""

    model = LocalEmbedder()

    def __init__(self, turns):
        self.known = {turn["line"]: turn["vector"] for turn in turns}

    def embed(self, text, purpose=None):
        return self.known.get(text) or self.model.embed_many([text])[0]

    def embed_batch(self, texts, purpose=None):
        return list(map(self.embed, texts))


def mem0():
    """Without its model step (`infer=False`), on its default store, an embedded Qdrant."""
    from fastembed import SparseTextEmbedding
    from mem0 import Memory
    from mem0.utils.spacy_models import get_nlp_full, get_nlp_lemma
    from spacy.lang.en import STOP_WORDS

    warnings.filterwarnings("ignore", "Payload indexes have no effect")
    # Without these or BM25, mem0 logs a warning and goes on with a weaker search.
    assert get_nlp_lemma() and get_nlp_full()

    def search(turns, questions, folder):
        store = {"path": str(Path(folder, "qdrant")), "embedding_model_dims": DIMENSIONS}
        history = str(Path(folder, "history.db"))
        config = {"vector_store": {"provider": "qdrant", "config": store}}
        with Memory.from_config(config | {"history_db_path": history}) as memory:
            memory.embedding_model = Embedder(turns)
            # This encoder's only download is a list of stop words, and spaCy has one at hand.
            memory.vector_store._bm25_encoder = SparseTextEmbedding(
                "Qdrant/bm25", folder, specific_model_path=folder, stopwords=STOP_WORDS
            )
            for turn in turns:
                message = {"role": turn["role"], "content": turn["line"]}
                memory.add([message], user_id="a", metadata={"turn": turn["id"]}, infer=False)
            assert any(memory.vector_store.keyword_search(q, top_k=1) for q in questions)
            found = (memory.search(q, top_k=LIMIT, filters={"user_id": "a"}) for q in questions)
            return [[hit["metadata"]["turn"] for hit in hits["results"]] for hits in found]

    return search


def sallm(roles=("user",), **options):
    """Indexes what `Agent.ask` does, but in one batch: a write for each turn takes minutes."""
    from sallm import Agent
    from sallm.memory.index import chunk_id
    from sallm.models import EmbeddingProfile

    def search(turns, questions, folder):
        agent = Agent(
            state_path=Path(folder, "state.db"),
            embedder=Embedder(turns),
            embedding_profile=EmbeddingProfile(dimensions=DIMENSIONS, top_k=LIMIT),
            retrieval_mode="raw",  # Its default prefix is for Qwen's embedder, and hurts MiniLM.
            **options,
        )
        session, sources = agent.session_id, {}
        for turn in (turn for turn in turns if turn["role"] in roles):
            for text in filter(agent.indexer.gate.accept, agent.chunker.chunk(turn["line"])):
                sources.setdefault(key := chunk_id(session, text), turn["id"])
                agent.repo.add_chunk(session, chunk_id=key, text=text)
        assert agent.indexer.flush_unindexed(session) == len(sources)
        ranked = [[sources[hit.id] for hit in agent._retrieve(q, "")[0]] for q in questions]
        agent.repo.close()
        return ranked

    return search


def sallm_hybrid():
    """Its best case: hybrid search, no gate, and the assistant's turns too."""
    return sallm(("user", "assistant"), search_mode="hybrid", memory_gate=False)
