"""Workers and starters that are killed, a disk that is full, and a file that is locked."""

import itertools
import logging
import random
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing

import pytest

from quoth_core._internal import ASYNC
from quoth_store import DatabaseUnavailableError
from quoth_store import database as store
from quoth_store._internal import Database
from quoth_workflow import workflow
from quoth_workflow._internal import SCHEMA, RunBrowser, RunControl
from quoth_workflow.embedded import worker
from quoth_workflow.jobs import crashes
from quoth_workflow.jobs import table as jobs
from quoth_workflow.jobs import worker as any_worker

PROGRAM = """
import asyncio, os, signal, sys
from quoth_inbox import Inbox
from quoth_store.faults import fault_hooks, kill_at
from quoth_workflow import App, begin_anew, workflow
from quoth_workflow.jobs import attempts, suspension, worker

path = sys.argv[1]
app, inbox = App(path), Inbox(path)
attempts._FIRST_PAUSE = suspension._SETTLING = 0.001
worker.IDLE = 0.02

async def effect(name: str) -> str:
    with open(path + ".effects", "a") as file:
        file.write(name + "\\n")
    return name

async def fail_once(name: str) -> None:
    if not os.path.exists(f"{path}.{name}"):
        open(f"{path}.{name}", "w").close()
        raise OSError("Not yet.")

@app.entry
@workflow
async def child(name: str) -> str:
    return await effect(f"{name} child")

@app.entry(key="name")
@workflow
async def order(name: str, is_new: bool = True) -> list[str]:
    if is_new:
        begin_anew(name, False)
    first = await effect(f"{name} first")
    await fail_once(name)
    reply = await inbox.request(name)
    below = await (await app.run(child).start(name)).result()
    return [first, reply, below, await effect(f"{name} last")]

@app.entry
@workflow
async def steps(name: str) -> list[str]:
    return [await effect(f"{name} {number}") for number in range(5)]

@app.entry
@workflow
async def fatal() -> str:
    await effect("before the end")
    if not os.path.exists(path + ".mended"):
        os.kill(os.getpid(), signal.SIGKILL)
    return "mended"

def count(condition):
    sql = f"SELECT count(*) FROM quoth_jobs WHERE {condition}"
    return app._connection._db.read_sync(lambda tx: tx.value(sql))

async def finish_all():
    async with app.worker():
        print("up")
        while count("ended IS NULL"):
            if count("state = 'waiting'"):
                for address, name in inbox.pending():
                    inbox.reply(address, f"{name} approved")
            await asyncio.sleep(0.002)
"""
FINISH_ALL = "asyncio.run(finish_all())"
COUNT_ENDINGS = """
CREATE TABLE endings (run_id);
CREATE TRIGGER count_endings AFTER UPDATE OF ended ON quoth_jobs
BEGIN INSERT INTO endings VALUES (new.run_id); END
"""


class Site:
    """A database for PROGRAM, with the effects of its steps and each ending of a run on record."""

    def __init__(self, path, spawn):
        self.path, self._spawn, self._known = path, spawn, []
        Database(path, SCHEMA).close()
        with closing(sqlite3.connect(path)) as file:
            file.executescript(COUNT_ENDINGS)
        self._effects = path.with_name(f"{path.name}.effects")
        self._effects.touch()

    def run(self, script=FINISH_ALL):
        return self._spawn(script, self.path, prelude=PROGRAM)

    def sql(self, query):
        with closing(sqlite3.connect(self.path)) as file:
            return [value for (value,) in file.execute(query)]

    def effects(self):
        return self._effects.read_text().splitlines()

    def note_what_is_recorded(self):
        done = "SELECT outcome FROM quoth_steps WHERE name = 'effect' AND state = 'done'"
        recorded = {outcome.strip('"') for outcome in self.sql(done)}
        self._known.append((recorded, len(self.effects())))

    def results(self):
        """The results by run, once it is sure that each ended once and no step ran again."""
        for recorded, position in self._known:
            assert recorded.isdisjoint(self.effects()[position:])
        with RunBrowser(self.path) as history:
            runs = history.runs(limit=1000, results=True)
        assert sorted(self.sql("SELECT run_id FROM endings")) == sorted(run.id for run in runs)
        return {run.id if run.parent is None else "child": run.result for run in runs}


@pytest.fixture
def site(tmp_path, spawn):
    return Site(tmp_path / "quoth.db", spawn)


