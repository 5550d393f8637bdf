"""Each time of a schedule starts one run, whatever the workers and the clocks do."""

import logging
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from quoth_core import QuothError
from quoth_store._internal import Database
from quoth_workflow import App
from quoth_workflow._internal import SCHEMA, RunBrowser, RunControl
from quoth_workflow.jobs import schedules, worker
from quoth_workflow.jobs.table import EMBEDDED


async def report(at: datetime | None = None): ...


class Calendar:
    """A schedule's rules without a worker: the test says when one starts, and when it looks."""

    def __init__(self, db, monkeypatch):
        self._db, self._monkeypatch, self.path = db, monkeypatch, db.name

    def start(self, when, cron, **options):
        self._monkeypatch.setattr(time, "time", lambda: self._seconds(when))
        app = App(self.path)
        app.schedule(app.entry(report), cron, **options)
        self._schedule = app._schedules["report"]
        self._db.write_sync(schedules.register, EMBEDDED, [self._schedule], ["report"])

    def look(self, *times):
        for now in map(self._seconds, times):
            arguments = (EMBEDDED, self._schedule, now, logging.getLogger("quoth.app"))
            while self._db.write_sync(schedules.start_due_runs, *arguments) <= now:
                pass

    def started(self):
        """The times of the runs, as month, day, hour and minute in UTC."""
        rows = self._db.read_sync(lambda tx: tx.tuples("SELECT run_id FROM quoth_jobs ORDER BY 1"))
        return [run_id[len("report@2030-") : -len(":00Z")] for (run_id,) in rows]

    @staticmethod
    def _seconds(when):
        return datetime.fromisoformat(f"2030-{when}Z").timestamp()


@pytest.fixture
def calendar(tmp_path, monkeypatch):
    with Database(tmp_path / "quoth.db", SCHEMA) as db:
        yield Calendar(db, monkeypatch)


@pytest.mark.slow
async def test_each_time_starts_one_run_across_workers_and_a_restart(rig):
    @rig.app.entry
    async def tick(at: datetime):
        rig.calls.append(at)

    options = {"timezone": "Asia/Kolkata", "inputs": lambda at: {"at": at}, "missed": "all"}
    rig.app.schedule(tick, "* * * * * *", **options)
    await rig.work(grace=60)
    await rig.work(grace=60)
    await rig.until(lambda: rig.calls)
    await rig.stop()
    before = len(rig.calls)
    await rig.work(grace=60)
    await rig.until(lambda: len(rig.calls) > before)
    await rig.stop()
    assert len(set(rig.calls)) == len(rig.calls)
    assert {at.utcoffset() for at in rig.calls} == {timedelta(hours=5.5)}
    ids = [run.id for run in rig.app.runs(limit=1000)]
    times = sorted(datetime.fromisoformat(run_id.removeprefix("tick@")) for run_id in ids)
    assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(seconds=1)}
    assert set(rig.calls) <= set(times)


async def test_a_schedule_that_the_app_no_longer_has_is_removed(rig):
    def stored():
        with RunBrowser(rig.location) as history:
            return [(each.name, each.cron, each.next_time) for each in history.schedules()]

    rig.app.schedule(rig.app.entry(report), "0 0 1 1 *", name="new year")
    await rig.work()
    new_year = datetime(datetime.now(UTC).year + 1, 1, 1, tzinfo=UTC)
    assert stored() == [("new year", "0 0 1 1 *", new_year)]
    if rig.temporal:
        from temporalio.client import Client
        from temporalio.service import RPCError

        client = await Client.connect(rig.temporal)
        handle = client.get_schedule_handle(f"quoth/{rig.queue}/new year")
        assert (await handle.describe()).info.next_action_times[0] == new_year
    await rig.stop()
    (later_release := rig.new_app()).entry(report)
    await rig.work(later_release)
    assert stored() == []
    if rig.temporal:
        with pytest.raises(RPCError):
            await handle.describe()


@pytest.mark.parametrize("other_cron", [None, "0 0 2 1 *"])
async def test_a_schedule_comes_back_when_the_worker_that_overruled_it_has_gone(
    embedded, monkeypatch, caplog, other_cron
):
    def stored():
        return [cron for (cron,) in rig.sql("SELECT cron FROM quoth_schedules")]

    monkeypatch.setattr(worker, "IDLE", 0.01)
    rig, canary = embedded, embedded.new_app()
    rig.app.schedule(rig.app.entry(report), "0 0 1 1 *")
    canary.entry(report)
    if other_cron:
        canary.schedule(report, other_cron)
    await rig.work()
    async with canary.worker():
        await rig.until(lambda: "has changed or removed the schedule 'report'" in caplog.text)
        assert stored() == [other_cron] * bool(other_cron)
    await rig.until(lambda: stored() == ["0 0 1 1 *"])
    rig.skip(366 * 86_400)
    await rig.in_state("done")


