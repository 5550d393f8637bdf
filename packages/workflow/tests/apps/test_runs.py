"""Starting, awaiting, cancelling, retrying and reading runs."""

import asyncio
import time
from datetime import UTC, date, datetime, timedelta

import pytest
from pydantic import BaseModel

from quoth_core import (
    CredentialsError,
    InputError,
    ProviderError,
    RateLimitError,
    UnsupportedModeError,
)
from quoth_store.faults import fault_hooks
from quoth_workflow import (
    App,
    MismatchError,
    RunBusyError,
    RunCancelledError,
    RunFailedError,
    RunNotFoundError,
    Workflow,
    set_progress,
    workflow,
)
from quoth_workflow._internal import RunControl
from quoth_workflow.jobs import crashes
from quoth_workflow.jobs import table as jobs
from quoth_workflow.storage.journal import RunJournal


class Order(BaseModel):
    item: str
    due: date


def doubling(rig, app=None):
    @(app or rig.app).entry
    async def double(text: str) -> tuple[str, str]:
        rig.calls.append(text)
        return text, text

    return double


def holding(rig):
    @rig.app.entry
    @workflow
    async def relay(name: str = "middle") -> str:
        await rig.do("first")
        await rig.hold(name)
        return await rig.do("last")

    return relay


def asking(rig):
    @rig.app.entry
    @workflow
    async def ask():
        return await rig.inbox.request("Ok?")

    return ask


def stumbling(rig, error, times):
    async def fail():
        rig.calls.append("try")
        if rig.calls.count("try") <= times:
            raise error

    @rig.app.entry
    @workflow
    async def stumble() -> str:
        await rig.do("before")
        await fail()
        return await rig.do("after")

    return stumble


async def test_the_same_id_starts_once(rig):
    double, relay = doubling(rig), holding(rig)
    await rig.work()
    runs = await asyncio.gather(*(rig.start(double, "a") for _ in range(5)))
    assert [await rig.result(run) for run in runs] == [("a", "a")] * 5
    assert await rig.result(await rig.app.run("double", "r").start(text="a")) == ("a", "a")
    assert await rig.result(await runs[0].retry()) == ("a", "a")
    assert not await runs[0].cancel()
    assert rig.calls == ["a"]
    with pytest.raises(MismatchError, match='other inputs: text was "a" and is now "b"'):
        await rig.start(double, "b")
    with pytest.raises(MismatchError, match="with the entry 'double'"):
        await rig.start(relay)
    with pytest.raises(MismatchError, match="belongs to the entry 'double'"):
        await rig.app.run(relay, "r").result()
    with pytest.raises(RunNotFoundError, match="has not been started"):
        await rig.app.run(relay, "other").result()


async def test_large_data_any_id_and_no_id(rig):
    double, text = doubling(rig), "\0" + "x" * 2_200_000
    await rig.work()
    run = await rig.start(double, text, id="\0/ 界'" * 40)
    assert await rig.result(run) == (text, text)
    unnamed = [await rig.app.run(double).start("a") for _ in range(2)]
    assert [await rig.result(run) for run in unnamed] == [("a", "a")] * 2
    assert unnamed[0].id != unnamed[1].id


async def test_bad_inputs_are_refused_by_field_and_leave_no_run(rig):
    @rig.app.entry
    async def ship(order: Order) -> Order:
        return order

    with pytest.raises(InputError, match="that order: due: Input should be a valid date"):
        await rig.start(ship, {"item": "lamp", "due": "soon"})
    assert rig.app.runs() == []
    await rig.work()
    run = await rig.start(ship, {"item": "lamp", "due": "2030-01-31"})
    assert await rig.result(run) == Order(item="lamp", due=date(2030, 1, 31))
    assert run.info().result == {"item": "lamp", "due": "2030-01-31"}


