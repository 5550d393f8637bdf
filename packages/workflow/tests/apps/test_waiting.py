"""Runs that wait: they hold no slot, they wake, and waking does not get dearer."""

import asyncio
import gc
import time
import weakref

import pytest

from quoth_inbox import Inbox
from quoth_workflow import RunFailedError, workflow
from quoth_workflow.jobs import attempts, resting


class Luggage:
    pass


async def test_waiting_runs_hold_no_slot_or_memory_and_wake_with_no_worker_up_at_the_reply(rig):
    kept = weakref.WeakSet()

    @rig.app.entry
    @workflow
    async def ask(number: int):
        kept.add(luggage := Luggage())
        luggage.reply = await rig.inbox.request(number)
        return luggage.reply

    @rig.app.entry
    async def other(): ...

    await rig.work(slots=1)
    runs = [await rig.start(ask, number, id=str(number)) for number in range(3)]
    await rig.in_state("waiting", 3)
    await rig.result(await rig.start(other))
    await rig.until(lambda: gc.collect() >= 0 and not kept)  # A timer holds the last for a moment.
    assert {(run.info().status, run.info().owned) for run in runs} == {("waiting", False)}
    first, second, third = (run.info().waits[0].channel for run in runs)
    rig.inbox.withdraw(third)
    with pytest.raises(RunFailedError, match="RequestWithdrawnError"):
        await rig.result(runs[2])
    await rig.stop()
    rig.inbox.reply(first, "one")
    rig.inbox.reply(second, "two")
    await rig.work(slots=1)
    assert [await rig.result(run) for run in runs[:2]] == ["one", "two"]
    await rig.until(lambda: not rig.sql("SELECT 1 FROM quoth_job_waits"))


async def test_a_message_wakes_one_branch_and_a_reply_the_other(rig):
    @rig.app.entry
    @workflow
    async def listen(channel: str):
        return await asyncio.gather(rig.inbox.recv(channel), rig.inbox.request("Also?"))

    await rig.work()
    run = await rig.start(listen, channel := rig.inbox.new_channel())
    await rig.in_state("waiting")
    [(request, _)] = rig.inbox.pending()
    rig.inbox.send(rig.inbox.peer(channel), "news")
    await rig.until(lambda: rig.sql("SELECT channel FROM quoth_job_waits") == [(request,)])
    rig.inbox.reply(request, "yes")
    assert await rig.result(run) == ["news", "yes"]


async def test_a_message_whose_lease_runs_out_wakes_a_run(rig):
    @rig.app.entry
    async def listen(channel: str):
        return await rig.inbox.recv(channel)

    rig.inbox.send(rig.inbox.peer(channel := rig.inbox.new_channel()), "news")
    await rig.inbox.lease(channel, redeliver_after=3 if rig.temporal else 0.3)
    await rig.work()
    assert await rig.result(await rig.start(listen, channel)) == "news"


async def test_a_sleep_leaves_the_worker_and_ends_on_time(rig):
    @workflow
    async def nap(seconds):
        await rig.do("evening")
        await asyncio.sleep(seconds)
        await rig.do("morning")

    @rig.app.entry
    async def napping(seconds: float):
        rig.calls.append("attempt")
        await nap(seconds)

    await rig.work(slots=1)
    ages = await rig.start(napping, 1e300, id="ages")
    await rig.in_state("waiting")
    started, seconds = time.time(), 10 if rig.temporal else 1000
    run = await rig.start(napping, seconds)
    await rig.in_state("waiting", 2)
    if not rig.temporal:
        rig.skip(seconds)
    await rig.result(run)
    assert time.time() - started >= seconds
    assert rig.calls[2:] == ["attempt", "evening", "attempt", "morning"]
    assert (ages.info().status, ages.info().owned) == ("waiting", False)


async def test_a_deadline_for_a_reply_is_not_multiplied_by_retries(rig, caplog):
    @rig.app.entry
    @workflow
    async def ask(seconds: float):
        await asyncio.wait_for(rig.inbox.request("Ok?"), seconds)

    await rig.work()
    with pytest.raises(RunFailedError, match="TimeoutError"):
        await rig.result(await rig.start(ask, 6 if rig.temporal else 0.4))
    assert "tried again" not in caplog.text


async def test_an_inbox_in_another_database_is_refused(rig, tmp_path):
    @rig.app.entry
    async def ask():
        with Inbox(tmp_path / "other.db") as inbox:
            await inbox.request("Ok?")

    await rig.work()
    with pytest.raises(RunFailedError, match="not in its own database"):
        await rig.result(await rig.start(ask))


