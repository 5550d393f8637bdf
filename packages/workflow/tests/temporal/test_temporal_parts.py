"""What needs no Temporal server. The rest is in tests/apps, and in the repository's tests/live."""

from pathlib import Path

import pytest

from quoth_core import QuothError
from quoth_inbox import Inbox
from quoth_store._internal import Database
from quoth_workflow._internal import SCHEMA, RunControl

pytest.importorskip("temporalio")

from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from quoth_workflow.jobs import table as jobs
from quoth_workflow.jobs import waits
from quoth_workflow.jobs.entries import Inputs
from quoth_workflow.temporal import App, attempts, definition, waking

URL = "postgresql://quoth:hunter2@db.invalid/app"


def test_misuse_and_what_temporal_cannot_offer_are_refused_where_the_app_is_defined():
    async def ship(customer: str = ""): ...

    app = App(URL)
    app.entry(name="send", priority=2, deadline=60)(ship)
    assert repr(app) == "App('postgresql://db.invalid/app', task_queue='quoth')"
    for misuse, says in [
        (lambda: App("runs.db"), "quoth copy"),
        (lambda: App(URL, URL), "host:port"),
        (lambda: App(URL, timeout=float("nan")), "timeout must be"),
        (lambda: App(URL, task_queue=""), "cannot be empty"),
        (lambda: app.entry(concurrency=2)(ship), "Temporal cannot limit"),
        (lambda: app.entry(key="customer")(ship), "Temporal cannot limit"),
        (lambda: app.entry(priority=3)(ship), "from -2 to 2"),
        (lambda: app.run(ship, priority=-3), "from -2 to 2"),
        (lambda: app.schedule(ship, "0 9 L * *"), "no L, LW or #"),
        (lambda: app.schedule(ship, "0 9 * * MON#2"), "no L, LW or #"),
    ]:
        with pytest.raises(QuothError, match=says) as raised:
            misuse()
        assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("name", ["woken", "cancelled"])
async def test_a_history_of_the_first_release_replays(name, monkeypatch):
    """Runs wait in Temporal across upgrades, so these files are never made again."""
    text = (Path(__file__).with_name("histories") / f"{name}.json").read_text()
    history, replayer = (
        WorkflowHistory.from_json(name, text),
        Replayer(workflows=[definition.RunWorkflow]),
    )
    await replayer.replay_workflow(history)
    monkeypatch.setattr(definition, "_WAITS_PER_HISTORY", 1)
    with pytest.raises(NondeterminismError):
        await replayer.replay_workflow(history)


def test_a_history_starts_afresh_where_the_first_releases_do():
    assert definition._WAITS_PER_HISTORY == 10


@pytest.fixture
def db(postgres_location):
    with Database(postgres_location, SCHEMA) as db:
        yield db


def add(db, run_id="r"):
    return db.write_sync(jobs.add, jobs.NewJob(run_id, "ship", None, Inputs("{}", "", ""), "queue"))


def test_an_attempt_that_comes_late_takes_nothing(db):
    token = add(db).token
    first, third, second = (
        db.write_sync(attempts.begin, token, "worker", "queue", turn) for turn in (1.0, 3.0, 2.0)
    )
    assert second is None
    assert [db.read_sync(jobs.has_turn, job) for job in (first, third)] == [False, True]


def test_failures_count_from_the_last_finished_step(db):
    job = add(db)
    assert [db.write_sync(jobs.count, job, "failures") for _ in range(2)] == [1, 2]
    step = """INSERT INTO quoth_steps (run, number, path, kind, name, arguments, started, state,
        typed, input_tokens, output_tokens)
        VALUES (?, 1, '1', 'call', 'f', '', 0, 'done', 0, 0, 0)"""
    db.write_sync(lambda tx: tx.execute(step, job.token))
    assert db.write_sync(jobs.count, job, "failures") == 1


async def test_a_wait_at_a_channel_is_over_when_receiving_would_end(db, postgres_location):
    with Inbox(postgres_location) as inbox:
        ends = {name: inbox.new_channel() for name in ("empty", "sent", "leased", "deleted")}
        for name, end in ends.items():
            db.write_sync(waits.suspend, add(db, name), [end], None)
        for name in ("sent", "leased"):
            inbox.send(inbox.peer(ends[name]), "news")
        delivery = await inbox.lease(ends["leased"])

        def taken(queue="queue"):
            return [run_id for _, run_id, _ in db.write_sync(waking.take_ready, queue)]

        assert [taken("other"), taken(), taken()] == [[], ["sent"], []]
        delivery.release()
        assert taken() == ["leased"]
        RunControl(postgres_location).delete("deleted")
        assert taken() == ["deleted"]
        inbox.prune(0, pending=True)
        assert taken() == ["empty"]