async def test_a_sync_program_has_a_worker_in_a_thread(rig):
    double, stumble = doubling(rig), stumbling(rig, CredentialsError("No."), 1)

    def program():
        run = rig.app.run(double).start_sync("a")
        with pytest.raises(TimeoutError, match="has not ended in 0.01 seconds"):
            run.result_sync(timeout=0.01)
        assert rig.app.run(double).start_sync("b").cancel_sync()
        with rig.app.worker():
            failing = rig.app.run(stumble).start_sync()
            with pytest.raises(RunFailedError):
                failing.result_sync(60)
            return run.result_sync(60), failing.retry_sync().result_sync(60)

    assert await asyncio.to_thread(program) == (("a", "a"), "after")
    assert "b" not in rig.calls


async def test_a_sync_wait_on_the_workers_own_loop_is_refused(rig):
    relay = holding(rig)
    await rig.work()
    with pytest.raises(UnsupportedModeError, match="would block the event loop"):
        rig.app.run(relay).start_sync().result_sync()


async def test_a_worker_that_cannot_start_says_so_at_once(rig):
    with pytest.raises(InputError, match="no entries"):
        await rig.app.worker().__aenter__()
    with pytest.raises(InputError, match="slots must be"), rig.app.worker(slots=0):
        pass


async def test_bad_credentials_fail_at_once_and_a_retry_goes_on(rig):
    stumble = stumbling(rig, CredentialsError("The key is wrong.", status=401), 1)
    await rig.work()
    run = await rig.start(stumble)
    with pytest.raises(RunFailedError, match="The key is wrong") as raised:
        await rig.result(run)
    assert raised.value.__cause__.status == 401
    assert (run.info().status, run.info().error) == (
        "failed",
        "CredentialsError: The key is wrong.",
    )
    with pytest.raises(RunFailedError):
        await rig.result(await rig.start(stumble))
    assert rig.calls == ["before", "try"]
    assert await rig.result(await run.retry()) == "after"
    assert (rig.calls, run.info().error) == (["before", "try", "try", "after"], None)


@pytest.mark.parametrize(
    ("error", "times", "pauses"),
    [
        (ProviderError("Overloaded.", status=503), 3, 0.02 + 0.04 + 0.08),
        (RateLimitError("Slow down.", status=429, retry_after=0.3), 1, 0.3),
    ],
    ids=["outage", "limit"],
)
async def test_passing_faults_are_retried_after_a_pause(rig, error, times, pauses):
    stumble = stumbling(rig, error, times)
    await rig.work()
    started = time.time()
    assert await rig.result(await rig.start(stumble)) == "after"
    assert time.time() - started > pauses
    assert rig.calls == ["before", *["try"] * (times + 1), "after"]


@pytest.mark.parametrize(
    ("error", "tries"), [(ValueError(), 2), (SystemExit(3), 1), (asyncio.CancelledError(), 1)]
)
async def test_other_errors_end_the_run_and_not_the_worker(rig, error, tries):
    stumble, double = stumbling(rig, error, 100), doubling(rig)
    await rig.work(slots=1)
    with pytest.raises(RunFailedError, match=type(error).__name__):
        await rig.result(await rig.start(stumble))
    assert rig.calls.count("try") == tries
    assert await rig.result(await rig.start(double, "a", id="next")) == ("a", "a")


async def test_a_mismatch_fails_at_once_and_a_fork_goes_on_under_a_new_version(rig, caplog):
    def release(app, step, version):
        @app.entry(version=version)
        @workflow
        async def edit():
            await rig.do("kept")
            await rig.do(step)
            return await rig.hold("end")

        return app

    await rig.work(release(rig.app, "old", 1))
    run = await rig.start("edit")
    await rig.until(lambda: "end" in rig.calls)
    await rig.stop()
    rig.gate.set()
    await rig.work(release(rig.new_app(), "new", 1))
    with pytest.raises(RunFailedError, match='name was "old" and is now "new"'):
        await rig.result(run)
    assert "tried again" not in caplog.text
    await rig.stop()

    RunControl(rig.location).start_fork(fork := RunControl(rig.location).fork("r", 3))
    assert [info.id for info in rig.app.runs("queued")] == [fork]
    await rig.work(release(rig.new_app(), "new", 2))
    assert await rig.result(rig.app.run("edit", fork)) == "end"
    assert rig.calls == ["kept", "old", "end", "end interrupted", "new", "end"]


