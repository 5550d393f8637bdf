"""The peers' retrieval. A search takes one conversation, and ranks its turns for each question."""

from functools import cache
from pathlib import Path
from types import SimpleNamespace

from quoth_memory import LocalEmbedder

DIMENSIONS = 384
LIMIT = 100

minilm = LocalEmbedder()


@cache
def embed(text, purpose=None):
    return minilm.embed_many([text])[0]


EMBEDDER = SimpleNamespace(
    embed=embed, embed_batch=lambda texts, purpose=None: minilm.embed_many(texts)
)


def mem0():
    """Without its model step (`infer=False`), on its default store, an embedded Qdrant."""
    from fastembed import SparseTextEmbedding
    from mem0 import Memory
    from mem0.utils.spacy_models import get_nlp_full, get_nlp_lemma
    from spacy.lang.en import STOP_WORDS

    # Without these or BM25, mem0 logs a warning and goes on with a weaker search.
    assert get_nlp_lemma() and get_nlp_full()

    def search(turns, questions, folder):
        store = {"path": str(Path(folder, "qdrant")), "embedding_model_dims": DIMENSIONS}
        history = str(Path(folder, "history.db"))
        config = {"vector_store": {"provider": "qdrant", "config": store}}
        with Memory.from_config(config | {"history_db_path": history}) as memory:
            memory.embedding_model = EMBEDDER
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
            embedder=EMBEDDER,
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
