"""Runs that release 0.1 left unfinished resume, with the keys that they had."""

import json
import shutil
import sqlite3
from collections import defaultdict
from contextlib import closing

import pytest

from quoth import Inbox
from quoth_store.faults import fault_hooks
from quoth_store.testing import postgres_location
from quoth_workflow._internal import RunBrowser, RunControl

from .constructs import CONSTRUCTS, Crash, World, run
from .opening import opened
from .sample import SAMPLES

__all__ = ["postgres_location"]

RUNS = json.loads((SAMPLES / "0.1" / "constructs.json").read_text("utf-8"))
FAILING = defaultdict(tuple, gathers=("b", "f"))


@pytest.fixture
def file(tmp_path):
    return shutil.copy(SAMPLES / "0.1" / "constructs.db", tmp_path)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return opened(request, SAMPLES / "0.1" / "constructs.db")


@pytest.mark.parametrize("name", CONSTRUCTS)
async def test_each_resumes_from_each_of_its_effects(database, name):
    everything = [effect for effect, _ in RUNS[f"{name} done"]["effects"]]
    with Inbox(database) as inbox:
        for run_id, before in RUNS.items():
            if run_id.split()[0] != name:
                continue
            world, again = World(inbox), World(inbox)
            assert await run(database, run_id, world) == before["result"], run_id
            # Only an effect that was cut off, or had just failed, comes again, and with its key.
            cut_off = [] if run_id.endswith("done") else before["effects"][-1:]
            repeated = [effect for effect in world.effects if effect in before["effects"]]
            assert [e for e in repeated if e in cut_off or e[0] not in FAILING[name]] == cut_off
            new = [effect for effect in world.effects if effect not in repeated]
            assert sorted(effect for effect, _ in before["effects"] + new) == sorted(everything)
            assert (await run(database, run_id, again), again.effects) == (before["result"], [])


def test_they_are_listed_without_being_upgraded(file):
    with RunBrowser(file) as history:
        statuses = {found.id: found.status for found in history.runs(limit=1000)}
        assert [step.name for step in history.steps("errors done")][:2] == ["errors", "World.fail"]
    assert statuses == {run_id: "done" if "done" in run_id else "stopped" for run_id in RUNS}
    with closing(sqlite3.connect(file)) as db:
        assert db.execute("SELECT max(version) FROM quoth_migrations").fetchone() == (1,)


async def test_one_can_be_forked(file):
    with Inbox(file) as inbox:
        fork = RunControl(file).fork("gathers done", None, "gathers again")
        assert await run(file, fork, world := World(inbox)) == RUNS["gathers done"]["result"]
    assert [effect for effect, _ in world.effects] == ["b", "f"]


async def test_an_upgrade_that_is_cut_off_loses_nothing(file):
    def crash(point):
        if point == "store.migrate.before":
            raise Crash

    fault_hooks.append(crash)
    try:
        with pytest.raises(Crash):
            await run(file, "errors 2", None)
    finally:
        fault_hooks.remove(crash)
    assert await run(file, "errors 2", World(None)) == "after a"