async def test_cancelling_a_waiting_run_withdraws_its_request(rig):
    ask = asking(rig)
    await rig.work()
    run = await rig.start(ask)
    await rig.in_state("waiting")
    assert await run.cancel()
    with pytest.raises(RunCancelledError):
        await rig.result(run)
    assert (rig.inbox.pending(), run.info().status, run.info().waits) == ([], "cancelled", [])
    with pytest.raises(RunCancelledError):
        await run.retry()


async def test_cancelling_interrupts_a_step_and_needs_no_worker(rig):
    double, relay = doubling(rig), holding(rig)
    assert await (await rig.start(double, "never", id="queued")).cancel()
    await rig.work(slots=1)
    run = await rig.start(relay)
    await rig.until(lambda: "middle" in rig.calls)
    with pytest.raises(RunBusyError):
        RunControl(rig.location).delete("r")
    assert await run.cancel()
    assert await rig.result(await rig.start(double, "next", id="next"))
    assert rig.calls == ["first", "middle", "middle interrupted", "next"]
    assert [info.id for info in rig.app.runs("cancelled")] == ["r", "queued"]


async def test_the_database_alone_is_enough_to_retry_and_to_cancel(rig):
    stumble, relay = stumbling(rig, CredentialsError("No."), 1), holding(rig)
    await rig.work()
    failing, held = await rig.start(stumble), await rig.start(relay, id="held")
    with pytest.raises(RunFailedError):
        await rig.result(failing)
    assert RunControl(rig.location).retry("r")
    assert await rig.result(failing) == "after"
    assert not RunControl(rig.location).retry("r")
    await rig.until(lambda: "middle" in rig.calls)
    assert RunControl(rig.location).cancel(held.id)
    await rig.until(lambda: "middle interrupted" in rig.calls)


async def test_a_stopping_worker_finishes_a_run_or_hands_it_over(rig):
    relay = holding(rig)
    await rig.work(grace=0)
    run = await rig.start(relay)
    await rig.until(lambda: "middle" in rig.calls)
    await rig.stop()
    assert run.info().status == "queued"
    await rig.work(grace=60)
    await rig.until(lambda: rig.calls.count("middle") == 2)
    asyncio.get_running_loop().call_later(0.05, rig.gate.set)
    await rig.stop()
    assert (run.info().status, rig.sql("SELECT crashes FROM quoth_jobs")) == ("done", [(0,)])
    assert rig.calls == ["first", "middle", "middle interrupted", "middle", "last"]


async def test_a_run_waits_for_a_worker_that_has_its_entry(rig, caplog):
    double, older = doubling(rig), rig.new_app()
    older.entry(name="other")(double)
    await rig.work(older)
    run = await rig.start(double, "a")
    await rig.until(lambda: "has no entry 'double'" in caplog.text)
    assert run.info().status == "queued"
    await rig.stop()
    await rig.work()
    assert await rig.result(run) == ("a", "a")


async def test_a_deleted_run_frees_its_id(rig):
    ask, double = asking(rig), doubling(rig)
    await rig.work()
    waiter = asyncio.create_task(rig.result(await rig.start(ask)))
    await rig.in_state("waiting")
    RunControl(rig.location).delete("r")
    with pytest.raises(RunNotFoundError):
        await waiter
    assert await rig.result(await rig.start(double, "a")) == ("a", "a")
    await rig.until(lambda: not rig.sql("SELECT 1 FROM quoth_job_waits"))


