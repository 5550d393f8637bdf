"""How much of each question's evidence a search finds, and how much of it reaches a prompt.

    python -m tests.benchmarks.recall FILE [--mode hybrid|dense|lexical] [--plain] [--db URL]

FILE is a JSON list of conversations. Each has `turns` (`id`, `session`, `at`, `role`, `speaker`,
`text`) and `questions` (`text`, and `evidence`: ids of turns). No chat model is called.
"""

import argparse
import json
import math
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean

from quoth.memory import LocalEmbedder, Memory, RetrievalConfig


def line(turn):
    return f"{turn['speaker']}: {turn['text']}" if turn["speaker"] else turn["text"]


def quoth(turns, questions, folder, embedder, mode, db=None):
    """For each question: the turns in rank order, and those that a default prompt recalls."""
    config = RetrievalConfig(search_mode=mode)
    embedder = False if mode == "lexical" else embedder
    with Memory(db or folder / "memory.db", folder.name, embedder, retrieval=config) as memory:
        ids = {
            memory.add(t["text"], t["session"], t["role"], t["speaker"], t["at"]): t["id"]
            for t in turns
        }
        for question in questions:
            hits = memory.search(question, limit=100)
            if hits.fallbacks:
                raise SystemExit(hits.fallbacks[0])
            sent = memory.pack(question).receipt.recalled
            yield [ids[hit.message_id] for hit in hits], [ids[s.message_id] for s in sent]
        memory.forget(scope=memory.scope)


def lancedb(turns, questions, folder, embedder, mode):
    """Plain hybrid search with rank fusion, over whole turns."""
    import lancedb
    from lancedb.index import FTS

    texts = [line(turn) for turn in turns]
    rows = zip(turns, texts, embedder.embed_many(texts), strict=True)
    data = [{"id": turn["id"], "text": text, "vector": vector} for turn, text, vector in rows]
    table = lancedb.connect(folder).create_table("turns", data)
    table.create_index("text", config=FTS())
    for question, vector in zip(questions, embedder.embed_many(questions), strict=True):
        search = table.search(query_type="hybrid").vector(vector).text(question.replace('"', " "))
        yield search.limit(100).to_arrow()["id"].to_pylist(), None


def measure(file, embedder, system=quoth, mode="hybrid"):
    """Percentages of the evidence, as means over the questions."""
    shares = {"within 800 tokens": [], "first 10": [], "in the default prompt": []}
    for conversation in json.loads(Path(file).read_bytes()):
        turns, questions = conversation["turns"], conversation["questions"]
        cost = {turn["id"]: math.ceil(len(line(turn)) / 4) for turn in turns}
        with tempfile.TemporaryDirectory() as folder:
            asked = [question["text"] for question in questions]
            results = list(system(turns, asked, Path(folder), embedder, mode))
        for question, (ranked, sent) in zip(questions, results, strict=True):
            ranked, evidence = list(dict.fromkeys(ranked)), set(question["evidence"])
            left = 800
            fitting = [turn for turn in ranked if (left := left - cost[turn]) >= 0]
            for found, values in zip((fitting, ranked[:10], sent), shares.values(), strict=True):
                if found is not None:
                    values.append(len(evidence.intersection(found)) / len(evidence))
    return {name: round(100 * mean(values), 1) for name, values in shares.items() if values}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file")
    parser.add_argument("--mode", choices=["hybrid", "dense", "lexical"], default="hybrid")
    parser.add_argument("--plain", action="store_true", help="measure plain LanceDB instead")
    parser.add_argument("--db", help="a Postgres URL, in place of a new SQLite file")
    options = parser.parse_args()
    system = lancedb if options.plain else partial(quoth, db=options.db)
    for name, share in measure(options.file, LocalEmbedder(), system, options.mode).items():
        print(f"{name:<24}{share:>6}")
