import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from quoth_memory import Memory
from quoth_memory.storage.filters import MessageFilter

WRITER = """
import sys
from conftest import Words
from quoth_memory import Memory
from quoth_store.faults import kill_at

location, vectors, name, point, number = sys.argv[1:]
if point:
    import quoth_memory.vectors.lance
    quoth_memory.vectors.lance._EXACT_ROWS = 6
    kill_at(int(number), point)
with Memory(location, embedder=Words(), vector_path=vectors) as memory:
    for number in range(8 if point else 4):
        print(memory.add(f"{name} says item{number}", name), flush=True)
        memory.reindex()
        hits = memory.search(f"{name} item{number}", name)
        assert hits and not hits.fallbacks, hits.fallbacks
"""


@pytest.fixture
def writer(request, spawn, tmp_path):
    def start(location, name, point="", number=0):
        prelude = f"import sys; sys.path.insert(0, {str(request.path.parents[1])!r})"  # conftest
        return spawn(WRITER, location, tmp_path / "vectors", name, point, number, prelude=prelude)

    return start


def with_vectors(memory):
    return len(memory._vectors.search(["says"], False, MessageFilter(), 999, []))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(
    ("point", "number"),
    [
        ("memory.add.before", 2),
        ("memory.vectors.written", 2),
        ("memory.vectors.compacting", 1),
        ("memory.vectors.indexing", 1),
    ],
)
def test_kill_9_loses_no_message(writer, opened, tmp_path, point, number):
    process = writer(tmp_path / "m.db", "ana", point, number)
    confirmed = set(map(int, process.stdout))
    assert process.wait() == -9 and confirmed
    memory = opened(tmp_path / "m.db", vector_path=tmp_path / "vectors")
    confirmed.add(memory.add("ana says more"))
    memory.reindex()
    assert {message.id for message in memory.messages()} == confirmed
    assert with_vectors(memory) == len(confirmed)


@pytest.mark.slow
def test_four_processes_on_one_database(writer, opened, location, tmp_path):
    processes = [writer(location, name) for name in ("ana", "ben", "cyd", "dee")]
    confirmed = {int(line) for process in processes for line in process.stdout}
    assert [process.wait() for process in processes] == [0] * 4
    assert len(confirmed) == 16
    assert with_vectors(opened(location, vector_path=tmp_path / "vectors")) == 16


@pytest.mark.parametrize("shared", [True, False])
def test_four_threads_on_one_database(words, location, tmp_path, shared):
    memories = [Memory(location, "s", words(), tmp_path / "v") for _ in range(1 if shared else 4)]

    def work(thread):
        memory = memories[thread % len(memories)]
        for number in range(20):
            message_id = memory.add(f"t{thread}n{number} says")
            hits = memory.search(f"t{thread}n{number}")
            assert not hits.fallbacks and message_id in [hit.message_id for hit in hits]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert with_vectors(memories[0]) == 80
    for memory in memories:
        memory.close()
