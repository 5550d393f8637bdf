"""A batch outlasts a kill, a suspension and a failure, in a workflow."""

import asyncio
import itertools
import json
import time
from collections import Counter

import pytest

from quoth_core import (
    JournalError,
    Message,
    ParseError,
    ProviderError,
    ProviderWrapper,
    Request,
)
from quoth_providers_api.batches import queue
from quoth_store.testing import location, postgres_location, spawn  # noqa: F401
from quoth_workflow import Workflow, workflow
from quoth_workflow.jobs.suspension import Suspended, SuspendingWorkflow
from tests.integration.batch_program import ameasure, ashout, gathered, mapped
from tests.integration.batch_server import CANCELLED, EXPIRED
from tests.integration.test_batched import batched, kind, server, until  # noqa: F401

# ruff: noqa: F811

LENGTHS = [3, 3, 3, 4, 0]
PROGRAMS = list(itertools.product(["mapped", "gathered", "sync"], ["openai", "anthropic"]))


def lengths():
    """Answers so that one request expires once, and one is invalid until it is corrected."""
    late = [EXPIRED]

    def answer(prompt):
        if "not valid" in prompt:
            return "0"
        word = prompt.rpartition("<")[2].partition(">")[0]
        return late.pop() if word == "late" and late else "no" if word == "bad" else str(len(word))

    return answer


def assert_paid_once(server):
    for batch in server.batches.values():
        server.end(batch)  # One that was lost would be paid for all the same.
    assert sorted(server.billed.values()) == [1, 1, 1, 1, 2]  # "two" is asked twice.
    assert sum(server.sizes) == 7


def kill_and_resume(server, spawn, folder, points):
    """Kill each program at `points(its number)` until it survives. Return the kills of each."""
    child = spawn("from tests.integration.batch_program import serve; serve()")

    def run(*arguments):
        print(json.dumps(arguments), file=child.stdin)
        return child.stdout.readline().strip()

    kills = Counter()
    for number, case in enumerate(PROGRAMS):
        for point in points(number):
            server.reset()
            server.answer = lengths()
            arguments = *case, server.url, str(folder / f"{number}-{point}")
            was_killed = (result := run(point, *arguments)) == "killed"
            assert (run(0, *arguments) if was_killed else result) == str(LENGTHS), (case, point)
            assert_paid_once(server)
            if not was_killed:
                break
            kills[case] += 1
    return kills


@pytest.mark.slow
def test_a_kill_loses_no_batch_and_repeats_none(server, spawn, tmp_path):
    """A few of the points. tests/live/test_batch_kills.py takes them all."""
    kills = kill_and_resume(
        server, spawn, tmp_path, lambda n: {0: [10], 2: [12], 5: [6]}.get(n, [])
    )
    assert len(kills) == 3


async def attempt(location, body, *arguments):
    async with asyncio.timeout(20), SuspendingWorkflow(location, run_id="r"):
        return await body(*arguments)


async def suspensions(server, location, body, make):
    """Wake the run until it ends, and end the batches only at every second waking."""
    server.holds = True
    for wakings in itertools.count():
        try:
            return await attempt(location, body, make()), wakings
        except Suspended as suspended:
            wake_at = suspended.wake_at
        assert wake_at == pytest.approx(time.time() + 120, abs=20)
        for batch in list(server.batches.values()) if wakings % 2 else ():
            server.end(batch)
    return None


@pytest.mark.parametrize("body", [mapped, gathered])
async def test_waiting_frees_the_worker(batched, server, location, body):
    server.answer = lengths()
    found = await suspensions(server, location, body, lambda: batched(poll_interval=None))
    assert found == (LENGTHS, 4)
    assert_paid_once(server)


@workflow
async def single(model):
    return await ashout("a", provider=model)


async def test_retries_are_counted_across_suspensions(batched, server, tmp_path):
    server.answer, model = lambda _: EXPIRED, batched(poll_interval=None, retries=1)
    with pytest.raises(ProviderError, match="expired"):
        await suspensions(server, tmp_path / "db", single, lambda: model)
    assert server.sizes == [1, 1]


