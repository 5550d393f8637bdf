"""Sessions inside a run: each exchange, approval and tool is a checkpoint."""

import asyncio
import contextvars
import functools
import threading
from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace

import pytest

from quoth import (
    Inbox,
    ProviderError,
    Session,
    Workflow,
    WorkflowError,
    idempotency_key,
    prompt,
    tool,
    workflow,
)
from quoth.testing import ScriptedProvider, tool_call
from quoth_store.testing import location, postgres_location  # noqa: F401
from quoth_workflow._internal import RunBrowser
from quoth_workflow.jobs.suspension import Suspended, SuspendingWorkflow


class Crash(BaseException):
    pass


@pytest.fixture
def run(location):  # noqa: F811
    async def run(function, *args, kind=Workflow):
        async with kind(location, run_id="r"):
            return await function(*args)

    run.database = location
    return run


@prompt
async def ask(question: str):
    """{{ question }}"""


@workflow
async def chat(session):
    return await session.arun("First?"), await ask("Second?", session=session)


async def test_a_conversation_resumes_at_the_exchange_that_failed(run):
    looked_up = []

    def look_up(word: str) -> str:
        """Look a word up."""
        looked_up.append(word)
        return word.upper()

    script = [tool_call("look_up", word="a"), "One.", tool_call("look_up", word="b")]
    with pytest.raises(ProviderError):
        await run(chat, Session(ScriptedProvider(script), [look_up]))
    provider = ScriptedProvider(["Two."])
    resumed, replayed = Session(provider, [look_up]), Session(ScriptedProvider([]), [look_up])
    assert await run(chat, resumed) == await run(chat, replayed) == ("One.", "Two.")
    assert looked_up == ["a", "b"]
    assert [message.text for message in provider.requests[0].messages if message.text] == [
        "First?",
        "One.",
        "Second?",
    ]
    assert replayed.to_dict() == resumed.to_dict()


async def test_an_interrupted_tool_is_on_record_and_runs_again_with_the_same_key(run):
    keys = []

    def pay() -> str:
        """Pay."""
        keys.append(idempotency_key())
        if len(keys) == 1:
            raise Crash
        return "paid"

    with pytest.raises(Crash):
        await run(chat, Session(ScriptedProvider([tool_call("pay")]), [pay]))
    with RunBrowser(run.database) as history:
        assert [(step.name, step.state) for step in history.steps("r")][-1] == ("pay", "running")
    await run(chat, Session(ScriptedProvider([tool_call("pay"), "One.", "Two."]), [pay]))
    assert keys[0] == keys[1] != keys[2]


async def test_an_approval_waits_across_restarts(run):
    erased = []

    @tool(needs_approval=True)
    def erase(name: str) -> str:
        """Erase a file."""
        erased.append(name)
        return "erased"

    with Inbox(run.database) as inbox:

        def session(*script):
            return Session(ScriptedProvider(script), [erase], approve=inbox)

        for script in [tool_call("erase", name="a")], []:
            with pytest.raises(Suspended):
                await run(chat, session(*script), kind=SuspendingWorkflow)
        [(address, message)] = inbox.pending()
        assert (message, erased) == ({"tool": "erase", "arguments": {"name": "a"}}, [])
        inbox.reply(address, {"approve": True})
        assert await run(chat, session("One.", "Two.")) == ("One.", "Two.")
    assert erased == ["a"]


async def test_each_branch_restores_its_own_session(run):
    @workflow
    async def main(sessions):
        return await asyncio.gather(*(session.arun("Who?") for session in sessions))

    await run(main, [Session(ScriptedProvider([name])) for name in "AB"])
    sessions = [Session(ScriptedProvider([])) for _ in "AB"]
    assert await run(main, sessions) == ["A", "B"]
    assert [session.history[0]["text"] for session in sessions] == ["A", "B"]