@pytest.mark.slow
@pytest.mark.parametrize("which", ["sample", pytest.param("rest", marks=pytest.mark.slow)])
def test_a_starter_and_a_worker_are_killed_at_every_fault_point(site, spawn, which):
    start = "app.run(order, 'a').start_sync('a')\nprint('started')\n"
    names = ["a first", "a approved", "a child", "a last"]
    passed = Counter(
        site.run(f"fault_hooks.append(print)\n{start}{FINISH_ALL}").stdout.read().split()
    )
    del passed["started"], passed["up"]
    assert {"job.start.before", "job.anew.after", "job.fail.after"} < set(passed)
    for point in ("job.claim.before", "job.claim.after"):  # It also looks when there is no run.
        passed[point] = min(passed[point], 12)
    for point, times in passed.items():
        sample = (
            {1}
            if point.startswith(("job.", "workflow.finish")) and point.endswith(".after")
            else set()
        )
        for number in sample if which == "sample" else set(range(1, times + 1)) - sample:
            each = Site(site.path.with_name(f"{point}-{number}.db"), spawn)
            victim = each.run(f"kill_at({number}, {point!r})\n{start}{FINISH_ALL}")
            assert victim.wait() == -signal.SIGKILL or number > 1
            each.note_what_is_recorded()
            again = "" if "started" in victim.stdout.read() else start
            assert each.run(f"{again}{FINISH_ALL}").wait() == 0
            assert each.results() == {"a": names, "child": "a child"}, (point, number)
            assert len(each.effects()) <= 4
            assert len(each.sql("SELECT 1 FROM quoth_requests")) == 1


def test_workers_and_starters_are_killed_at_seeded_moments(site):
    chance, started = random.Random(0), []
    starter = """
        for number in range(20):
            print(app.run(steps, f"{batch}-{number}").start_sync(f"{batch}-{number}").id)
        sys.stdin.read()
    """
    for batch in range(4):
        processes = [site.run(f"\n        batch = {batch}{starter}")]
        started.append(processes[0].stdout.readline().strip())
        processes += [site.run("asyncio.run(app.work(slots=3))") for _ in range(2)]
        wanted = len(site.effects()) + chance.randrange(1, 5)
        while len(site.effects()) < wanted:
            time.sleep(0.001)
        for process in chance.sample(processes, 3):
            time.sleep(chance.uniform(0, 0.01))
            process.kill()
            process.wait()
        started += processes[0].stdout.read().split()
        site.note_what_is_recorded()
    assert site.run().wait() == 0
    results = site.results()
    assert set(started) <= results.keys()
    assert results == {name: [f"{name} {number}" for number in range(5)] for name in results}


@pytest.mark.slow
def test_a_living_worker_takes_over_from_one_that_dies(site):
    dying = site.run("""
        kill_at(4, "workflow.step")
        app.run(steps, "a").start_sync("a")
        def pause_once(point):
            if point == "job.claim.after":
                fault_hooks.remove(pause_once)
                input("mine\\n")
        fault_hooks.append(pause_once)
        asyncio.run(app.work())
    """)
    assert dying.stdout.readline() == "mine\n"
    living = site.run()
    assert (living.stdout.readline(), site.effects()) == ("up\n", [])
    print("go on", file=dying.stdin)
    assert (dying.wait(), living.wait()) == (-signal.SIGKILL, 0)
    assert site.effects() == site.results()["a"] == [f"a {number}" for number in range(5)]


def test_a_run_that_keeps_killing_its_worker_is_set_aside_and_no_other_is(site):
    site.run("""
        app.run(fatal, "fatal").start_sync()
        for name in "abc":
            app.run(order, name).start_sync(name)
    """).wait()
    deaths = list(itertools.islice(iter(lambda: site.run().wait(), 0), 20))
    assert deaths == [-signal.SIGKILL] * 5
    with RunBrowser(site.path) as history:
        [failed] = history.runs("failed")
    assert failed.id == "fatal"
    assert (
        "set aside, because its worker died 5 times in a row after step 2, effect" in failed.error
    )
    assert all(site.results()[name] for name in "abc")
    site.path.with_name("quoth.db.mended").touch()
    assert RunControl(site.path).retry("fatal")
    assert site.run("with app.worker(): assert app.run(fatal, 'fatal').result_sync(60)").wait() == 0
    assert site.effects().count("before the end") == 1


