"""The size on disk of a run in which one session calls a tool that returns 1 KB, many times."""

import asyncio
import random
import tempfile
from pathlib import Path

from quoth import Session, Workflow, workflow
from quoth.testing import ScriptedProvider, tool_call


def read_page(number: int) -> str:
    """Read a page."""
    return random.Random(number).randbytes(512).hex()


@workflow
async def read_all(session, pages):
    return await session.arun("Read every page.", max_turns=pages + 1)


async def journal_size(pages):
    """Bytes, in all the files that the run leaves."""
    script = [*(tool_call("read_page", number=number) for number in range(pages)), "Done."]
    session = Session(ScriptedProvider(script), [read_page])
    with tempfile.TemporaryDirectory() as folder:
        async with Workflow(Path(folder, "runs.db"), run_id="reading"):
            assert await read_all(session, pages) == "Done."
        return sum(file.stat().st_size for file in Path(folder).iterdir())


if __name__ == "__main__":
    for pages in (100, 1000):
        print(f"{pages:>6,} tool steps {asyncio.run(journal_size(pages)) / 1e6:>8.2f} MB")
