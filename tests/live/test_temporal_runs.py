"""What only Temporal has, on a real server. What both engines share is in workflow's tests/apps."""

import asyncio
import subprocess
import sys
import time

import pytest
from starlette.testclient import TestClient

from quoth import Inbox, Workflow
from quoth.temporal import App, RunCancelledError, RunFailedError, TemporalError
from quoth.ui import create_app
from quoth_workflow._internal import RunControl

from .temporal_program import Slogan, slogan
from .temporal_rig import *  # noqa: F403
from .temporal_rig import result, until


async def command(*arguments):
    line = [sys.executable, "-m", "quoth", *map(str, arguments)]
    await asyncio.to_thread(subprocess.run, line, check=True)


async def test_waiting_runs_share_one_slot_and_wake_by_every_kind_of_reply(rig):
    rig.work(slots=1)
    runs = [await rig.start(rig.asking, id=f"r{number}") for number in range(4)]
    await rig.suspended(4)
    sent, typed, posted, withdrawn = (rig.info(run.id).waits[0].channel for run in runs)
    await rig.rest()

    rig.inbox.send(sent, "sent")
    await command("inbox", "reply", typed, '"typed"', "--db", rig.url)
    page = create_app(rig.url)
    with TestClient(page, base_url="http://localhost", client=("127.0.0.1", 1)) as client:
        client.post(f"/api/requests/{posted}/reply", json={"reply": "posted"}).raise_for_status()
    rig.inbox.withdraw(withdrawn)

    rig.work(slots=1)
    assert [await result(run) for run in runs[:3]] == [["sent"], ["typed"], ["posted"]]
    with pytest.raises(RunFailedError, match="RequestWithdrawnError"):
        await result(runs[3])
    await until(lambda: not rig.sql("SELECT 1 FROM quoth_job_waits"))


async def test_many_waits_leave_a_short_history(rig):
    rig.work()
    run = await rig.start(rig.asking, 22)
    for number in range(22):
        rig.inbox.reply((await rig.suspended())[0], number)
    assert await result(run) == list(range(22))
    latest = await (await rig.handle()).fetch_history()
    assert latest.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    assert len(latest.events) < 200


async def test_a_long_sleep_is_a_timer_in_temporal(rig):
    rig.work(slots=1)
    await rig.start(rig.napping, 1e10, id="ages")
    started, run = time.time(), await rig.start(rig.napping, 10)
    await result(run)
    assert time.time() - started >= 10
    assert rig.world.names() == ["evening", "evening", "morning"]
    assert (rig.info("ages").status, rig.info("ages").owned) == ("waiting", False)
    assert "TIMER_FIRED" in (await (await rig.handle()).fetch_history()).to_json()


async def test_history_holds_no_data_and_no_password(rig):
    rig.work()
    with pytest.raises(RunFailedError, match="sk-secret"):
        await result(await rig.start(rig.stumbling))
    await result(await rig.start(rig.doubling, "sk-secret", id="done"))
    for run_id, mark in [("r", b"ValueError"), ("done", b"quoth.attempt")]:
        await rig.closed(handle := await rig.handle(run_id))
        history = b"".join(e.SerializeToString() for e in (await handle.fetch_history()).events)
        assert mark in history
        for secret in ("sk-secret", "postgresql:", rig.url.partition("@")[0].rpartition(":")[2]):
            assert secret.encode() not in history


@pytest.mark.parametrize("by", ["python", "temporal", "command"])
async def test_cancelling_a_waiting_run_withdraws_its_request(rig, by):
    rig.work()
    run = await rig.start(rig.asking)
    await rig.suspended()
    if by == "command":
        await command("runs", "cancel", "r", "--db", rig.url)
    else:
        await (run if by == "python" else await rig.handle()).cancel()
    with pytest.raises(RunCancelledError):
        await result(run)
    assert await rig.closed() == "CANCELED"
    assert (rig.inbox.pending(), rig.info().status, rig.info().waits) == ([], "cancelled", [])
    with pytest.raises(RunCancelledError):
        await run.retry()


async def test_cancelling_interrupts_a_step_and_needs_no_worker(rig):
    queued = await rig.start(rig.doubling, "a", id="queued")
    assert await queued.cancel()
    with pytest.raises(RunCancelledError):
        await result(queued)
    rig.work(slots=1)
    run = await rig.start(rig.relaying)
    await until(lambda: rig.world.effects("middle"))
    assert await run.cancel()
    await until(lambda: rig.world.is_open("middle-interrupted"))
    assert await rig.closed() == "CANCELED"
    assert rig.world.names() == ["first", "middle"]


async def test_a_run_that_was_terminated_says_so_and_can_go_on(rig):
    rig.work()
    run = await rig.start(rig.asking)
    [request] = await rig.suspended()
    await (await rig.handle()).terminate()
    rig.inbox.reply(request, "kept")
    with pytest.raises(RunFailedError, match="terminated"):
        await result(run)
    assert await result(await run.retry()) == ["kept"]


async def test_deleting_a_run_ends_its_workflow_and_frees_its_id(rig):
    rig.work()
    await rig.start(rig.asking)
    await rig.suspended()
    handle = await rig.handle()
    RunControl(rig.url).delete("r")
    assert await result(await rig.start(rig.doubling, "a")) == ("a", "a")
    assert await rig.closed(handle) == "FAILED"


async def test_the_environment_names_the_server_and_the_namespace(rig, monkeypatch, tmp_path):
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "none.toml"))
    monkeypatch.setenv("TEMPORAL_ADDRESS", rig.address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "mistyped")
    with App(rig.url) as app:
        app.entry(rig.relaying)
        with pytest.raises(TemporalError, match="mistyped"):
            await app.work()
        with pytest.raises(TemporalError, match="mistyped"):
            await app.run(rig.relaying, "r").start()


@pytest.mark.parametrize("inputs", [{"topic": "a kettle"}, None])
async def test_a_run_that_waits_in_a_file_goes_on_after_quoth_copy(rig, tmp_path, inputs):
    async def locally():
        async with Workflow(tmp_path / "runs.db", run_id="r", inputs=inputs):
            await slogan("a kettle", rig.world, inbox, rig.world)

    with Inbox(tmp_path / "runs.db") as inbox:
        local = asyncio.create_task(locally())
        [(request, _)] = await until(inbox.pending)
        local.cancel()
        await asyncio.wait([local])
    await command("copy", tmp_path / "runs.db", rig.url)

    rig.work()
    run = await rig.start(rig.review, "a kettle")
    assert await rig.suspended() == [request]
    rig.world.open("print")
    rig.inbox.reply(request, "ok")
    assert await result(run) == Slogan(text="Slogan 1", rounds=1)
    assert rig.world.names() == ["model", "print", "deliver"]
