"""Runs that start other runs, and runs that begin anew."""

import asyncio

import pytest

from quoth_core import CredentialsError, InputError
from quoth_workflow import (
    RunFailedError,
    Workflow,
    WorkflowError,
    begin_anew,
    idempotency_key,
    set_progress,
    workflow,
)
from quoth_workflow._internal import RunControl


def squaring(rig, failures=0):
    async def multiply(number: int) -> int:
        rig.calls.append(number)
        if len(rig.calls) <= failures:
            raise CredentialsError("No.")
        return number * number

    @rig.app.entry
    @workflow
    async def square(number: int) -> int:
        return await multiply(number)

    return square


async def test_a_parent_gives_its_only_slot_to_its_children(rig):
    square = squaring(rig)

    async def in_a_helper(number: int) -> int:
        return await (await rig.app.run(square).start(number)).result()

    @rig.app.entry
    @workflow
    async def total() -> int:
        children = [await rig.app.run(square).start(number) for number in (1, 2, 2)]
        squares = await asyncio.gather(*(child.result() for child in children), in_a_helper(3))
        named = await rig.app.run(square, "named").start(4)
        return sum(squares) + await named.result()

    await rig.work(slots=1)
    assert await rig.result(await rig.start(total)) == 1 + 4 + 4 + 9 + 16
    assert sorted(rig.calls) == [1, 2, 2, 3, 4]
    assert [info.parent for info in rig.app.runs(entry=square)] == ["r"] * 5


async def test_a_childs_failure_can_be_caught_or_retried(rig):
    square = squaring(rig, failures=2)

    @rig.app.entry
    @workflow
    async def parent() -> int:
        child = await rig.app.run(square, "child").start(3)
        try:
            return await child.result()
        except RunFailedError:
            await child.retry()
        return await child.result()

    await rig.work()
    run = await rig.start(parent)
    with pytest.raises(RunFailedError, match="'child' failed with CredentialsError"):
        await rig.result(run)
    await rig.app.run(square, "child").retry()
    assert await rig.result(await run.retry()) == 9
    assert rig.calls == [3, 3, 3]


async def test_cancelling_a_run_cancels_the_open_runs_under_it(rig):
    @rig.app.entry
    @workflow
    async def branch(depth: int):
        if depth == 0:
            return await rig.hold("leaf")
        child = await rig.app.run(branch).start(depth - 1)
        return None if depth == 1 else await asyncio.gather(child.result(), rig.inbox.request("?"))

    await rig.work()
    run = await rig.start(branch, 2)
    await rig.in_state("done")
    await rig.until(lambda: rig.calls and rig.inbox.pending())
    assert RunControl(rig.location).prune(0) == []  # The parent may yet ask for that result.
    await run.cancel()
    await rig.until(lambda: "leaf interrupted" in rig.calls)
    assert [info.status for info in rig.app.runs()] == ["cancelled", "done", "cancelled"]


async def test_a_fork_keeps_the_children_that_it_does_not_redo(rig):
    square = squaring(rig)

    @rig.app.entry
    @workflow
    async def parent() -> list[str]:
        children = [await rig.app.run(square).start(number) for number in (1, 2)]
        for child in children:
            await child.result()
        return [child.id for child in children]

    await rig.work()
    kept, redone = await rig.result(await rig.start(parent))
    RunControl(rig.location).start_fork(RunControl(rig.location).fork("r", 3, "fork"))
    first, second = await rig.result(rig.app.run(parent, "fork"))
    assert (first, second != redone, sorted(rig.calls)) == (kept, True, [1, 2, 2])


async def test_a_plain_workflow_can_start_a_run_once(rig):
    square = squaring(rig)
    await rig.work()
    for _ in range(2):
        async with Workflow(rig.location, run_id="plain"):
            assert await rig.result(await rig.app.run(square).start(3)) == 9
    assert rig.calls == [3]


async def test_a_run_begins_anew_with_no_past_and_fresh_keys(rig):
    async def key():
        rig.calls.append(idempotency_key())

    @workflow
    async def turn(heard):
        await key()
        try:
            if (reply := await rig.inbox.request("Next?")) != "bye":
                await set_progress(len(heard) + 1)
                begin_anew([*heard, reply])
        except Exception:
            await rig.do("handler")
        return heard

    @rig.app.entry
    async def chat(heard: list[str]) -> list[str]:
        return await turn(heard)

    await rig.work()
    run = await rig.start(chat, [])
    for reply in ("a", "a", "bye"):
        [(address, _)] = await rig.until(rig.inbox.pending)
        assert len(run.steps()) <= 3
        rig.inbox.reply(address, reply)
    assert await rig.result(run) == ["a", "a"]
    assert len(rig.calls) == len(set(rig.calls)) == 3
    assert (run.info().inputs, run.info().progress) == ({"heard": '["a", "a"]'}, 2)
    assert await rig.result(await rig.start(chat, [])) == ["a", "a"]


@pytest.mark.parametrize("place", ["helper", "branch", "group"])
async def test_beginning_anew_works_from_anywhere_in_a_run(on_a_file, place):
    rig = on_a_file

    async def helper(count):
        begin_anew(count + 1)

    @rig.app.entry
    @workflow
    async def count_up(count: int) -> int:
        if count == 2:
            return count
        if place == "helper":
            await helper(count)
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.sleep(1000))
            if place == "group":
                begin_anew(count=count + 1)
            group.create_task(helper(count))
        return -1

    await rig.work()
    assert await rig.result(await rig.start(count_up, 0)) == 2


async def test_what_only_a_run_can_do_is_checked(on_a_file):
    rig = on_a_file

    @rig.app.entry
    async def careless(count: int):
        begin_anew(count="many")

    await rig.work()
    with pytest.raises(RunFailedError, match="that count: Input should be a valid integer"):
        await rig.result(await rig.start(careless, 1))
    with pytest.raises(WorkflowError, match="Only a run that an App has started"):
        begin_anew()
    for value, says in [(object(), "has to be data"), ("x" * 200_000, "the limit is 100,000")]:
        with pytest.raises(InputError, match=says):
            await set_progress(value)
    await set_progress("Outside a run, nobody hears this.")
    async with Workflow(rig.location, run_id="plain"):
        await set_progress(0.5)
    assert rig.app.runs("done")[0].progress == 0.5


async def test_beginning_anew_withdraws_what_another_branch_was_asking(on_a_file):
    rig = on_a_file

    @workflow
    async def listen():
        begin_anew(await rig.inbox.request("Next?"))

    @rig.app.entry
    @workflow
    async def chat(heard: str = "") -> str:
        if not heard:
            await asyncio.gather(listen(), rig.inbox.request("Anything else?"))
        return heard

    await rig.work()
    run = await rig.start(chat)
    await rig.in_state("waiting")
    rig.inbox.reply(next(at for at, text in rig.inbox.pending() if text == "Next?"), "bye")
    assert (await rig.result(run), rig.inbox.pending()) == ("bye", [])
