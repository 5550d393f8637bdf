import asyncio
import time

import pytest

from quoth_core import Reply, Usage, prompt
from quoth_core.testing import ScriptedProvider
from quoth_store.faults import fault_hooks
from quoth_workflow import Workflow, WorkflowError, workflow
from quoth_workflow._internal import RunBrowser, RunControl


@workflow
async def each(world, names):
    return [await world.do(name) for name in names]


@workflow
async def tree(world):
    first = await world.do("a")
    return first, await asyncio.gather(each(world, "bcd"), each(world, "e")), await world.do("f")


@workflow
async def asks(inbox):
    return await inbox.request("ok?")


def number_of(world, result, run_id="r"):
    return next(step.number for step in world.steps(run_id) if step.result == result)


async def test_steps_show_their_branches_results_and_times(world):
    await world.run(tree, world, inputs={"topic": "x"}, version="v1")
    steps = sorted(world.steps(), key=lambda step: step.position)
    assert [(step.position, step.kind, step.result) for step in steps] == [
        ("1", "workflow", None),
        ("1.1", "call", "a"),
        ("1.2", "gather", None),
        ("1.2.1", "workflow", None),
        ("1.2.1.1", "call", "b"),
        ("1.2.1.2", "call", "c"),
        ("1.2.1.3", "call", "d"),
        ("1.2.2", "workflow", None),
        ("1.2.2.1", "call", "e"),
        ("1.3", "call", "f"),
    ]
    assert all(step.state == "done" and step.seconds >= 0 for step in steps)
    assert steps[1].arguments == {"name": '"a"'}
    run = world.info()
    assert (run.name, run.inputs, run.version) == ("tree", {"topic": '"x"'}, "v1")


async def test_pages_and_statuses(world, inbox):
    await world.run(each, world, "abcde", run_id="done")
    await world.crash("a", each, world, "a", run_id="stopped")
    with pytest.raises(ValueError):
        await world.run(world.fail, "a", run_id="failed")
    await world.stop_when_waiting(1, asks, inbox)
    with RunBrowser(world.database) as history, Workflow(world.database, run_id="running"):
        pages = [history.runs(limit=4), history.runs(after="stopped", limit=4)]
        assert [[run.id for run in page] for page in pages] == [
            ["running", "r", "failed", "stopped"],
            ["done", "earlier"],
        ]
        for status in "running", "failed", "done":
            assert [run.id for run in history.runs(status, limit=1)] == [status]
        assert [(run.id, len(run.waits)) for run in history.runs("stopped")] == [
            ("r", 1),
            ("stopped", 0),
        ]
        assert history.runs("waiting") == []
        assert [step.result for step in history.steps("done", after=2, limit=3)] == list("bcd")
        with pytest.raises(LookupError, match="no run 'missing'"):
            history.steps("missing")


async def test_a_run_in_progress_shows_the_step_that_it_is_in(world):
    began, gate = asyncio.Event(), asyncio.Event()

    async def slow():
        began.set()
        await gate.wait()

    @workflow
    async def main():
        await world.do("a")
        await slow()

    task = asyncio.create_task(world.run(main))
    await began.wait()
    run, steps = world.info(), world.steps()
    gate.set()
    await task
    assert (run.status, run.owned, run.name) == ("running", True, "main")
    assert [step.state for step in steps[:2]] == ["running", "done"]


@pytest.mark.parametrize(
    ("step", "redone"), [("a", "abcdef"), ("c", "cdf"), ("e", "ef"), ("f", "f")]
)
async def test_a_fork_redoes_a_step_and_what_follows_it(world, step, redone):
    expected = await world.run(tree, world, version=1)
    before = world.steps()
    world.calls.clear()
    assert RunControl(world.database).fork("r", number_of(world, step)) == "r-fork-1"
    assert await world.run(tree, world, run_id="r-fork-1", version=2) == expected
    assert "".join(sorted(world.calls)) == redone
    assert (world.info("r-fork-1").forked_from, world.steps()) == ("r", before)


async def test_a_fork_from_any_step_comes_to_the_same_result(local):
    @prompt
    async def ask(text: str):
        """{{ text }}"""

    provider = ScriptedProvider(lambda _: Reply("said", usage=Usage(5, 1)))

    @workflow
    async def main():
        said = await ask("a", provider=provider)
        try:
            await asyncio.wait_for(asyncio.gather(tree(local), local.fail("x")), 60)
        except ValueError:
            said += await ask("b", provider=provider)
        return said, await ask.map(["c", "d"], provider=provider)

    expected = await local.run(main)
    for step in local.steps():
        fork = RunControl(local.database).fork("r", step.number)
        assert await local.run(main, run_id=fork) == expected
        assert local.info(fork).output_tokens == 4


async def test_a_fork_asks_its_own_question(world, inbox):
    await world.stop_when_waiting(1, asks, inbox)
    inbox.send(inbox.pending()[0][0], "no")
    assert await world.run(asks, inbox) == "no"
    RunControl(world.database).fork("r", 2, "again")
    task = asyncio.create_task(world.run(asks, inbox, run_id="again"))
    [(channel, _)] = await world.until(inbox.pending)
    inbox.send(channel, "yes")
    assert await task == "yes"


async def test_a_fork_needs_a_step_and_a_free_id(world):
    await world.run(each, world, "a")
    with pytest.raises(WorkflowError, match="has no step 9"):
        RunControl(world.database).fork("r", 9)
    with pytest.raises(WorkflowError, match="already a run 'earlier'"):
        RunControl(world.database).fork("r", 1, "earlier")


async def test_deleting_withdraws_requests_and_frees_the_id(world, inbox):
    await world.stop_when_waiting(1, asks, inbox)
    RunControl(world.database).delete("r")
    assert inbox.pending() == []
    await world.stop_when_waiting(1, asks, inbox)
    assert len(inbox.pending()) == 1


async def test_pruning_spares_a_run_that_began_long_ago_and_was_killed_just_now(local, monkeypatch):
    def hook(point):
        if local.calls == ["a", "b"]:
            monkeypatch.setattr(time, "time", lambda: later)
        if point == "workflow.finish.before":
            raise KeyboardInterrupt

    later = time.time() + 7200
    fault_hooks.append(hook)
    try:
        with pytest.raises(KeyboardInterrupt):
            await local.run(each, local, "abc")
    finally:
        fault_hooks.remove(hook)
    assert RunControl(local.database).prune(3600, unfinished=True) == []


async def test_pruning_spares_what_is_recent_unfinished_or_owned(world):
    await world.crash("a", each, world, "a")
    assert RunControl(world.database).prune(3600, unfinished=True) == []
    with Workflow(world.database, run_id="owned"):
        assert RunControl(world.database).prune(0) == ["earlier"]
        assert RunControl(world.database).prune(0, unfinished=True) == ["r"]
        with pytest.raises(WorkflowError, match="Another owner"):
            RunControl(world.database).delete("owned")
