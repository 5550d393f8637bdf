"""Runs on a real Temporal server, with their worker in the test's own process."""

import asyncio
import subprocess
import sys
import time

import pytest
from starlette.testclient import TestClient
from temporalio.client import Client

from quoth import Inbox, Workflow, WorkflowError
from quoth.providers import CredentialsError
from quoth.temporal import App, RunCancelledError, RunFailedError, TemporalError
from quoth.ui import create_app
from quoth_workflow._internal import delete_run, fork_run

from .temporal_program import Slogan, slogan
from .temporal_rig import *  # noqa: F403
from .temporal_rig import result, until


async def command(*arguments):
    line = [sys.executable, "-m", "quoth", *map(str, arguments)]
    await asyncio.to_thread(subprocess.run, line, check=True)


async def test_the_same_id_starts_once(rig):
    rig.work()
    runs = await asyncio.gather(*(rig.start(rig.doubling, "a") for _ in range(5)))
    assert [await result(run) for run in runs] == [("a", "a")] * 5
    assert await rig.closed() == "COMPLETED"
    assert await result(await rig.start(rig.doubling, text="a")) == ("a", "a")
    assert await result(await runs[0].retry()) == ("a", "a")
    assert not await runs[0].cancel()
    assert rig.world.names() == ["double"]
    with pytest.raises(WorkflowError, match='other inputs: text was "a" and is now "b"'):
        await rig.start(rig.doubling, "b")
    with pytest.raises(WorkflowError, match="with the entry 'doubling'"):
        await rig.start(rig.relaying)
    with pytest.raises(WorkflowError, match="belongs to the entry 'doubling'"):
        await rig.app.run(rig.relaying, "r").result()
    with pytest.raises(WorkflowError, match="has not been started"):
        await rig.app.run(rig.relaying, "other").result()


async def test_data_past_the_payload_limit_and_any_id(rig):
    rig.work()
    text = "\0é" + "x" * 5_000_000
    run = await rig.start(rig.doubling, text, id="\0/ 界" * 50)
    assert await result(run) == (text, text)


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
    await until(lambda: not rig.sql("SELECT 1 FROM quoth_temporal_waits"))


async def test_a_message_wakes_one_branch_and_a_reply_the_other(rig):
    rig.work()
    channel = rig.inbox.new_channel()
    run = await rig.start(rig.listening, channel)
    [request] = await rig.suspended()
    rig.inbox.send(rig.inbox.peer(channel), "news")
    await until(lambda: rig.sql("SELECT channel FROM quoth_temporal_waits") == [(request,)])
    rig.inbox.reply(request, "yes")
    assert await result(run) == ["news", "yes"]


async def test_many_waits_leave_a_short_history(rig):
    rig.work()
    run = await rig.start(rig.asking, 24)
    for number in range(24):
        rig.inbox.reply((await rig.suspended())[0], number)
    assert await result(run) == list(range(24))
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


async def test_a_deadline_for_a_reply_is_not_multiplied_by_retries(rig, caplog):
    rig.work()
    with pytest.raises(RunFailedError, match="TimeoutError"):
        await result(await rig.start(rig.asking, seconds=7))
    assert "tried again" not in caplog.text


async def test_an_inbox_in_another_database_is_refused(rig):
    rig.work()
    with pytest.raises(RunFailedError, match="not in its own database"):
        await result(await rig.start(rig.asking, elsewhere=True))


async def test_bad_credentials_fail_at_once_and_a_retry_goes_on(rig):
    rig.work()
    run = await rig.start(rig.stumbling, "credentials", 1)
    with pytest.raises(RunFailedError, match="The key sk-secret is wrong") as raised:
        await result(run)
    assert isinstance(raised.value.__cause__, CredentialsError)
    assert raised.value.__cause__.status == 401
    with pytest.raises(RunFailedError):
        await result(await rig.start(rig.stumbling, "credentials", 1))
    assert rig.world.names() == ["before", "try"]
    assert await result(await run.retry()) == "after"
    assert rig.world.names() == ["before", "try", "try", "after"]


async def test_a_mismatch_fails_at_once_and_a_fork_goes_on(rig, caplog):
    rig.work()
    run = await rig.start(rig.editing)
    await until(lambda: rig.world.effects("middle"))
    await rig.rest()
    rig.world.open("edit")
    rig.work()
    with pytest.raises(RunFailedError, match='name was "old" and is now "new"'):
        await result(run)
    assert await rig.closed() == "FAILED"
    assert "tried again" not in caplog.text
    rig.world.open("middle")
    await result(await rig.start(rig.editing, id=fork_run(rig.url, "r", 2)))
    assert rig.world.names() == ["old", "middle", "new", "middle"]


@pytest.mark.parametrize(("kind", "times", "pauses"), [("outage", 2, 1 + 2), ("limit", 1, 3)])
async def test_passing_faults_are_retried_with_back_off(rig, kind, times, pauses):
    rig.work()
    started = time.time()
    assert await result(await rig.start(rig.stumbling, kind, times)) == "after"
    assert time.time() - started > pauses * 0.8  # Temporal takes up to a fifth off, by chance.
    assert rig.world.names() == ["before", *["try"] * (times + 1), "after"]


@pytest.mark.parametrize(("kind", "tries"), [("bug", 2), ("exit", 1), ("cancelled", 1)])
async def test_other_errors_end_the_run_and_not_the_worker(rig, kind, tries):
    rig.work()
    with pytest.raises(RunFailedError):
        await result(await rig.start(rig.stumbling, kind, 100))
    assert len(rig.world.effects("try")) == tries
    assert await result(await rig.start(rig.doubling, "a", id="next")) == ("a", "a")


async def test_history_holds_no_data_and_no_password(rig):
    rig.work()
    with pytest.raises(RunFailedError, match="sk-secret"):
        await result(await rig.start(rig.stumbling, "bug", 100))
    await result(await rig.start(rig.doubling, "sk-secret", id="done"))
    for run_id, mark in [("r", b"ValueError"), ("done", b"quoth.attempt")]:
        await rig.closed(handle := await rig.handle(run_id))
        history = b"".join(e.SerializeToString() for e in (await handle.fetch_history()).events)
        assert mark in history
        for secret in ("sk-secret", "postgresql:", rig.url.partition("@")[0].rpartition(":")[2]):
            assert secret.encode() not in history


@pytest.mark.parametrize("by", ["python", "temporal"])
async def test_cancelling_a_waiting_run_withdraws_its_request(rig, by):
    rig.work()
    run = await rig.start(rig.asking)
    await rig.suspended()
    await (run if by == "python" else await rig.handle()).cancel()
    with pytest.raises(RunCancelledError):
        await result(run)
    assert await rig.closed() == "CANCELED"
    assert (rig.inbox.pending(), rig.info().status, rig.info().waits) == ([], "stopped", [])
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
    delete_run(rig.url, "r")
    assert await result(await rig.start(rig.doubling, "a")) == ("a", "a")
    assert await rig.closed(handle) == "FAILED"


async def test_a_run_waits_for_a_worker_that_has_its_entry(rig, caplog):
    with App(rig.url, await Client.connect(rig.address), task_queue=rig.queue) as older:
        older.entry(rig.relaying)
        rig.work(older)
        run = await rig.start(rig.doubling, "a")
        await until(lambda: "has no entry 'doubling'" in caplog.text)
        await rig.rest()
    rig.work()
    assert await result(run) == ("a", "a")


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
