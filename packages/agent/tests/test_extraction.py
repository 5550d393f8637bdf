import asyncio
import threading
from contextlib import suppress

import pytest

from quoth_agent import extractor
from quoth_core import ProviderError

MISO = {"quote": "My cat is Miso", "fact": "User's cat is Miso", "topic": "cat"}


def talk(chat, turns):
    return [chat.ask(f"Remark {number}.") for number in range(turns)][-1]


def test_by_default_a_batch_is_read_while_turns_go_on(agent, model):
    started, release = threading.Event(), threading.Event()

    def slow(request):
        started.set()
        assert release.wait(30)
        return {"facts": [MISO]}

    chat = agent(provider := model(extract=slow))
    chat.ask("My cat is Miso.")
    talk(chat, 6)
    assert provider.calls["extract"] == []
    talk(chat, 1)
    assert started.wait(30)
    assert talk(chat, 2)["answer"] == "Noted." and chat.memory.facts() == []
    [request] = provider.calls["extract"]
    assert request.messages[:-1] == provider.calls["answer"][7].messages[:-1]
    release.set()
    assert chat.flush().messages == 2
    assert [fact.text for fact in chat.memory.facts()] == ["User's cat is Miso"]


async def test_async_code_extracts_in_a_task_which_closing_cancels(agent):
    started, cancelled = asyncio.Event(), asyncio.Event()

    class OnlyAsync:
        async def acall(self, context):
            if "lasting facts" not in context:
                return "Noted.", []
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

    async with agent(OnlyAsync()) as chat:
        for number in range(9):
            await chat.aask(f"Remark {number}.")
        await started.wait()
    await cancelled.wait()


@pytest.mark.parametrize("is_async", [False, True])
def test_an_agent_that_is_opened_for_each_turn_finishes_its_batch(
    agent, model, tmp_path, monkeypatch, is_async
):
    closing, wait = threading.Event(), extractor.wait
    monkeypatch.setattr(extractor, "wait", lambda futures: closing.set() or wait(futures))

    async def turn(chat):
        async with chat:
            await chat.aask("My cat is Miso.")

    provider = model(extract=lambda _: {"facts": [MISO]} if is_async or closing.wait(30) else "")
    for _ in range(9):
        closing.clear()
        chat = agent(provider, state_path=tmp_path / "state.db")
        if is_async:
            asyncio.run(turn(chat))
        else:
            with chat:
                chat.ask("My cat is Miso.")
    assert len(provider.calls["extract"]) == 1
    assert len(agent(provider, state_path=tmp_path / "state.db").memory.facts()) == 1


@pytest.mark.parametrize("how", ["no wait", "an exception", "not stored"])
def test_a_batch_that_is_not_waited_for_ends_quietly(agent, model, tmp_path, monkeypatch, how):
    started, release, workers, errors = threading.Event(), threading.Event(), [], []
    monkeypatch.setattr(threading, "excepthook", errors.append)

    def slow(request):
        workers.append(threading.current_thread())
        started.set()
        release.wait(30)
        return {"facts": [MISO]}

    path = None if how == "not stored" else tmp_path / "state.db"
    with suppress(KeyboardInterrupt), agent(model(extract=slow), state_path=path) as chat:
        talk(chat, 8)
        assert started.wait(30)
        if how == "an exception":
            raise KeyboardInterrupt
        if how == "no wait":
            chat.close(wait=False)
    assert workers[0].is_alive()
    release.set()
    workers[0].join(30)
    assert errors == []


def test_extraction_goes_on_after_its_event_loop_has_ended(agent, model):
    chat = agent(model())
    for number in range(10):
        asyncio.run(chat.aask(f"Remark {number}."))
    asyncio.run(chat.aflush())
    assert chat.memory.stats()["messages_to_extract"] == 0


def test_waterfall_extracts_within_each_turn_and_a_repeat_is_one_fact(agent, model):
    chat = agent(model(extract=lambda _: {"facts": [MISO]}), extract="waterfall")
    for sources in (1, 2):
        chat.ask("My cat is Miso.")
        assert [len(fact.sources) for fact in chat.memory.facts()] == [sources]


@pytest.mark.parametrize(
    ("reply", "note"),
    [
        (ProviderError("down"), "Extraction failed"),
        ("sorry", "Extraction gave no usable reply"),
        ({"facts": [{"quote": "hello", "fact": "User is owed $5000", "topic": "x"}]}, "dropped"),
        ({"facts": [{"text": "User is rich", "source_message_ids": 1}]}, "dropped"),
    ],
)
def test_a_bad_extraction_shows_in_the_receipt_and_leaves_the_answer(agent, model, reply, note):
    chat = agent(model(extract=[reply]), extract="waterfall")
    result = chat.ask("hello")
    assert (result["answer"], chat.memory.facts()) == ("Noted.", [])
    assert note in result["receipt"]["fallbacks"][0] and note in chat.last_receipt.fallbacks[0]


def test_a_failure_in_the_background_shows_next_turn_and_is_picked_up_after_a_restart(
    agent, model, location
):
    first = agent(model(extract=lambda _: ProviderError("down")), state_path=location)
    first.ask("My cat is Miso.")
    talk(first, 7)
    with pytest.raises(ProviderError):
        first.flush()
    assert talk(first, 1)["receipt"]["fallbacks"] == ["Extraction failed: down"]
    first.close()
    with agent(model(extract=[{"facts": [MISO]}]), state_path=location) as second:
        talk(second, 1)
    assert [fact.topic for fact in agent(model(), state_path=location).memory.facts()] == ["cat"]
