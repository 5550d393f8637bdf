"""Stored conversations under many requests, cancellation and kills."""

import asyncio
import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from quoth_core import Provider, Reply
from quoth_core.testing import ScriptedProvider
from quoth_session import ConversationBusyError, Conversations, Session
from quoth_store.faults import fault_hooks


class Gated(Provider):
    """Answers once its gate is open."""

    def __init__(self):
        super().__init__()
        self.began, self.gate = asyncio.Event(), asyncio.Event()

    async def acomplete(self, request):
        self.began.set()
        await self.gate.wait()
        return Reply(f"re: {request.messages[-1].text}")


def counting(request):
    return f"{request.messages[-1].text} after {len(request.messages) - 1}"


COUNTING = Session(ScriptedProvider(counting))


def transcript(conversations, name="c"):
    turns = conversations.turns(name, owner="ada", limit=1000)
    return [message.text for turn in turns for message in turn.messages]


def assert_whole_turns(said, questions):
    assert sorted(said[::2]) == sorted(questions)
    assert said[1::2] == [f"{asked} after {2 * n}" for n, asked in enumerate(said[::2])]


async def test_requests_of_one_process_are_answered_in_order(conversations):
    questions = [f"q{n}" for n in range(12)]
    await asyncio.gather(
        *(conversations.open("c", COUNTING, owner="ada").arun(q) for q in questions)
    )
    assert_whole_turns(said := transcript(conversations), questions)
    assert said[::2] == questions


def test_threads_take_turns(conversations, elsewhere):
    def ask(number):
        (conversations, elsewhere)[number % 2].open("c", COUNTING, owner="ada").run(f"q{number}")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(ask, range(12)))
    assert_whole_turns(transcript(conversations), [f"q{n}" for n in range(12)])


def test_two_processes_on_one_conversation_lose_no_turn(conversations, location, spawn):
    script = """
        import sys, time
        from quoth_core.testing import ScriptedProvider
        from quoth_session import *

        def model(request):
            time.sleep(0.002)
            return f"{request.messages[-1].text} after {len(request.messages) - 1}"

        with Conversations(sys.argv[1]) as conversations:
            session = conversations.open("c", Session(ScriptedProvider(model)), owner="ada")
            print("ready")
            input()
            for number in range(8):
                session.run(f"{sys.argv[2]}{number}")
                time.sleep(0.005)
    """
    children = [spawn(script, location, name) for name in "ab"]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.write("\n")
    assert [child.wait() for child in children] == [0, 0]
    assert_whole_turns(transcript(conversations), [f"{c}{n}" for c in "ab" for n in range(8)])


async def test_parallel_calls_are_each_stored_once(conversations, elsewhere, till, calls):
    for name, parallel_run in (
        ("a", Session.arun),
        ("b", lambda *a: asyncio.to_thread(Session.run, *a)),
    ):
        desk = Session(ScriptedProvider([calls(*range(8)), "Paid."]), [till.pay], parallel=8)
        await parallel_run(here := conversations.open(name, desk, owner="ada"), "Pay.")
        assert elsewhere.open(name, desk, owner="ada").to_dict() == here.to_dict()
        assert len(here.to_dict()["entries"]) == 19


@pytest.mark.parametrize("same_process", [True, False])
async def test_a_wait_has_a_limit(location, elsewhere, same_process):
    with Conversations(location, timeout=0.02) as impatient:
        first = impatient if same_process else elsewhere
        task = asyncio.create_task(
            first.open("c", Session(model := Gated()), owner="ada").arun("1")
        )
        await model.began.wait()
        with pytest.raises(ConversationBusyError, match=r"'c' of 'ada'.*0\.02 seconds"):
            await impatient.open("c", COUNTING, owner="ada").arun("2")
        with pytest.raises(ConversationBusyError):
            impatient.delete("c", owner="ada")
        assert await impatient.open("other", COUNTING, owner="ada").arun("3") == "3 after 0"
        model.gate.set()
        await task
        await impatient.open("c", COUNTING, owner="ada").arun("4")
        assert transcript(impatient) == ["1", "re: 1", "4", "4 after 2"]


async def test_a_request_cancelled_in_the_queue_keeps_its_message(conversations, elsewhere, said):
    session = Session(model := Gated())
    first = asyncio.create_task(conversations.open("c", session, owner="ada").arun("1"))
    await model.began.wait()
    for place, question in ((conversations, "2"), (elsewhere, "3")):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(place.open("c", session, owner="ada").arun(question), 0.01)
    assert transcript(conversations) == ["1", "2", "3"]
    model.gate.set()
    await first
    provider = ScriptedProvider(["Yes.", "No."])
    for question in "45":
        await elsewhere.open("c", Session(provider), owner="ada").arun(question)
    assert said(provider)[::2] == [f"user: {n}" for n in "12345"]
    assert transcript(conversations) == ["1", "re: 1", "2", "3", "4", "Yes.", "5", "No."]