@pytest.mark.parametrize("point", [1, 2])
def test_a_worker_that_is_killed_while_it_starts_a_scheduled_run(site, point):
    script = """
        import time
        time.time = lambda: 1_900_000_000 + days * 86_400
        app.schedule(steps, "0 0 * * *", inputs=lambda at: {"name": str(at.date())}, missed="all")
        async def main():
            async with app.worker():
                while days and count("state = 'done'") < 2:
                    await asyncio.sleep(0.002)
        asyncio.run(main())
    """
    assert site.run(f"\n        days = 0{script}").wait() == 0
    killed = site.run(f"\n        days = 2; kill_at({point}, 'job.schedule'){script}")
    assert killed.wait() == -signal.SIGKILL
    assert site.run(f"\n        days = 2{script}").wait() == 0
    assert sorted(site.results()) == [f"steps@2030-03-{day}T00:00:00Z" for day in (18, 19)]


def test_a_full_disk_refuses_a_start_stalls_a_worker_and_loses_nothing(site):
    process = site.run("""
        import logging, resource
        from quoth_store import DatabaseUnavailableError

        def limit_files(size):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        class FreeSomeSpace(logging.Handler):
            def emit(self, record):
                print(record.getMessage())
                limit_files(resource.RLIM_INFINITY)

        async def fill_the_disk():
            if not was_full:
                was_full.append(limit_files(1000))

        @app.entry
        @workflow
        async def filling() -> str:
            await effect("before")
            await fill_the_disk()
            return await effect("after")

        was_full = []
        app.run(filling, "kept").start_sync()
        limit_files(1000)
        try:
            app.run(steps, "refused").start_sync("refused")
        except DatabaseUnavailableError as error:
            print(error)
        limit_files(resource.RLIM_INFINITY)
        logging.getLogger("quoth.app").addHandler(FreeSomeSpace())
        asyncio.run(finish_all())
    """)
    refusal, _, stall, *_ = process.stdout.read().splitlines()
    assert process.wait() == 0
    assert "disk may be full" in refusal and "disk may be full" in stall
    assert (site.results(), site.effects()) == ({"kept": "after"}, ["before", "after"])


async def test_a_locked_file_refuses_a_start_stalls_a_worker_and_loses_nothing(
    on_a_file, monkeypatch, caplog
):
    rig = on_a_file
    monkeypatch.setattr(store, "TIMEOUT", 0.05)
    for module in (worker, any_worker):
        monkeypatch.setattr(module, "IDLE", 0.02)

    @rig.app.entry
    @workflow
    async def relay() -> str:
        await rig.do("first")
        await rig.hold("middle")
        return await rig.do("last")

    await rig.work()
    run = await rig.start(relay)
    await rig.until(lambda: "middle" in rig.calls)
    with closing(sqlite3.connect(rig.location, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        rig.gate.set()
        with pytest.raises(DatabaseUnavailableError, match="another connection keeps it locked"):
            await rig.start(relay, id="refused")
        await rig.until(lambda: "Run 'r' will be tried again" in caplog.text)
        assert "keeps it locked" in caplog.text
        assert run.info().status == "running"
    assert await rig.result(run) == "last"
    assert (rig.calls.count("first"), [info.id for info in rig.app.runs()]) == (1, ["r"])


async def test_a_run_on_its_last_chance_does_not_wait_for_ever_for_an_idle_worker(on_a_file):
    rig = on_a_file

    @rig.app.entry
    async def work(name: str):
        await (rig.hold if name == "endless" else rig.do)(name)

    def die_with_it(tx):
        jobs.update(tx, job := jobs.find(tx, "r"), crashes=crashes.LAST_CHANCE - 1, queued=0)
        crashes.recover(tx, jobs.give_to(tx, job, "dead", 1), logging.getLogger())

    await rig.work()
    await rig.start(work, "endless", id="endless")
    await rig.until(lambda: rig.calls)
    run = await rig.start(work, "suspect", delay=3600)
    rig.db.write_sync(die_with_it)
    await rig.result(await rig.start(work, "later", id="later"))
    assert rig.calls == ["endless", "later"]
    rig.skip(61)
    await rig.result(run)


async def test_a_worker_that_was_taken_for_dead_stops_its_steps_and_takes_a_new_name(
    embedded, monkeypatch
):
    rig = embedded
    monkeypatch.setattr(any_worker, "IDLE", 0.02)

    @rig.app.entry
    async def holding():
        return await rig.hold("step")

    await rig.work()
    run = await rig.start(holding)
    await rig.until(lambda: rig.calls)
    await rig.db.acquire_owner_lock(
        ASYNC, "worker 1", steal=True, also=lambda tx: crashes.hand_back(tx, jobs.find(tx, "r"))
    )
    await rig.until(lambda: sorted(rig.calls) == ["step", "step", "step interrupted"])
    assert rig.sql("SELECT worker FROM quoth_jobs") == [("worker 2",)]
    rig.gate.set()
    assert await rig.result(run) == "step"
