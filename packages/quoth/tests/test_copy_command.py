import asyncio
import json

from quoth_inbox import Inbox
from quoth_memory import Memory
from quoth_store._internal import Database, Schema
from quoth_store.testing import postgres_location as target  # noqa: F401
from quoth_workflow import Workflow, workflow


async def test_an_unfinished_run_goes_on_in_postgres(quoth, tmp_path, target):  # noqa: F811
    drafts = []

    async def write():
        drafts.append("A\x00plan")
        return drafts[-1]

    @workflow
    async def review(inbox):
        draft = await write()
        return draft, await inbox.request(draft, output_type=bool)

    async def run(location):
        with Inbox(location) as inbox:
            async with Workflow(location, run_id="paper"):
                return await review(inbox)

    with Inbox(source := tmp_path / "old.db") as inbox:
        running = asyncio.create_task(run(source))
        while not inbox.pending():
            assert not running.done(), running.result()
            await asyncio.sleep(0.001)
        assert "Stop the programs" in quoth("copy", source, target).err
        running.cancel()
        await asyncio.wait([running])
        [(address, _)] = inbox.pending()

    counts = json.loads(quoth("copy", source, target, "--json").out)
    assert (counts["quoth_requests"], counts["quoth_runs"]) == (1, 1)
    assert quoth("inbox", "reply", address, "true", "--db", target).status == 0
    assert await run(target) == ("A\x00plan", True)
    assert len(drafts) == 1
    assert "already has rows" in quoth("copy", source, target).err


def test_tables_of_an_unknown_package_stop_the_copy(quoth, tmp_path, target):  # noqa: F811
    Database(tmp_path / "old.db", Schema("future", [lambda tx: None])).close()
    assert "tables of 'future'" in quoth("copy", tmp_path / "old.db", target).err


class Topics:
    """Embeds a text as being about animals or about something else."""

    name = "topics"

    def embed_many(self, texts):
        return [[1.0, 0.0] if "cat" in text or "pet" in text else [0.0, 1.0] for text in texts]


def test_memory_rebuilds_its_indexes_in_postgres(quoth, tmp_path, target):  # noqa: F811
    def best(memory, query):
        return memory.search(query, limit=1)[0].text

    with Memory(tmp_path / "old.db", embedder=Topics()) as memory:
        for number, text in enumerate(["My cat is Miso.", "My code is P-42.", "I live in Graz."]):
            last = memory.add(text, session_id=str(number))
        memory.reindex()
    assert quoth("copy", tmp_path / "old.db", target).status == 0
    with Memory(target, embedder=Topics()) as memory:
        assert best(memory, "pet") == "My cat is Miso."
        assert best(memory, "code") == "My code is P-42."
        assert memory.add("I like tea.", session_id="0") != last
        assert best(memory, "tea") == "I like tea."