async def test_a_run_cancelled_at_any_await_loses_nothing(conversations, elsewhere, till, calls):
    def model(request):
        return calls(5) if request.messages[-1].text == "Pay." else "Done."

    desk, loop = Session(ScriptedProvider(model), [till.pay]), asyncio.get_running_loop()

    def cancel_until_done(task):  # As anyio does, under Starlette.
        if task.cancel():
            loop.call_soon(cancel_until_done, task)

    for number in itertools.count(1):
        name, passed = f"c{number}", itertools.count(1)

        def hook(point, number=number, passed=passed):
            if next(passed) == number:
                sent = threading.Event()
                loop.call_soon_threadsafe(lambda: (cancel_until_done(task), sent.set()))  # noqa: B023
                sent.wait()

        till.paid.clear()
        fault_hooks.append(hook)
        task = asyncio.create_task(conversations.open(name, desk, owner="ada").arun("Pay."))
        await asyncio.wait([task])
        fault_hooks.remove(hook)
        assert transcript(elsewhere, name)[0] == "Pay."
        assert await elsewhere.open(name, desk, owner="ada").arun() == "Done."
        assert till.paid == [5]
        if not task.cancelled():
            break
    assert number == 13  # Before and after each of six commits.


async def test_the_loop_never_waits_for_the_database_or_a_tool(conversations, calls):
    threads = set()

    def note(amount):
        threads.add(threading.current_thread())

    desk = Session(ScriptedProvider([calls(5), "Paid."]), {"pay": note}, in_thread=True)
    fault_hooks.append(note)
    try:
        await conversations.open("c", desk, owner="ada").arun("Pay.")
        await conversations.adelete("c", owner="ada")
    finally:
        fault_hooks.remove(note)
    assert len(threads) > 1 and threading.current_thread() not in threads


KILLED = """
    import sys
    from quoth_core import Decision
    from quoth_core.testing import ScriptedProvider, tool_call
    from quoth_session import *
    from quoth_store.faults import fault_point, kill_at
    from quoth_tools import tool

    @tool(needs_approval=True)
    def refund(amount: int) -> str:
        fault_point("refund.before")
        print("refunded")
        fault_point("refund.after")
        return "Refunded."

    def model(request):
        fault_point("model")
        results = request.messages[-1].tool_results
        return results[0]["content"] if results else tool_call("refund", amount=5)

    desk = Session(ScriptedProvider(model), [refund], wait_for_approval=False)
    with Conversations(sys.argv[1]) as conversations:
        session = conversations.open(sys.argv[2], desk, owner="ada")
        kill_at(int(sys.argv[3]))
        try:
            print(session.run(None if session.messages else "Refund."))
        except ApprovalPendingError as paused:
            print(session.run(Decision(paused.approvals[0]["key"], True)))
"""


@pytest.mark.slow
def test_after_a_kill_at_any_point_a_refund_is_made_once_or_reported(
    conversations, location, spawn
):
    outcomes = []
    for point in itertools.count(1):
        killed = spawn(KILLED, location, f"c{point}", point)
        before = killed.stdout.read()
        if killed.wait() == 0:
            break
        assert killed.wait() == -signal.SIGKILL
        after = spawn(KILLED, location, f"c{point}", 0).stdout.read()
        refunds, answer = (before + after).count("refunded\n"), after.splitlines()[-1]
        assert transcript(conversations, f"c{point}") == ["Refund.", "", "", answer]
        if answer == "Refunded.":
            assert refunds == 1
        else:
            assert "may" in answer or "possibly" in answer
            assert "refunded" not in after
        outcomes.append(answer == "Refunded.")
    # In doubt only between the commits of the intent and of the result: four points.
    assert len(outcomes) >= 20 and outcomes.count(False) == 4


def test_a_question_whose_process_died_is_part_of_the_next_turn(
    conversations, location, spawn, said
):
    assert spawn(KILLED, location, "c", 5).wait() == -signal.SIGKILL  # During the model call.
    provider = ScriptedProvider(["Yes."])
    conversations.open("c", Session(provider), owner="ada").run("Hello?")
    assert said(provider) == ["user: Refund.", "assistant: [cut off]", "user: Hello?"]
