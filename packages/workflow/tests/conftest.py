import asyncio

import pytest

from quoth_inbox import Inbox
from quoth_store.testing import location, postgres_location, spawn  # noqa: F401
from quoth_workflow import Workflow
from quoth_workflow._internal import RunBrowser


class Crash(BaseException):
    """Like a kill, it is no step's outcome."""


class World:
    """Effects that a test can count, and a run that it can interrupt and resume."""

    def __init__(self, database):
        self.database = database
        self.calls = []
        self.crash_at = None

    def did(self, name):
        if name == self.crash_at:
            raise Crash
        self.calls.append(name)

    async def do(self, name):
        self.did(name)
        return name

    async def fail(self, name):
        self.did(name)
        raise ValueError(name)

    async def run(self, function, *args, run_id="r", **options):
        async with asyncio.timeout(30), Workflow(self.database, run_id=run_id, **options):
            return await function(*args)

    async def crash(self, at, function, *args, **options):
        self.crash_at = at
        with pytest.raises(Crash):
            await self.run(function, *args, **options)
        self.crash_at = None

    async def resumed(self, function, *args):
        """The result after a crash at `do("end")`, which a replay of the finished run gives too."""
        await self.crash("end", function, *args)
        result = await self.run(function, *args)
        assert await self.run(function, *args) == result
        return result

    def info(self, run_id="r"):
        with RunBrowser(self.database) as history:
            return history.run(run_id)

    def steps(self, run_id="r"):
        with RunBrowser(self.database) as history:
            return history.steps(run_id, limit=10_000)

    async def until(self, condition):
        async with asyncio.timeout(20):
            while not (found := condition()):
                await asyncio.sleep(0.002)
        return found

    async def stop_when_waiting(self, count, function, *args, until=lambda: True):
        task = asyncio.create_task(self.run(function, *args))

        def is_waiting():
            with RunBrowser(self.database) as history:
                return any(run.owned and len(run.waits) == count for run in history.runs())

        await self.until(lambda: task.done() or (until() and is_waiting()))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task


@pytest.fixture
def world(location):  # noqa: F811
    with Workflow(location, run_id="earlier"):
        pass
    return World(location)


@pytest.fixture
def local(tmp_path):
    """A world on SQLite alone, for what has nothing to do with storage."""
    return World(tmp_path / "quoth.db")


@pytest.fixture
def inbox(location):  # noqa: F811
    with Inbox(location) as inbox:
        yield inbox
