"""The messages of model calls, and a run's time at work."""

import asyncio
import random
from contextlib import suppress
from dataclasses import replace

import pytest

from quoth_core import Message, ProviderWrapper, Request, prompt
from quoth_core.testing import ScriptedProvider
from quoth_inbox import Inbox
from quoth_store._internal import Database
from quoth_workflow import Workflow, workflow
from quoth_workflow._internal import RunBrowser, RunControl
from quoth_workflow.storage import work_time
from quoth_workflow.storage.tables import Record

SIZE = """SELECT (SELECT sum(60 + length(coalesce(content, ''))) FROM quoth_sent_messages)
    + (SELECT sum(length(sent)) FROM quoth_steps)"""


def calls_of(location, run_id="r"):
    with RunBrowser(location) as browser:
        steps = [step for step in browser.steps(run_id, limit=1000) if step.kind == "model"]
        return [browser.model_call(run_id, step.number, None, 1000) for step in steps]


def texts(call):
    return [message["text"] for message in call.messages]


def send(location, requests, **options):
    model = ScriptedProvider(lambda _: "Noted.")
    with Workflow(location, run_id="r", **options):
        for request in requests:
            model.turn(Request(tuple(Message("user", text) for text in request)))


def test_any_requests_are_read_back_as_sent_also_after_a_resume_and_in_a_fork(location):
    chance = random.Random(1)
    requests = [
        chance.choices(["a", "b", "c", "\0\ud83d"], k=chance.randint(1, 9)) for _ in range(30)
    ]
    send(location, requests[:15])
    send(location, requests)
    assert list(map(texts, calls_of(location))) == requests
    RunControl(location).fork("r", 21, "fork")
    RunControl(location).delete("r")
    assert list(map(texts, calls_of(location, "fork")[:20])) == requests[:20]
    RunControl(location).delete("fork")
    with Database(location) as db:
        assert not db.read_sync(lambda tx: tx.value("SELECT count(*) FROM quoth_sent_messages"))


def history(turn, name=""):
    return [text for n in range(turn) for text in ("Go on.", f"Reply {n:03} {name}{'x' * 100}")]


@pytest.mark.parametrize(
    "requests_of",
    [
        lambda turn: [history(turn)],
        lambda turn: [[f"It is {turn:03} o'clock.", *history(turn)]],
        lambda turn: [["Rules.", *history(turn)[turn // 2 * 2 :]]],
        lambda turn: [history(turn, "a"), history(turn, "b")],
    ],
    ids=["growing", "with a changing start", "trimmed", "two at once"],
)
def test_a_conversation_is_stored_in_linear_space(tmp_path, requests_of):
    sizes = []
    for turns in (15, 60):
        requests = [request for turn in range(1, turns + 1) for request in requests_of(turn)]
        for part in (requests[: turns // 2], requests):
            send(path := tmp_path / f"{turns}.db", part)
        assert texts(calls_of(path)[-1]) == requests[-1]
        with Database(path) as db:
            sizes.append(db.read_sync(lambda tx: tx.value(SIZE)))
    assert sizes[1] < 4.3 * sizes[0]


class Prefacing(ProviderWrapper):
    async def handle(self, request, relay):
        messages = (Message("system", "Be brief."), *request.messages)
        return await relay.send(replace(request, messages=messages))


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_call_has_its_reasks_and_what_its_wrappers_added(location, is_recorded):
    @prompt(retries=2)
    def count(word: str) -> int:
        """Count the letters of {{ word }}."""

    model = ScriptedProvider(["many", "several", "5", "3"])
    count = count.with_options(temperature=0)
    with Workflow(location, run_id="r", record_messages=is_recorded):
        assert [count(word, provider=Prefacing(model)) for word in ("raven", "owl")] == [5, 3]
    calls = calls_of(location)
    assert [[step.number for step in call.attempts] for call in calls] == [[1, 2, 3]] * 3 + [[4]]
    assert calls[0].model == (model.model or model.name)
    if is_recorded:
        sent = [[m.text for m in request.messages_to_send()] for request in model.requests]
        assert list(map(texts, calls)) == sent and calls[3].settings["temperature"] == 0
    else:
        assert [(call.messages, call.settings) for call in calls] == [(None, None)] * 4


@pytest.fixture
def clock(monkeypatch):
    """Stands in for the time of day, which passes only when the test adds to it."""
    now = [1e9]
    monkeypatch.setattr(work_time.time, "time", lambda: now[0])
    return now


async def test_neither_a_wait_nor_the_time_between_two_processes_is_work(tmp_path, clock):
    async def work(seconds: int) -> None:
        clock[0] += seconds

    @workflow
    async def main():
        await work(3)
        await inbox.request("Go on?")
        await work(4)

    async def run():
        async with Workflow(path, run_id="r"):
            await main()

    with Inbox(path := tmp_path / "quoth.db") as inbox:
        task = asyncio.create_task(run())
        while not inbox.pending() or not RunBrowser(path).run("r").waits:
            await asyncio.sleep(0.001)
        clock[0] += 100
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        clock[0] += 1000
        inbox.reply(inbox.pending()[0][0], True)
        await run()
    with RunBrowser(path) as browser:
        assert browser.seconds_worked("r") == 7


def test_work_beside_a_wait_is_counted_once(clock):
    def at(seconds, path="1.1"):
        clock[0] = 1e9 + seconds
        return Record("", 1, path, "call", "", "", clock[0])

    timer = work_time.WorkClock({"worked": 5.0, "worked_until": clock[0]}, set())
    long, holder = at(0), at(0, "1.2")
    timer.wait_began(at(10, "1.2.1"))
    short = at(20, "1.3")
    for seconds, step in ((25, short), (40, long)):
        at(seconds)
        timer.step_ended(step)
    at(100)
    timer.waits_ended()
    at(102)
    timer.step_ended(holder)
    assert timer.columns(is_closing=True) == {"worked": 5 + 40 + 2, "worked_until": None}


def test_a_process_that_died_worked_until_its_last_step(tmp_path, clock):
    async def work() -> None:
        clock[0] += 3

    @workflow
    async def main():
        for _ in range(3):
            await work()

    async def run():
        async with Workflow(path, run_id="r"):
            await main()

    path = tmp_path / "quoth.db"
    asyncio.run(run())
    with Database(path) as db:  # As the row is before the end of the block has been stored.
        db.write_sync(
            lambda tx: tx.execute("UPDATE quoth_runs SET worked = 3, worked_until = 1e9 + 3")
        )
    clock[0] += 1000
    asyncio.run(run())
    with RunBrowser(path) as browser:
        assert browser.seconds_worked("r") == 9