@pytest.mark.parametrize(
    ("missed", "made_up"),
    [("latest", ["01-01T04:00"]), ("all", [f"01-01T0{h}:00" for h in (2, 3, 4)]), ("skip", [])],
)
def test_the_times_that_pass_with_no_worker_up(calendar, missed, made_up):
    calendar.start("01-01T00:30", "0 * * * *", missed=missed)
    calendar.look("01-01T00:59", "01-01T01:00", "01-01T01:00")
    calendar.start("01-01T04:30", "0 * * * *", missed=missed)
    calendar.look("01-01T04:30", "01-01T05:00:30")
    assert calendar.started() == ["01-01T01:00", *made_up, "01-01T05:00"]


def test_all_the_times_of_a_long_outage_are_made_up(calendar):
    calendar.start("01-01T00:00", "* * * * *", missed="all")
    calendar.look("01-01T04:10")
    assert len(calendar.started()) == 250


@pytest.mark.parametrize(("overlap", "hours"), [("allow", [1, 2, 3]), ("skip", [1, 3])])
def test_a_time_that_comes_while_the_last_run_is_open(calendar, overlap, hours):
    calendar.start("01-01T00:30", "0 * * * *", overlap=overlap)
    calendar.look("01-01T01:00", "01-01T02:00")
    RunControl(calendar.path).cancel("report@2030-01-01T01:00:00Z")
    calendar.look("01-01T02:30", "01-01T03:00")
    assert calendar.started() == [f"01-01T0{hour}:00" for hour in hours]


@pytest.mark.parametrize(
    ("day", "cron", "times"),
    [
        # Vienna goes from 02:00 to 03:00 at 01:00 UTC, and in October from 03:00 back to 02:00.
        ("03-31", "30 2 * * *", ["01:00"]),
        ("10-27", "30 2 * * *", ["00:30"]),
        ("03-31", "30 * * * *", ["00:30", "01:30", "02:30"]),
        ("10-27", "30 * * * *", ["00:30", "01:30", "02:30"]),
    ],
)
def test_an_hour_that_summer_time_skips_or_repeats(calendar, day, cron, times):
    calendar.start(f"{day}T00:00", cron, timezone="Europe/Vienna")
    calendar.look(*(f"{day}T0{hour}:{tens}0" for hour in range(3) for tens in range(6)))
    assert calendar.started() == [f"{day}T{time}" for time in times]


def test_a_clock_that_is_set_back_repeats_no_time_and_loses_none(calendar):
    calendar.start("01-01T00:30", "0 * * * *")
    calendar.look("01-01T01:00", "01-01T00:40", "01-01T01:00", "01-01T02:00")
    calendar.look("06-01T00:10", "01-01T00:50", "01-01T01:00", "01-01T03:00")
    assert calendar.started() == ["01-01T01:00", "01-01T02:00", "01-01T03:00", "06-01T00:00"]


def test_a_changed_expression_counts_from_the_change(calendar):
    calendar.start("01-01T00:30", "0 0 * * *", missed="all")
    calendar.start("01-01T05:30", "0 * * * *", missed="all")
    calendar.look("01-01T06:00")
    assert calendar.started() == ["01-01T06:00"]


def test_inputs_that_fail_for_one_time_are_logged_and_stop_no_other(calendar, caplog):
    calendar.start("01-01T00:30", "0 * * * *", inputs=lambda at: {"at": [None, at][at.hour % 3]})
    calendar.look("01-01T01:00", "01-01T02:00", "01-01T03:00")
    assert calendar.started() == ["01-01T01:00", "01-01T03:00"]
    assert "'report@2030-01-01T02:00:00Z' cannot be started: IndexError" in caplog.text


@pytest.mark.parametrize(
    ("cron", "options", "says"),
    [
        ("61 * * * *", {}, "bad cron expression, '61 .*bad minute"),
        ("every day", {}, "bad cron expression, 'every day': wrong number of fields"),
        ("0 0 30 2 *", {}, "bad cron expression"),
        ("", {}, "bad cron expression"),
        (None, {}, "bad cron expression"),
        ("* * * * *", {"timezone": "Europe/Graz"}, "no time zone 'Europe/Graz'"),
        ("* * * * *", {"missed": "some"}, "missed is one of"),
        ("* * * * *", {"overlap": True}, "overlap is one of"),
        ("* * * * *", {"inputs": {"at": "noon"}}, "that at: Input should be a valid datetime"),
        ("* * * * *", {"inputs": ["noon"]}, "inputs are a mapping"),
        ("* * * * *", {"name": "taken"}, "already has a schedule 'taken'"),
    ],
)
def test_a_bad_schedule_is_refused_where_it_is_defined(tmp_path, cron, options, says):
    app = App(tmp_path / "quoth.db")
    app.schedule(app.entry(report), "0 9 * * mon-fri", name="taken")
    with pytest.raises(QuothError, match=says):
        app.schedule(report, cron, **options)