async def test_a_wrapper_may_reword_the_call_at_each_waking(batched, server, tmp_path):
    numbers = itertools.count()

    class Numbered(ProviderWrapper):
        async def handle(self, request, relay):
            return await relay.send(Request((Message("user", f"a{next(numbers)}"),)))

    model = Numbered(batched(poll_interval=None))
    assert await suspensions(server, tmp_path / "db", single, lambda: model) == ("A0", 2)
    assert server.sizes == [1]


@pytest.mark.parametrize("kind", ["openai"])
async def test_calls_that_wait_for_room_free_the_worker_too(batched, server, tmp_path):
    @workflow
    async def many(model):
        return await ashout.map(list("abcd"), provider=model)

    server.most_enqueued = 2
    found, _ = await suspensions(server, tmp_path / "db", many, lambda: batched(poll_interval=None))
    assert (found, server.billed) == (list("ABCD"), Counter("abcd"))


async def test_runs_share_a_batch_and_each_finds_it_again(batched, server, tmp_path):
    async def run(word, model):
        async with SuspendingWorkflow(tmp_path / "db", run_id=word):
            return await one(word, model)

    @workflow
    async def one(word, model):
        return await ashout(word, provider=model)

    with Workflow(tmp_path / "db", run_id="earlier"):
        server.holds, model = True, batched(poll_interval=None, linger=0.2)
    stops = await asyncio.gather(run("a", model), run("b", model), return_exceptions=True)
    assert [type(stop) for stop in stops] == [Suspended] * 2
    server.holds = False
    assert [await run(word, batched()) for word in "ba"] == ["B", "A"]
    assert server.sizes == [2]


async def test_a_bad_key_stops_the_run_and_keeps_its_batch(batched, server, tmp_path):
    server.faults.append(("GET .*_0$", 401, False))
    with pytest.raises(JournalError, match="batch_0 cannot be read.*401"):
        await attempt(tmp_path / "db", single, batched())
    assert await attempt(tmp_path / "db", single, batched()) == "A"
    assert server.sizes == [1]


async def test_a_step_that_fails_around_a_call_keeps_its_batch(batched, server, tmp_path):
    async def fail_once():
        if server.holds:
            await until(lambda: any(line.endswith("_0") for line, *_ in server.log))
            raise ValueError

    async def helper(model):
        async with asyncio.TaskGroup() as group:
            group.create_task(fail_once())
            call = group.create_task(ashout("a", provider=model))
        return call.result()

    @workflow
    async def main(model):
        return await helper(model)

    server.holds = True
    with pytest.raises(ExceptionGroup):
        await attempt(tmp_path / "db", main, batched())
    server.holds = False
    assert await attempt(tmp_path / "db", main, batched()) == "A"
    assert server.sizes == [1]


async def test_a_resumed_run_asks_anew_after_an_error_or_an_invalid_reply(
    batched, server, tmp_path
):
    @workflow
    async def main(model):
        return await ameasure.with_options(retries=0)("a", provider=model)

    answers = [CANCELLED, "no", "1"]
    server.answer = lambda _: answers.pop(0)
    for error in (ProviderError, ParseError):
        with pytest.raises(error):
            await attempt(tmp_path / "db", main, batched())
    assert await attempt(tmp_path / "db", main, batched()) == 1


async def test_a_server_that_stays_down_stops_the_run_and_keeps_its_batch(
    batched, server, tmp_path, monkeypatch
):
    monkeypatch.setattr(queue, "_MOST_FAILED_POLLS", 3)
    server.faults += [("GET .*_0$", 503, False)] * 100
    with pytest.raises(JournalError, match="batch_0 cannot be read.*503"):
        await attempt(tmp_path / "db", single, batched())
    del server.faults[2:]
    assert await attempt(tmp_path / "db", single, batched()) == "A"
    assert server.sizes == [1]
