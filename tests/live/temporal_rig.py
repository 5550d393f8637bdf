"""A database, a task queue and workers for one test."""

import asyncio
import os
import signal
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psycopg
import pytest
from temporalio.client import Client
from temporalio.service import RPCError

from quoth import Inbox
from quoth_store.testing import postgres_location, postgres_server
from quoth_workflow._internal import RunBrowser
from quoth_workflow.temporal.sending import workflow_id

from .temporal_program import Program

__all__ = ["address", "postgres_location", "postgres_server", "rig"]

ROOT = Path(__file__).parents[2]
PATIENCE = 120


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while True:
            found = condition()
            if found := await found if asyncio.iscoroutine(found) else found:
                return found
            await asyncio.sleep(0.05)


async def result(run):
    return await asyncio.wait_for(run.result(), PATIENCE)


class Rig(Program):
    def __init__(self, url, address, folder, **options):
        self.url, self.address, self.queue = url, address, uuid.uuid4().hex
        super().__init__(url, address, self.queue, folder, **options)
        self.inbox = Inbox(url)
        self.processes = {}
        self._tasks = []

    async def start(self, entry, *args, id="r", **kwargs):
        return await self.app.run(entry, id).start(*args, **kwargs)

    def work(self, app=None, slots=10):
        """A worker in this process."""
        self._tasks.append(asyncio.create_task((app or self.app).work(slots=slots, grace=0)))

    async def rest(self):
        """Stop the workers in this process."""
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        ends = await asyncio.gather(*tasks, return_exceptions=True)
        assert all(isinstance(end, asyncio.CancelledError) for end in ends), ends

    async def spawn(self, count, *options):
        """That many `quoth worker` processes, once they are working."""
        settings = "\n".join([self.url, self.address, self.queue, str(self.world.folder)])
        for _ in range(count):
            path = self.world.folder / f"worker-{len(self.processes)}.log"
            with path.open("w") as log:
                process = subprocess.Popen(
                    [sys.executable, "-m", "quoth", "worker", Program.__module__, *options],
                    cwd=ROOT,
                    env=os.environ | {"TEMPORAL_PROGRAM": settings},
                    stderr=log,
                )
            process.log = path.read_text
            self.processes[process.pid] = process
        new = list(self.processes.values())[-count:]
        await until(lambda: all(p.poll() or "Working on" in p.log() for p in new))
        assert not any(p.poll() for p in new), [p.log() for p in new]
        return new

    async def holder(self, step):
        """The process in which that step first began."""
        return self.processes[int((await until(lambda: self.world.effects(step)))[0][1])]

    def sql(self, query, *values):
        with psycopg.connect(self.url) as connection:
            return connection.execute(query, values).fetchall()

    def info(self, run_id="r"):
        with RunBrowser(self.url) as history:
            return history.run(run_id)

    async def suspended(self, count=1):
        """The open requests, once that many runs wait for them and hold no worker."""
        waiting = """SELECT DISTINCT token FROM quoth_job_waits JOIN quoth_requests
            USING (channel) WHERE status = 'pending'"""
        await until(lambda: len(self.sql(waiting)) == count)
        return [channel for channel, _ in self.inbox.pending()]

    async def handle(self, run_id="r"):
        """The run's workflow in Temporal."""
        [(token,)] = self.sql("SELECT token FROM quoth_runs WHERE id = %s", run_id)
        return (await Client.connect(self.address)).get_workflow_handle(workflow_id(run_id, token))

    async def closed(self, handle=None):
        """How that workflow ended."""
        handle = handle or await self.handle()

        async def status():
            name = (await handle.describe()).status.name
            return name not in ("RUNNING", "CONTINUED_AS_NEW") and name

        return await until(status)


@asynccontextmanager
async def rigged(*args, **options):
    rig = Rig(*args, **options)
    try:
        yield rig
    finally:
        for process in rig.processes.values():
            process.send_signal(signal.SIGKILL)
            process.wait()
            print(process.log())
        await rig.rest()
        rig.inbox.close()
        rig.app.close()


@pytest.fixture
def address(setting):
    return setting("QUOTH_TEST_TEMPORAL_ADDRESS")


@pytest.fixture
async def rig(address, postgres_location, tmp_path):
    async with rigged(postgres_location, address, tmp_path, timeout=12, retries=1) as rig:
        yield rig
        for (run_id,) in rig.sql("SELECT run_id FROM quoth_jobs WHERE ended IS NULL"):
            with suppress(RPCError):
                await (await rig.handle(run_id)).terminate()