async def test_the_highest_priority_goes_first(rig):
    double, relay = doubling(rig), holding(rig)
    await rig.work(slots=1)
    await rig.start(relay)
    await rig.until(lambda: "middle" in rig.calls)
    priorities = [-2] * 8 + [0, 1] + [2] * 8
    runs = [
        await rig.start(double, f"{priority} {number:02}", id=str(number), priority=priority)
        for number, priority in enumerate(priorities)
    ]
    if rig.temporal:  # Each has to reach the task queue, and nothing says when it has.
        await asyncio.sleep(5)
    rig.gate.set()
    await asyncio.gather(*map(rig.result, runs))
    order = [tuple(map(int, call.split())) for call in rig.calls[3:]]
    if rig.temporal:  # It orders each partition of a task queue by itself.
        places = [(priority, place) for place, (priority, _) in enumerate(order)]
        high, low = (sum(place for p, place in places if p == wanted) for wanted in (2, -2))
        assert high < low
    else:
        assert order == sorted(order, key=lambda run: (-run[0], run[1]))


async def test_a_delayed_run_begins_at_its_time_and_holds_up_no_other(rig):
    double = doubling(rig)
    await rig.work(slots=1)
    tomorrow = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    later = await rig.start(double, "later", id="later", delay=tomorrow)
    started, soon = time.time(), await rig.start(double, "soon", delay=timedelta(seconds=0.3))
    await rig.result(soon)
    assert time.time() - started >= 0.3
    assert (rig.calls, later.info().status, later.info().due) == (["soon"], "queued", tomorrow)


async def test_a_deadline_ends_a_run_whatever_it_is_doing(rig):
    ask, relay, double = asking(rig), holding(rig), doubling(rig)
    unattended = await rig.start(double, "never", id="no worker", deadline=0.05)
    with pytest.raises(RunCancelledError, match="since its deadline passed"):
        await rig.result(unattended)
    await rig.work(slots=1)
    await rig.start(ask, id="waits", deadline=1000)
    await rig.in_state("waiting")
    await rig.start(relay, id="runs", deadline=timedelta(seconds=1000))
    await rig.until(lambda: "middle" in rig.calls)
    await rig.start(double, "never", id="queued", deadline=0.05)
    await rig.in_state("cancelled", 2)
    rig.skip(1000)
    await rig.in_state("cancelled", 4)
    await rig.until(lambda: "middle interrupted" in rig.calls)
    assert {info.error for info in rig.app.runs()} == {"TimeoutError: its deadline passed"}
    assert ("never" in rig.calls, rig.inbox.pending()) == (False, [])


async def test_runs_are_listed_by_status_entry_and_time(rig):
    double, ask, relay = doubling(rig), asking(rig), holding(rig)
    async with Workflow(rig.location, run_id="plain"):
        pass
    await rig.work()
    await rig.result(await rig.start(double, "a", id="done"))
    middle = datetime.now(UTC)
    await rig.start(double, "b", id="queued", delay=1000)
    await rig.start(ask, id="waiting")
    await rig.start(relay, id="running")
    await rig.in_state("waiting")
    await rig.until(lambda: "middle" in rig.calls)

    def ids(*args, **kwargs):
        return [info.id for info in rig.app.runs(*args, **kwargs)]

    assert ids() == ["running", "waiting", "queued", "done", "plain"]
    for status in ("running", "waiting", "queued"):
        assert ids(status) == [status]
    assert (ids("done"), ids("stopped"), ids("failed")) == (["done", "plain"], [], [])
    assert ids(entry=double) == ["queued", "done"]
    assert ids(entry="double", after="queued") == ids("done", entry=double) == ["done"]
    assert (ids(until=middle), ids(since=middle, limit=2)) == (ids()[3:], ids()[:2])
    [info] = rig.app.runs("done", entry=double)
    assert (info.entry, info.result, info.inputs) == ("double", ["a", "a"], {"text": '"a"'})
    assert [step.result for step in rig.app.run(relay, "running").steps()] == [None, "first"]


