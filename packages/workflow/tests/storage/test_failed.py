"""Failures that became results: the run's status counts them, and a fork tries them again."""

import asyncio

import pytest

from quoth_core import RateLimitError, prompt
from quoth_core.testing import ScriptedProvider
from quoth_workflow import WorkflowError, idempotency_key, workflow
from quoth_workflow._internal import RunControl


@prompt
async def shout(text: str):
    """{{ text }}"""


class Service:
    def __init__(self, world, busy):
        self.world, self.busy = world, set(busy)
        self.provider = ScriptedProvider(lambda request: self.answer(request.messages[-1].text))

    def answer(self, name):
        self.world.did(name)
        return RateLimitError("Busy.") if name in self.busy else name

    async def fetch(self, name):
        if isinstance(answer := self.answer(name), Exception):
            raise answer
        return answer

    async def fork_and_run(self, main):
        self.busy, self.world.calls = set(), []
        fork = RunControl(self.world.database).fork("r", None)
        result = await self.world.run(main, run_id=fork)
        assert await self.world.run(main, run_id=fork) == result
        assert (self.world.info(fork).status, self.world.info(fork).failed_items) == ("done", 0)
        assert not [step for step in self.world.steps(fork) if step.error]
        return result


async def test_a_fork_redoes_the_failed_branches_and_what_depends_on_them(world):
    service = Service(world, "bd")

    @workflow
    async def main():
        found = await asyncio.gather(*map(service.fetch, "abcd"), return_exceptions=True)
        await world.do("mail")
        return await world.do("".join(each for each in found if isinstance(each, str)))

    assert await world.run(main) == await world.run(main) == "ac"
    assert (world.info().status, world.info().failed_items) == ("partial", 2)
    assert await service.fork_and_run(main) == "abcd"
    assert world.calls == ["b", "d", "abcd"]


async def test_later_steps_are_kept_although_a_handlers_steps_fall_away(local):
    service = Service(local, "ac")

    @workflow
    async def one(name):
        return await asyncio.wait_for(service.fetch(name), 60)

    @workflow
    async def main():
        for name in "abcd":
            try:
                await one(name)
            except RateLimitError:
                await asyncio.gather(local.do(f"log {name}"), local.do("alert"))
        return await local.do("end")

    await local.run(main)
    await service.fork_and_run(main)
    assert local.calls == ["a", "c"]


async def test_a_failure_that_the_body_got_over_by_trying_again_is_not_redone(local):
    service = Service(local, "a")

    @workflow
    async def main():
        try:
            await service.fetch("a")
        except RateLimitError:
            service.busy.clear()
            await service.fetch("a")

    await local.run(main)
    with pytest.raises(WorkflowError, match="No step of the run 'r' has failed"):
        RunControl(local.database).fork("r", None)


@pytest.mark.parametrize("in_helper", [False, True])
async def test_failed_items_of_a_map_are_counted_and_redone(world, in_helper):
    service = Service(world, "b")

    async def helper():
        found = await shout.map(list("abc"), provider=service.provider)
        return [each for each in found if isinstance(each, str)]

    @workflow
    async def main():
        found = await (helper() if in_helper else shout.map(list("abc"), provider=service.provider))
        return await world.do("".join(each for each in found if isinstance(each, str)))

    for _ in range(2):
        assert await world.run(main) == "ac"
        assert (world.info().status, world.info().failed_items) == ("partial", 1)
    assert await service.fork_and_run(main) == "abc"
    assert world.calls == ["b", "abc"]


async def test_a_batch_is_done_once_its_failed_items_have_succeeded_or_are_gone(local):
    service = Service(local, "bc")

    async def batch(texts):
        return await shout.map(list(texts), provider=service.provider)

    await local.run(batch, "abc")
    assert local.info().failed_items == 2
    service.busy = {"c"}
    await local.run(batch, "ab")
    assert (local.info().status, local.info().failed_items) == ("done", 0)


async def test_tasks_whose_errors_were_never_raised_count_and_are_redone_under_their_keys(local):
    keys, errors = [], [TimeoutError()]

    async def draw():
        keys.append(idempotency_key())
        if errors:
            raise errors.pop()

    @workflow
    async def main():
        done, _ = await asyncio.wait([asyncio.create_task(draw()) for _ in range(3)])
        return sum(task.exception() is None for task in done)

    assert await local.run(main) == 2
    assert (local.info().status, local.info().failed_items) == ("partial", 1)
    assert await local.run(main, run_id=RunControl(local.database).fork("r", None)) == 3
    assert keys[3:] == keys[:1]