class Chat:
    """A run that is long from its first wait, and that says how often it was replayed."""

    def __init__(self, rig, **options):
        self.rig, self.channel, self.attempts = rig, rig.inbox.new_channel(), 0

        @workflow
        async def chat(patience):
            for number in range(resting.LONG_RUN):
                await asyncio.sleep(0, number)
            heard = []
            while "bye" not in heard:
                try:
                    message = await asyncio.wait_for(rig.inbox.recv(self.channel), patience)
                except TimeoutError:
                    message = "bye"
                heard.append(await rig.do(message))
            return heard

        @rig.app.entry(**options)
        async def chatting(patience: float | None = None, hold: bool = False):
            if hold:
                return await rig.hold("other")
            self.attempts += 1
            return await chat(patience)

        self.entry = chatting

    def say(self, message):
        self.rig.inbox.send(self.rig.inbox.peer(self.channel), message)


@pytest.fixture(autouse=True)
def runs_are_soon_long(monkeypatch):
    monkeypatch.setattr(resting, "LONG_RUN", 5)


async def test_a_long_run_is_not_replayed_at_each_wake_and_still_holds_no_slot(rig):
    chat = Chat(rig)
    await rig.work(slots=1)
    run = await rig.start(chat.entry)
    for number in range(3):
        await rig.in_state("resting")
        assert run.info().status == "waiting"
        chat.say(number)
        await rig.until(lambda: number in rig.calls)  # noqa: B023
    await rig.start(chat.entry, None, True, id="other")
    await rig.until(lambda: "other" in rig.calls)
    chat.say("bye")
    await asyncio.sleep(0.1)
    assert "bye" not in rig.calls  # The only slot is taken.
    rig.gate.set()
    assert (await rig.result(run), chat.attempts) == ([0, 1, 2, "bye"], 1)


@pytest.mark.parametrize("reason", ["silence", "no room", "stop"])
async def test_a_long_run_leaves_the_memory_too(rig, monkeypatch, reason):
    if reason == "silence":
        monkeypatch.setattr(resting, "LONGEST_REST", 0.05)
    elif reason == "no room":
        monkeypatch.setattr(attempts, "MOST_RESTING", 0)
    chat = Chat(rig)
    await rig.work(grace=60)
    run = await rig.start(chat.entry)
    if reason == "stop":
        await rig.in_state("resting")
        await rig.stop()
        await rig.work()
    await rig.in_state("waiting")
    chat.say("bye")
    assert (await rig.result(run), chat.attempts) == (["bye"], 2)


async def test_a_long_run_does_not_rest_for_a_sleep_that_outlasts_the_rest(rig):
    @rig.app.entry
    @workflow
    async def sleepy():
        for _ in range(resting.LONG_RUN):
            await asyncio.sleep(0)
        await asyncio.sleep(2 * resting.LONGEST_REST)

    await rig.work()
    await rig.start(sleepy)
    await rig.in_state("waiting")


@pytest.mark.slow
@pytest.mark.parametrize("is_busy", [False, True])
async def test_a_resting_run_acts_on_its_timer_only_with_a_slot(rig, is_busy):
    chat = Chat(rig)
    await rig.work(slots=1)
    run = await rig.start(chat.entry, 10 if rig.temporal else 1.5)
    await rig.in_state("resting")
    if is_busy:
        await rig.start(chat.entry, None, True, id="other")
        await rig.until(lambda: not run.info().owned)
        assert rig.calls == ["other"]
        rig.gate.set()
    assert (await rig.result(run), chat.attempts) == (["bye"], 1 + is_busy)


async def test_a_resting_run_keeps_to_its_entrys_limit_and_loses_no_message(embedded):
    rig, chat = embedded, Chat(embedded, concurrency=1)
    await rig.work()
    run = await rig.start(chat.entry)
    await rig.in_state("resting")
    await rig.start(chat.entry, None, True, id="other")
    await rig.until(lambda: "other" in rig.calls)
    chat.say("bye")
    await rig.in_state("queued")
    assert rig.calls == ["other"]
    rig.gate.set()
    assert await rig.result(run) == ["bye"]


async def test_a_resting_run_can_be_cancelled(rig):
    chat = Chat(rig)
    await rig.work(slots=1)
    run = await rig.start(chat.entry)
    await rig.in_state("resting")
    await run.cancel()
    rig.gate.set()
    assert await rig.result(await rig.start(chat.entry, None, True, id="other")) == "other"
    chat.say("kept")
    assert await rig.inbox.recv(chat.channel) == "kept"