async def test_progress_can_be_read_and_a_replay_does_not_take_it_back(rig):
    @workflow
    async def count():
        for number in (1, 2):
            await set_progress({"done": number})
            await rig.inbox.request(number)

    @rig.app.entry
    async def counting():
        await set_progress("starting")
        rig.calls.append(run.info().progress)
        await count()

    run = await rig.start(counting)
    assert run.info().progress is None
    await rig.work()
    for number in (1, 2):
        [(address, _)] = await rig.until(rig.inbox.pending)
        await rig.in_state("waiting")
        assert run.info().progress == {"done": number}
        rig.inbox.reply(address, "ok")
    await rig.result(run)
    assert rig.calls == ["starting", {"done": 1}, {"done": 2}]


async def test_a_run_whose_starter_dies_once_it_is_stored_needs_no_second_start(rig):
    def die(point):
        if point == "job.start.after":
            fault_hooks.remove(die)
            raise SystemExit

    double = doubling(rig)
    fault_hooks.append(die)
    with pytest.raises(SystemExit):
        await rig.start(double, "a")
    rig.skip(60)  # Workers first leave it to the starter to tell Temporal.
    await rig.work()
    assert (await rig.result(rig.app.run(double, "r")), rig.calls) == (("a", "a"), ["a"])


async def test_a_failed_task_group_in_an_entry_is_not_taken_for_a_stopping_worker(rig):
    async def stumble():
        await rig.do("tried")
        raise ValueError("No.")

    @rig.app.entry
    async def grouped(carry_on: bool):
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(stumble())
        except ExceptionGroup:
            if not carry_on:
                raise
        return await rig.inbox.request("Ok?")

    await rig.work()
    with pytest.raises(RunFailedError, match="ExceptionGroup"):
        await rig.result(await rig.start(grouped, False))
    assert rig.calls == ["tried"] * 2
    await rig.start(grouped, True, id="waits")
    await rig.in_state("waiting")
    assert rig.calls == ["tried"] * 3


async def test_a_program_that_changes_its_folder_keeps_its_runs_in_one_file(tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    with App("quoth.db") as app:

        @app.entry
        @workflow
        async def nap():
            await asyncio.sleep(0)

        async with app.worker():
            monkeypatch.chdir(elsewhere)
            await (run := await app.run(nap).start()).result()
        assert (run.info().entry, len(run.steps())) == ("nap", 2)
    assert list(elsewhere.iterdir()) == []


async def test_a_run_of_three_steps_takes_six_commits_and_a_share_of_a_claim(on_a_file):
    rig, points = on_a_file, []

    @rig.app.entry
    @workflow
    async def three():
        return [await rig.do(name) for name in "abc"]

    await rig.work()
    fault_hooks.append(points.append)
    try:
        await rig.result(await rig.start(three))
    finally:
        fault_hooks.remove(points.append)
    commits = [p.removesuffix(".after") for p in points if p.endswith(".after")]
    steps = ["workflow.step"] * 3
    others = [point for point in commits if point != "job.claim"]
    assert others == ["job.start", "workflow.start", *steps, "workflow.finish"]


async def test_an_attempt_that_comes_too_late_leaves_the_run_alone(embedded, monkeypatch):
    rig, open_journal, is_late = embedded, RunJournal.open, []

    async def freeze_the_first(*args):
        if not is_late:
            is_late.append(False)
            await rig.gate.wait()
            try:
                return await open_journal(*args)
            finally:
                is_late.append(True)
        return await open_journal(*args)

    monkeypatch.setattr(RunJournal, "open", freeze_the_first)
    double = doubling(rig)
    await rig.work(grace=60)
    run = await rig.start(double, "a")
    await rig.until(lambda: is_late)
    rig.db.write_sync(lambda tx: crashes.hand_back(tx, jobs.find(tx, "r")))
    await rig.result(run)
    before = rig.sql("SELECT * FROM quoth_runs")
    rig.gate.set()
    await rig.stop()
    assert (is_late, rig.calls) == ([False, True], ["a"])
    assert rig.sql("SELECT * FROM quoth_runs") == before
