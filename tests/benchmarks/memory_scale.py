"""Search time, disk and memory as a scope grows.

    python -m tests.benchmarks.memory_scale [search|trickle|import]

Messages are made of words drawn by Zipf's law, and a text's vector is the sum of random vectors of
its words, so that embedding costs next to nothing and vectors still lie in clusters.
"""

import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from quoth.memory import Memory

from .rounds import compare, timed

_seed = random.Random(0)
WORDS = ["".join(_seed.choices("bcdfgklmnprstvaeiou", k=7)) for _ in range(20_000)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(10, len(WORDS) + 10)))


class SumOfWords:
    name = "sum-of-words"

    def __init__(self):
        vectors = np.random.default_rng(0).standard_normal((len(WORDS), 384), dtype=np.float32)
        self.vectors = dict(zip(WORDS, vectors, strict=True))

    def embed_many(self, texts):
        default = self.vectors[WORDS[0]]
        return [sum(self.vectors.get(word, default) for word in text.split()) for text in texts]


def sentences(count, length=20, seed=1):
    chance = random.Random(seed)
    return [" ".join(chance.choices(WORDS, cum_weights=ZIPF, k=length)) for _ in range(count)]


QUERIES = sentences(20, length=5, seed=2)


def write_messages(folder, count):
    file = folder / f"{count}.jsonl"
    with file.open("w") as lines:
        for number, text in enumerate(sentences(count)):
            print(json.dumps({"text": text, "session_id": f"s{number // 50}"}), file=lines)
    return file


def bulk_load(file):
    memory = Memory(file.with_suffix("") / "memory.db", embedder=SumOfWords())
    memory.import_file(file)
    memory.reindex()
    return memory


def searching(search):
    queries = itertools.cycle(QUERIES)
    return timed(lambda: search(next(queries)), repeat=len(QUERIES))


def hybrid(memory):
    def search(query):
        hits = memory.search(query)
        assert hits and not hits.fallbacks, hits.fallbacks

    return searching(search)


def plain_lancedb(folder, count):
    import lancedb
    import pyarrow as pa
    from lancedb.index import FTS, IvfSq

    embedder, texts = SumOfWords(), sentences(count)
    vectors = pa.FixedSizeListArray.from_arrays(np.ravel(embedder.embed_many(texts)), 384)
    table = lancedb.connect(folder).create_table("t", pa.table({"text": texts, "vector": vectors}))
    table.create_index("vector", config=IvfSq("cosine"))
    table.create_index("text", config=FTS())

    def search(query):
        [vector] = embedder.embed_many([query])
        found = table.search(query_type="hybrid").vector(vector).text(query)
        found.distance_type("cosine").limit(10).to_arrow()

    return searching(search)


def search(folder):
    small, large = (bulk_load(write_messages(folder, count)) for count in (10_000, 100_000))
    with small, large:
        at_scale = {"Quoth, 100,000 messages": hybrid(large)}
        compare("Search by size", {"Quoth, 10,000 messages": hybrid(small), **at_scale})
        plain = {"LanceDB hybrid, indexed, 100,000": plain_lancedb(folder / "plain", 100_000)}
        compare("Search against the floor", plain | at_scale)


def trickle(folder, count=2000):
    def size(name):
        return sum(file.stat().st_size for file in (folder / name).rglob("*") if file.is_file())

    with Memory(folder / "single" / "memory.db", embedder=SumOfWords()) as single:
        for number, text in enumerate(sentences(count)):
            single.add(text, f"s{number // 50}")
            single.search(QUERIES[number % len(QUERIES)])
        with bulk_load(write_messages(folder, count)) as bulk:
            contenders = {"bulk load": hybrid(bulk), "single adds": hybrid(single)}
            compare(f"Search after {count:,} messages", contenders)
            sizes = {"bulk load": lambda: size(str(count)), "single adds": lambda: size("single")}
            compare("Disk while open", sizes, rounds=1, unit="MB", scale=1e-6)
    compare("Disk once closed", sizes, rounds=1, unit="MB", scale=1e-6)


def peak_of_import(folder):
    import resource

    file, start = write_messages(folder, 100_000), time.perf_counter()
    load = f"from {__spec__.name} import *; bulk_load(Path({str(file)!r})).close()"
    subprocess.run([sys.executable, "-c", load], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"Import of 100,000 messages: {time.perf_counter() - start:.0f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    parts = {"import": peak_of_import, "search": search, "trickle": trickle}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
