"""A run's limits count what it spent before a restart, once, wherever they are set."""

import asyncio
import sqlite3
from contextlib import closing, nullcontext

import pytest

from quoth_core import Provider, Reply, Usage, UsageLimitError, UsageLimits, prompt, track_usage
from quoth_workflow import Workflow, workflow
from quoth_workflow._internal import RunControl

FIVE_CALLS = [
    UsageLimits(cost=0.5),
    UsageLimits(calls=5),
    UsageLimits(total_tokens=60),
]


class Stop(BaseException):
    """Ends an attempt as Ctrl-C does."""


class Model(Provider):
    """Answers for a dime, and stops the program in place of the calls that `stops_at` numbers."""

    reports_cost = True

    def __init__(self, *stops_at):
        self.paid, self.stops_at = 0, list(stops_at)

    async def acomplete(self, request):
        if self.paid in self.stops_at:
            self.stops_at.remove(self.paid)
            raise Stop
        self.paid += 1
        return Reply("Yes.", usage=Usage(10, 2, cost=0.1))


@prompt
async def ask(number: int) -> str:
    """Is {{ number }} a number?"""


class Job:
    def __init__(self, model, limits, place):
        self.model, self.limits, self.place = model, limits, place

    def limited(self, place):
        return track_usage(self.limits) if place == self.place else nullcontext()

    async def one(self, number) -> str:
        return await ask(number, provider=self.model)

    async def many(self) -> None:
        with self.limited("helper"):
            for number in range(8):
                await self.one(number)

    @workflow
    async def body(self):
        with self.limited("body"):
            if self.place == "helper":
                await self.many()
                return
            await asyncio.gather(self.one(0))
            for number in range(1, 8):
                await self.one(number)

    async def attempt(self, database, run_id="r"):
        with self.limited("around"):
            async with Workflow(database, run_id=run_id):
                with self.limited("block"):
                    await self.body()


@pytest.mark.parametrize("limits", FIVE_CALLS, ids=["cost", "calls", "tokens"])
@pytest.mark.parametrize("place", ["around", "block", "body", "helper"])
async def test_a_limit_counts_what_was_spent_before_each_restart(tmp_path, place, limits):
    job = Job(Model(2, 4), limits, place)
    for _ in range(2):
        with pytest.raises(Stop):
            await job.attempt(tmp_path / "db")
    for _ in range(2):
        with pytest.raises(UsageLimitError, match="with what the run spent before"):
            await job.attempt(tmp_path / "db")
    assert job.model.paid == 5
    job.limits = UsageLimits(cost=0.8)
    await job.attempt(tmp_path / "db")
    assert job.model.paid == 8


@pytest.mark.parametrize(("limits", "paid"), list(zip(FIVE_CALLS, [5, 10, 10], strict=True)))
async def test_a_run_that_reached_its_end_gets_new_calls_and_tokens_but_no_new_dollars(
    tmp_path, limits, paid
):
    model = Model()
    for _ in range(2):
        with track_usage(limits):
            async with (
                Workflow(tmp_path / "db", run_id="r"),
                ask.map(range(12), provider=model, concurrency=1) as results,
            ):
                assert len([result async for result in results]) == 12
    assert model.paid == paid


async def test_a_meter_that_outlives_an_attempt_counts_each_call_once(location):
    job = Job(Model(2, 4), None, None)
    with pytest.raises(Stop):
        await job.attempt(location)
    with track_usage(UsageLimits(cost=0.7)) as spent:
        with pytest.raises(Stop):
            await job.attempt(location)
        with pytest.raises(UsageLimitError, match=r"cost is at \$0.70"):
            await job.attempt(location)
    assert (job.model.paid, spent.cost) == (7, 0.5)


async def test_a_fork_counts_only_the_calls_that_it_keeps(tmp_path):
    job = Job(Model(), None, "around")
    await job.attempt(tmp_path / "db")
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        calls = db.execute("SELECT number FROM quoth_steps WHERE kind = 'model' ORDER BY 1")
        fourth = calls.fetchall()[3][0]
    job.model, job.limits = Model(), UsageLimits(cost=0.5)
    with pytest.raises(UsageLimitError):
        await job.attempt(tmp_path / "db", RunControl(tmp_path / "db").fork("r", fourth))
    assert job.model.paid == 2


@pytest.mark.parametrize("place", ["around", "body"])
async def test_calls_stored_with_tokens_alone_count_and_have_no_known_cost(tmp_path, place):
    job = Job(Model(3, 4), UsageLimits(calls=5), place)
    with pytest.raises(Stop):
        await job.attempt(tmp_path / "db")
    with closing(sqlite3.connect(tmp_path / "db")) as db, db:
        for table in ("quoth_runs", "quoth_steps"):
            db.execute(f"UPDATE {table} SET model_calls = NULL, cost = NULL")
    with pytest.raises(Stop):
        await job.attempt(tmp_path / "db")
    with pytest.raises(UsageLimitError, match="calls is at 5"):
        await job.attempt(tmp_path / "db")
    assert job.model.paid == 5
    job.limits = UsageLimits(cost=9)
    with pytest.raises(UsageLimitError, match="cost of an earlier one is unknown"):
        await job.attempt(tmp_path / "db")
