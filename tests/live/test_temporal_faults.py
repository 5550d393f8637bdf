"""`quoth worker` processes that are killed, frozen and stopped, and servers that restart."""

import asyncio
import signal
import socket
import subprocess

import pytest

from quoth import Workflow
from quoth.temporal import RunFailedError, TemporalError
from quoth_workflow._internal import RunBrowser

from .temporal_program import Slogan, relay
from .temporal_rig import *  # noqa: F403
from .temporal_rig import ROOT, result, rigged, until


@pytest.fixture
def temporal_server(address, tmp_path):
    """`.ci/temporal` for a server that the test has to itself."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])

    def control(action):
        line = [ROOT / ".ci/temporal", action, tmp_path / "server", *[port][: action == "start"]]
        return subprocess.check_output(line, text=True).strip()

    yield control
    control("stop")


async def kill_the_worker_that_prints(rig, run):
    rig.inbox.reply((await rig.suspended())[0], "Shorter.")
    [request] = await rig.suspended()
    approved = rig.inbox.get(request).message
    rig.inbox.reply(request, "ok")
    victim = await rig.holder("print")
    victim.kill()
    victim.wait()
    rig.world.open("print")
    assert await result(run) == Slogan(text=approved, rounds=2)
    return victim


async def test_a_run_finishes_after_its_worker_is_killed(rig):
    await rig.spawn(2)
    victim = await kill_the_worker_that_prints(rig, await rig.start(rig.review, "a kettle"))
    assert rig.world.names() == ["model", "model", "print", "print", "deliver"]
    (_, first, key), (_, second, same_key) = rig.world.effects("print")
    assert int(first) == victim.pid != int(second)
    assert key == same_key
    assert (rig.info().status, await rig.closed()) == ("done", "COMPLETED")


async def test_the_same_with_a_real_model(ollama, rig):
    await rig.spawn(2)
    run = await rig.start(rig.review, "a kettle", (ollama.url, ollama.model))
    await kill_the_worker_that_prints(rig, run)
    with RunBrowser(rig.url) as history:
        calls = [step for step in history.steps("r") if step.kind == "model"]
    assert len(calls) == 2
    assert rig.info().output_tokens == sum(call.output_tokens for call in calls) > 0


async def test_a_frozen_worker_is_replaced_and_writes_nothing_when_it_continues(rig):
    def everything():
        claims = "quoth_claims WHERE starts_with(name, 'run')"
        tables = ("quoth_runs", "quoth_steps", "quoth_jobs", claims)
        return [sorted(map(repr, rig.sql(f"SELECT * FROM {table}"))) for table in tables]

    await rig.spawn(2, "--grace", "60")
    run = await rig.start(rig.relaying)
    stale = await rig.holder("middle")
    stale.send_signal(signal.SIGSTOP)
    await until(lambda: len(rig.world.effects("middle")) == 2)
    [heir] = (process for process in rig.processes.values() if process is not stale)
    # With the heir held in the same step, the stale worker is the first to try to record it.
    heir.send_signal(signal.SIGSTOP)
    rig.world.open("middle")
    before = everything()
    stale.terminate()  # So that it takes nothing new, and its exit shows that it is through.
    stale.send_signal(signal.SIGCONT)
    await until(lambda: stale.poll() is not None)
    assert everything() == before
    heir.send_signal(signal.SIGCONT)
    assert await result(run) == heir.pid
    assert [name for name in rig.world.names() if name != "middle"] == ["first", "last"]


@pytest.mark.slow
@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("point", ["job.claim", "job.suspend", "temporal.woken", "workflow.finish"])
async def test_a_worker_is_killed_at_each_change_of_a_job(
    address, postgres_location, tmp_path, monkeypatch, point, side
):
    monkeypatch.setenv("TEMPORAL_KILL_AT", f"{point}.{side}")
    async with rigged(postgres_location, address, tmp_path, timeout=5) as rig:

        def approve():
            if rig.sql("SELECT 1 FROM quoth_job_waits"):
                for request, _ in rig.inbox.pending():
                    rig.inbox.reply(request, "ok")

        rig.world.open("print")
        [victim] = await rig.spawn(1)
        run = await rig.start(rig.review, "a kettle")
        await until(lambda: approve() or victim.poll())
        rig.work()
        await until(lambda: approve() or rig.info().status == "done")
        assert await result(run) == Slogan(text="Slogan 1", rounds=1)
        assert rig.world.names() == ["model", "print", "deliver"]
        assert await rig.closed() == "COMPLETED"


@pytest.mark.slow
async def test_a_run_that_keeps_killing_its_worker_is_set_aside(
    address, postgres_location, tmp_path
):
    async with rigged(postgres_location, address, tmp_path, timeout=2) as rig:
        workers = await rig.spawn(6)
        with pytest.raises(RunFailedError, match="set aside, because its worker died 5 times"):
            await result(await rig.start(rig.killing))
        assert await result(await rig.start(rig.doubling, "a", id="next")) == ("a", "a")
        assert any(worker.poll() is None for worker in workers)


async def test_a_worker_stops_gracefully(rig):
    [worker] = await rig.spawn(1, "--grace", "100")
    run = await rig.start(rig.relaying)
    await rig.holder("middle")
    worker.terminate()
    await until(lambda: "Stopping" in worker.log())
    rig.world.open("middle")
    assert await result(run) == worker.pid
    assert await asyncio.to_thread(worker.wait, 60) == 0
    rig.work()
    assert await rig.closed() == "COMPLETED"
    assert "Traceback" not in worker.log()


async def test_a_run_that_outlasts_the_grace_is_handed_over(address, postgres_location, tmp_path):
    async with rigged(postgres_location, address, tmp_path, timeout=3600) as rig:
        [worker] = await rig.spawn(1, "--grace", "0.5")
        run = await rig.start(rig.relaying)
        await rig.holder("middle")
        worker.send_signal(signal.SIGINT)
        assert await asyncio.to_thread(worker.wait, 60) == 0
        rig.world.open("middle")
        rig.work()
        holder = await result(run)
        assert holder != worker.pid
        async with Workflow(rig.url, run_id="r"):  # It is an ordinary run, and replays anywhere.
            assert await relay(rig.world) == holder
        assert rig.world.names() == ["first", "middle", "middle", "last"]


async def test_postgres_restarts(address, postgres_server, tmp_path):
    async with rigged(postgres_server.url, address, tmp_path) as rig:
        await rig.spawn(1)
        busy = await rig.start(rig.relaying, id="busy")
        waiting = await rig.start(rig.asking, 2)
        results = asyncio.gather(result(busy), result(waiting))
        holder = await rig.holder("middle")
        rig.inbox.reply((await rig.suspended())[0], "before")
        await asyncio.to_thread(postgres_server.crash)
        [request] = await rig.suspended()
        await asyncio.to_thread(postgres_server.stop)
        rig.world.open("middle")
        await asyncio.to_thread(postgres_server.start)
        rig.inbox.reply(request, "after")
        assert await results == [holder.pid, ["before", "after"]]
        assert rig.world.names() == ["first", "middle", "last"]
        assert rig.url.partition("@")[0].rpartition(":")[2] not in holder.log()


async def test_temporal_restarts(temporal_server, postgres_location, tmp_path):
    async with rigged(postgres_location, temporal_server("start"), tmp_path, timeout=12) as rig:
        [worker] = await rig.spawn(1)
        busy, waiting = await rig.start(rig.relaying, id="busy"), await rig.start(rig.asking)
        results = asyncio.gather(result(busy), result(waiting))
        await rig.holder("middle")
        [request] = await rig.suspended()
        await asyncio.to_thread(temporal_server, "stop")
        rig.inbox.reply(request, "meanwhile")
        rig.world.open("middle")
        with pytest.raises(TemporalError, match="Could not start 'late'"):
            await rig.start(rig.doubling, "a", id="late")
        await until(lambda: "cannot be woken for now" in worker.log())
        await asyncio.to_thread(temporal_server, "start")
        assert await results == [worker.pid, ["meanwhile"]]
        assert await result(await rig.start(rig.doubling, "a", id="late")) == ("a", "a")
        assert await rig.closed(await rig.handle("busy")) == "COMPLETED"
        assert rig.world.names() == ["first", "middle", "last", "double"]