async def test_a_session_that_a_helper_reaches_through_self_is_restored(run):
    class Writer:
        def __init__(self, *script):
            self.provider = ScriptedProvider(script)
            self.session = Session(self.provider)

        async def say(self, text) -> str:
            return await self.session.arun(text)

        @workflow
        async def main(self):
            return await self.say("First?"), await self.say("Second?")

    with pytest.raises(ProviderError):
        await run(Writer("One.").main)
    writer = Writer("Two.")
    assert await run(writer.main) == ("One.", "Two.")
    assert len(writer.provider.requests[0].messages) == 3


async def test_the_manual_loop_is_recorded(run):
    calls = []

    def count() -> int:
        """Count."""
        calls.append(1)
        return len(calls)

    @workflow
    async def main(session):
        _, requests = await session.acall("Go.")
        results = [await session.resolve(request) for request in requests]
        return results[0]["content"], await session.acall("And?")

    first = await run(main, Session(ScriptedProvider([tool_call("count"), "Done."]), [count]))
    assert await run(main, Session(ScriptedProvider([]), [count])) == first == ("1", ("Done.", []))


async def test_parallel_helpers_of_one_object_store_only_their_own_sessions(run):
    class Debate:
        def __init__(self, *script):
            self.pro, self.con = (Session(ScriptedProvider(script)) for _ in range(2))

        async def say(self, side) -> str:
            await asyncio.sleep(0)
            text = await getattr(self, side).arun(side)
            await asyncio.sleep(0)
            return text

        @workflow
        async def main(self):
            return await asyncio.gather(self.say("pro"), self.say("con"))

    await run(Debate("Said.").main)
    debate = Debate()
    assert await run(debate.main) == ["Said.", "Said."]
    assert [turn["context"] for turn in debate.pro.history + debate.con.history] == ["pro", "con"]
    debate = Debate()
    del debate.con
    with pytest.raises(WorkflowError, match="used the session self.con"):
        await run(debate.main)


@dataclass(slots=True)
class Desk:
    sessions: dict


CURRENT = contextvars.ContextVar("session")


async def talk(find):
    return await find().arun("Hello?")


def deep_in(holder):
    return holder.desk.sessions["ada", 1][0]


def nested(session):
    return functools.partial(deep_in, SimpleNamespace(desk=Desk({("ada", 1): [session]})))


def in_a_thread_local(session):
    holder = threading.local()
    holder.sessions = MappingProxyType({"all": {session, 1}})
    return lambda: (holder.sessions["all"] - {1}).pop()


def in_a_context_variable(session):
    CURRENT.set(session)
    return lambda: CURRENT.get()


@pytest.mark.parametrize(
    "hold", [nested, in_a_thread_local, lambda s: lambda: s, in_a_context_variable]
)
async def test_a_session_is_restored_wherever_it_is_held(run, hold):
    @workflow
    async def main(find):
        await asyncio.shield(talk(find))

    first, second = Session(ScriptedProvider(["Hi."])), Session(ScriptedProvider([]))
    for session in (first, second, second):  # One that is still there is not given it twice.
        await run(main, hold(session))
        assert [exchange["text"] for exchange in session.history] == ["Hi."]


async def test_a_session_that_a_replay_cannot_find_is_a_warning(run):
    class Holder:
        def __init__(self, session):
            self.session = session

    async def helper(holders):
        await next(holder.session for holder in holders if holder.session).arun("Hello?")

    @workflow
    async def main():
        await helper({Holder(Session(ScriptedProvider(["Hi."]))), Holder(None)})

    with pytest.warns(RuntimeWarning, match="Pass the session to it as an argument"):
        await run(main)


async def test_a_session_that_a_step_made_is_never_continued_without_its_past(run):
    async def say(desk, text):
        if "ada" not in desk.sessions:
            desk.sessions["ada"] = Session(ScriptedProvider(["One.", "Two."]))
        return await desk.sessions["ada"].arun(text)

    @workflow
    async def main(texts):
        desk = Desk({})
        return [await say(desk, text) for text in texts]

    assert await run(main, "a") == await run(main, "a") == ["One."]
    with pytest.raises(WorkflowError, match="Create it outside any step"):
        await run(main, "ab")
