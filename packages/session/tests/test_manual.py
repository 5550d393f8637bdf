import asyncio

import pytest
from pydantic import ValidationError

from quoth_core import Prompt, RateLimitError, Reply, prompts
from quoth_core.testing import ScriptedProvider
from quoth_session import Session, SessionError


async def test_a_call_sends_its_context_and_the_ready_results_only(till, calls, said):
    provider = ScriptedProvider([calls(1, 2, text="Paying."), "Done.", "Bye."])
    session = Session(provider=provider, tools=[till.pay])
    text, requests = await session.acall("One.")
    assert (text, requests, till.paid) == ("Paying.", session.pending_requests, [])

    results = await session.resolve_pending()
    assert results == session.ready_results
    assert results[0] == {"request": requests[0], "content": "paid 1", "is_error": False}
    assert await session.resolve_pending() == []
    assert [work["submitted"] for work in session.history[0]["work"]] == [False, False]

    assert await session.acall("Two.") == ("Done.", [])
    assert said(provider) == ["user: Two.", "assistant: pay, pay", "tool: paid 1, paid 2"]
    work = [{"request": each["request"], "result": each, "submitted": True} for each in results]
    assert session.history == [
        {"context": "One.", "text": "Paying.", "work": work},
        {"context": "Two.", "text": "Done.", "work": []},
    ]
    await session.acall("Three.")
    assert said(provider) == ["user: Three."]


async def test_one_request_resolves_once_and_in_any_order(till, calls):
    session = Session(ScriptedProvider([calls(1, 2)]), [till.pay])
    _, (first, second) = await session.acall("Go.")
    assert await session.resolve(second) == await session.resolve(second)
    assert (till.paid, session.pending_requests) == ([2], [first])
    with pytest.raises(ValueError, match="has no call"):
        await session.resolve({**first, "arguments": {"amount": 1000}})
    with pytest.raises(SessionError, match="still pending"):
        await session.acall("Next.")
    await session.resolve(first)
    assert [result["content"] for result in session.ready_results] == ["paid 1", "paid 2"]


async def test_the_same_request_in_a_later_exchange_is_new_work(till):
    request = {"id": "a", "name": "pay", "arguments": {"amount": 1}}
    session = Session(ScriptedProvider([Reply("", (request,))] * 3), [till.pay])
    for _ in range(3):
        _, [asked] = await session.acall("Go.")
        await session.resolve(asked)
    assert till.paid == [1, 1, 1]


async def test_what_a_session_hands_out_is_detached(till, calls):
    session = Session(ScriptedProvider([calls(1)]), [till.pay])
    _, [request] = await session.acall("Go.")
    request["arguments"]["amount"] = 2
    session.pending_requests[0]["arguments"]["amount"] = 3
    session.history[0]["work"][0]["request"]["arguments"]["amount"] = 4
    session.to_dict()["entries"][1]["reply"]["tool_requests"][0]["arguments"]["amount"] = 5
    session.tools.clear()
    [result] = await session.resolve_pending()
    result["content"] = "nothing"
    assert session.ready_results[0]["content"] == "paid 1"


async def test_a_failed_call_leaves_the_results_for_another_provider(till, calls, said):
    first = ScriptedProvider([calls(1), RateLimitError("Busy."), "Back."])
    other = ScriptedProvider(["Other."])
    session = Session(first, [till.pay])
    await session.acall("Go.")
    await session.resolve_pending()
    with pytest.raises(RateLimitError):
        await session.acall("Next.")
    assert await session.acall("Next.", provider=other) == ("Other.", [])
    assert said(other)[-1] == "tool: paid 1"
    assert await session.acall("Last.") == ("Back.", [])


async def test_prompts_render_parse_and_keep_what_does_not_parse(tmp_path, monkeypatch):
    monkeypatch.setattr(prompts, "TEMPLATE_ROOT", tmp_path)
    (tmp_path / "ask.j2").write_text("{{ text }} {{ schema.type }}")
    ask = Prompt("ask.j2")
    session = Session(ScriptedProvider(["[1]", "[2]", "Many."]))
    assert session.prompt(ask, output_type=list[int], text="a") == ([1], [])
    assert await session.aprompt(ask, output_type=list[int], text="b") == ([2], [])
    with pytest.raises(ValidationError):
        await session.aprompt(ask, output_type=int, text="c")
    assert session.history[-1] == {"context": "c integer", "text": "Many.", "work": []}


async def test_cancelling_interrupts_one_call_and_leaves_the_rest(till, calls):
    started = asyncio.Event()

    async def pay(amount: int) -> None:
        started.set()
        await asyncio.Event().wait()

    session = Session(ScriptedProvider([calls(1, 2), "Stopped."]), [pay])
    await session.acall("Go.")
    task = asyncio.create_task(session.resolve_pending())
    await started.wait()
    with pytest.raises(SessionError, match="busy"):
        session.cancel_pending()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    [interrupted] = session.ready_results
    assert interrupted["is_error"] and "effects may have occurred" in interrupted["content"]
    [stopped] = session.cancel_pending("run stopped")
    assert (stopped["content"], stopped["is_error"]) == ("The tool did not run: run stopped", True)
    assert await session.acall("Well?") == ("Stopped.", [])
