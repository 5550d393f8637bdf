"""kill -9 at every fault point of a run, and at random moments, on both databases."""

import itertools
import json
import random
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import pytest

from quoth import Inbox
from quoth_core._internal import SYNC, run_sync
from quoth_store._internal import Database, is_url
from quoth_store.testing import location, postgres_location  # noqa: F401
from quoth_workflow._internal import RunBrowser

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGKILL")


class Program:
    def __init__(self, process, database, folder):
        self.process, self.database, self.folder = process, database, folder
        with Database(database) as db:
            self.bookkeeping = db.read_sync(lambda tx: tx.tables())

    def lines(self, name):
        file = self.folder / name
        return file.read_text().splitlines() if file.exists() else []

    def recorded(self):
        """The effects whose success is on record."""
        with RunBrowser(self.database) as history:
            steps = history.steps("plan") if history.runs() else []
        results = [s.result for s in steps if s.kind in ("model", "tool") and s.state == "done"]
        effects = {result.get("text") or result.get("content") or "upload()" for result in results}
        return effects - {"no JSON"} | {"no JSON" for s in steps if s.handled}

    def run(self, point=0, seconds=0):
        """Whether it was killed. It may not repeat what was on record."""
        known, before = self.recorded(), len(self.lines("effects"))
        order = [self.database, str(self.folder), point, seconds]
        print(json.dumps(order), file=self.process.stdin, flush=True)
        code = int(self.process.stdout.readline())
        assert code in (0, -signal.SIGKILL)
        assert not known & set(self.lines("effects")[before:])
        with Database(self.database) as db:  # A server sees a moment later that its client died.
            deadline = time.monotonic() + 10
            while run_sync(db.held_owner_locks(SYNC)) and time.monotonic() < deadline:
                time.sleep(0.005)
        return code != 0

    def outcome(self):
        with Inbox(self.database) as inbox, RunBrowser(self.database) as history:
            requests = [(request.message, request.reply) for request in inbox.requests(None)]
            steps = sorted((step.position, step.name, step.state) for step in history.steps("plan"))
            status = history.run("plan").status
        calls = [(name, state) for _, name, state in steps if name != "model"]
        return self.lines("result"), set(self.lines("effects")), requests, sorted(calls), status

    def reset(self):
        for name in ("result", "effects", "points"):
            (self.folder / name).unlink(missing_ok=True)

        def forget(tx):
            # The index of words goes first, and takes the tables that SQLite made for it along.
            for table in ["quoth_request_words", *reversed(tx.tables())]:
                if table not in self.bookkeeping:
                    tx.execute(f"DROP TABLE IF EXISTS {table}")
            tx.execute("DELETE FROM quoth_migrations WHERE package <> 'store'")

        with Database(self.database) as db:
            db.write_sync(forget)


@pytest.fixture
def program(location, tmp_path):  # noqa: F811
    command = [sys.executable, Path(__file__).with_name("durable_program.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # An open database keeps its connections, which are slow to make. A file is left to recover.
    connected = Database(location) if is_url(location) else nullcontext()
    with connected, subprocess.Popen(command, text=True, **pipes) as process:
        yield Program(process, location, tmp_path)


@pytest.mark.slow
def test_a_kill_at_every_fault_point(program, location):  # noqa: F811
    assert not program.run()
    expected, points = program.outcome(), set(program.lines("points"))
    assert "<revise <methods><results><limits>>" in expected[0][0]
    assert len(program.lines("effects")) == len(program.recorded()) == 10
    commits = ["start", "step", "wait", "rejected", "finish"]
    if "://" not in str(location):  # On Postgres it may share the commit of a parallel step.
        commits.append("intent")
    assert points >= {f"workflow.{name}.{side}" for name in commits for side in ("before", "after")}
    for point in itertools.count(1):
        program.reset()
        if not program.run(point):
            break
        where = program.lines("points")[-1]
        assert not program.run()
        assert program.outcome() == expected, f"after a kill at point {point}, {where}"
    assert point > 40  # Steps that end together share a commit, so the number varies.


@pytest.mark.slow
def test_kills_at_random_moments(program):
    program.run()
    expected, chance, kills = program.outcome(), random.Random(4), 0
    program.reset()
    started = time.monotonic()
    program.run()
    whole = time.monotonic() - started
    for _ in range(10):
        program.reset()
        kills += sum(program.run(seconds=chance.uniform(0.05, 0.9) * whole) for _ in range(3))
        assert not program.run()
        assert program.outcome() == expected
    assert kills
