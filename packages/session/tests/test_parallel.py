import asyncio
import threading

import pytest

from quoth_core.testing import ScriptedProvider
from quoth_session import Session
from quoth_tools import tool


def test_results_keep_the_order_of_requests(run, calls, said):
    done = [threading.Event() for _ in range(4)]
    done[3].set()

    def pay(amount: int) -> int:
        assert done[amount + 1].wait(30)
        done[amount].set()
        return amount

    provider = ScriptedProvider([calls(0, 1, 2), "Done."])
    run(Session(provider, [pay], parallel=3), "Go.")
    assert said(provider)[-1] == "tool: 0, 1, 2"


@pytest.mark.parametrize("parallel", [1, 3])
async def test_no_more_than_the_bound_run_at_once(calls, parallel):
    running, seen = set(), []

    async def pay(amount: int) -> None:
        running.add(amount)
        await asyncio.sleep(0)
        seen.append(len(running))
        running.remove(amount)

    provider = ScriptedProvider([calls(*range(9)), "Done."])
    await Session(provider, [pay], parallel=parallel).arun("Go.")
    assert (max(seen), len(seen)) == (parallel, 9)


def test_all_are_approved_before_any_runs_and_one_failure_stops_no_other(run, till, calls):
    paid_when_asked = []

    def approve(request):
        paid_when_asked.extend(till.paid)
        return request["arguments"]["amount"] != 2

    provider = ScriptedProvider([calls(1, 2, "lots", 4), "Done."])
    tools = [tool(till.pay, needs_approval=True)]
    run(Session(provider, tools, parallel=2, approve=approve), "Go.")
    results = provider.requests[-1].messages[-1].tool_results
    assert [result["is_error"] for result in results] == [False, True, True, False]
    assert (sorted(till.paid), paid_when_asked) == ([1, 4], [])


async def test_cancelling_keeps_what_is_done_and_leaves_what_has_not_begun(calls):
    began, full = [], asyncio.Event()

    async def pay(amount: int) -> str:
        began.append(amount)
        if amount == 3:
            full.set()
        if amount in (1, 3):
            await asyncio.Event().wait()
        return "paid"

    provider = ScriptedProvider([calls(1, 2, 3, 4), "Done."])
    session = Session(provider, [pay], parallel=2)
    task = asyncio.create_task(session.arun("Go."))
    await full.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert ["possibly done" in r["content"] for r in session.ready_results] == [True, False, True]
    assert (await session.arun(), began) == ("Done.", [1, 2, 3, 4])
