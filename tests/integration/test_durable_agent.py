"""An agent in a resumed run takes no turn twice, and ends with an undisturbed conversation."""

import asyncio
import itertools
import json
from contextlib import suppress
from pathlib import Path

import pytest

from quoth import (
    Agent,
    Media,
    ProviderError,
    RunFinished,
    Skill,
    TextDelta,
    Workflow,
    retry,
    workflow,
)
from quoth.testing import ScriptedProvider, tool_call

QUESTIONS = ["Feed Miso.", "Feed Miso.", "Feed Miso again."]
ANSWERS = ["Once.", "Twice.", "Thrice."]
REPLIES = [reply for answer in ANSWERS for reply in (tool_call("feed", name="Miso"), answer)]
DOWN = ProviderError("Down.")


class Crash(Exception):
    pass


class Desk:
    """Opens a new agent for each attempt at one run, as a restarted program does."""

    def __init__(self, folder):
        self.folder, self.fed, self.requests = folder, [], []
        self.state_path = lambda: folder / "agent.db"

    def feed(self, name: str) -> Media:
        """Feed a pet, and take its picture."""
        self.fed.append(name)
        return Media(b"\x89PNG\r\n\x1a\n", "image/png")

    async def attempt(self, program, replies):
        model = ScriptedProvider(replies)
        options = {"embedder": False, "extract": "off", "state_path": self.state_path()}
        async with Agent([self.feed], provider=model, **options) as agent:
            try:
                async with Workflow(self.folder / "runs.db", run_id="r"):
                    return await program(agent)
            finally:
                self.requests += model.requests
                self.said = [m.text for m in agent.memory.messages() if m.role != "tool"]


@pytest.fixture(params=["stored", "in memory", "in a new file", "cleared"])
def desk(request, tmp_path):
    desk, numbers = Desk(tmp_path), itertools.count()
    if request.param == "in memory":
        desk.state_path = lambda: None
    elif request.param == "in a new file":
        desk.state_path = lambda: tmp_path / f"{next(numbers)}.db"
    elif request.param == "cleared":

        def cleared():
            path = tmp_path / "agent.db"
            with Agent(provider=ScriptedProvider([]), state_path=path, embedder=False) as agent:
                agent.clear()
            return path

        desk.state_path = cleared
    return desk


async def awaited(agent, questions):
    return [await agent.aask(question) for question in questions]


async def in_a_thread(agent, questions):
    return await asyncio.to_thread(lambda: [agent.ask(question) for question in questions])


async def streamed(agent, questions):
    results = []
    for question in questions:
        events = [event async for event in agent.astream(question)]
        [finished] = (event for event in events if isinstance(event, RunFinished))
        text = "".join(event.text for event in events if isinstance(event, TextDelta))
        assert text == finished.value["answer"]
        results.append(finished.value)
    return results


@pytest.mark.parametrize("in_a_helper", [False, True], ids=["block", "helper"])
@pytest.mark.parametrize("talk", [awaited, in_a_thread, streamed])
async def test_finished_turns_are_not_taken_again(desk, talk, in_a_helper):
    before = []

    async def conversation(agent):
        if not before:
            before.extend(await talk(agent, QUESTIONS[:2]))
            raise Crash
        return await talk(agent, QUESTIONS)

    @workflow
    async def body(agent):
        return await conversation(agent)

    program = body if in_a_helper else conversation
    with pytest.raises(Crash):
        await desk.attempt(program, REPLIES[:4])
    results = await desk.attempt(program, REPLIES[4:])
    assert [result["answer"] for result in results] == ANSWERS
    assert [result["steps"] for result in results[:2]] == [result["steps"] for result in before]
    assert desk.said == list(itertools.chain(*zip(QUESTIONS, ANSWERS, strict=True)))
    assert (len(desk.fed), len(desk.requests)) == (3, 6)
    again = await desk.attempt(program, [])
    assert [result["answer"] for result in again] == ANSWERS


async def test_a_failed_turn_that_the_program_went_on_from_fails_again(desk):
    async def conversation(agent):
        with pytest.raises(ProviderError, match="Down"):
            await agent.aask("Hello?")
        return (await agent.aask("Anyone?"))["answer"]

    for replies in [DOWN, "Yes."], [], []:
        assert await desk.attempt(conversation, replies) == "Yes."
        assert desk.said == ["Hello?", "Anyone?", "Yes."]
    assert len(desk.requests) == 2


async def test_a_turn_that_ended_the_run_is_tried_again_without_its_finished_tools(desk):
    async def conversation(agent):
        return (await agent.aask(QUESTIONS[0]))["answer"]

    with suppress(ProviderError):
        await desk.attempt(conversation, [REPLIES[0], DOWN])
    assert await desk.attempt(conversation, ["Done."]) == "Done."
    assert await desk.attempt(conversation, []) == "Done."
    assert desk.fed == ["Miso"]


async def test_a_helper_that_is_retried_repeats_no_tool_and_no_question(tmp_path):
    @retry(attempts=2, backoff=0.001, on=ProviderError)
    async def ask(agent):
        return (await agent.aask(QUESTIONS[0]))["answer"]

    @workflow
    async def body(agent):
        return await ask(agent)

    desk = Desk(tmp_path)
    assert await desk.attempt(body, [REPLIES[0], DOWN, "Done."]) == "Done."
    assert (desk.fed, desk.said) == (["Miso"], [QUESTIONS[0], "Done."])


@workflow
async def turn_by_turn(agent):
    return [(await agent.aask(question))["answer"] for question in QUESTIONS]


async def test_a_stored_conversation_may_span_a_bodys_steps(tmp_path):
    desk = Desk(tmp_path)
    for replies in REPLIES, []:
        assert await desk.attempt(turn_by_turn, replies) == ANSWERS
        assert len(desk.said) == 6


async def test_one_that_is_only_in_memory_gets_a_warning_there(tmp_path):
    desk = Desk(tmp_path)
    desk.state_path = lambda: None
    with pytest.warns(RuntimeWarning, match="state_path"):
        assert await desk.attempt(turn_by_turn, REPLIES) == ANSWERS


async def test_so_does_one_that_goes_on_in_the_block(tmp_path):
    @workflow
    async def first(agent):
        await agent.aask(QUESTIONS[0])

    async def conversation(agent):
        await first(agent)
        await agent.aask(QUESTIONS[1])

    desk = Desk(tmp_path)
    desk.state_path = lambda: None
    with pytest.warns(RuntimeWarning, match="state_path"):
        await desk.attempt(conversation, REPLIES[:4])


@pytest.mark.parametrize("differ_in", ["system", "session", "history"])
@pytest.mark.parametrize("is_stored", [True, False])
async def test_agents_that_get_one_message_keep_their_own_turns(tmp_path, differ_in, is_stored):
    mailed = []

    def mail(name: str) -> None:
        """Send a mail."""
        mailed.append(name)

    async def greet(name):
        model = ScriptedProvider([tool_call("mail", name=name), f"Greeted {name}."])
        file = tmp_path / f"{name if differ_in == 'history' else 'all'}.db"
        options = {"system": name} if differ_in == "system" or not is_stored else {}
        options |= {"session_id": name} if differ_in == "session" else {}
        options |= {"embedder": False, "extract": "off", "state_path": file if is_stored else None}
        async with Agent([mail], provider=model, **options) as agent:
            if differ_in == "history":
                agent.memory.add(f"I am {name}.", session_id=agent.session_id, key="name")
            return (await agent.aask("Greet me."))["answer"]

    for names in ["Bob", "Cy"], ["Ada", "Bob", "Cy"]:
        async with Workflow(tmp_path / "runs.db", run_id="r"):
            assert [await greet(name) for name in names] == [f"Greeted {n}." for n in names]
    assert mailed == ["Bob", "Cy", "Ada"]


async def test_a_replayed_turn_has_its_prompt_and_its_first_receipt(tmp_path):
    async def conversation(agent):
        results = await awaited(agent, QUESTIONS)
        assert QUESTIONS[-1] in "".join(message.text for message in agent.last_prompt.messages)
        return [result["receipt"] for result in results]

    desk = Desk(tmp_path)
    assert await desk.attempt(conversation, REPLIES) == await desk.attempt(conversation, [])


async def test_an_interrupted_turn_goes_on_from_its_last_reply(desk):
    async def conversation(agent):
        return [result["answer"] for result in await awaited(agent, QUESTIONS[:2])]

    with pytest.raises(ProviderError):
        await desk.attempt(conversation, [*REPLIES[:3], DOWN])
    assert await desk.attempt(conversation, ["Twice."]) == ANSWERS[:2]
    assert desk.said == ["Feed Miso.", "Once.", "Feed Miso.", "Twice."]
    assert (len(desk.fed), len(desk.requests)) == (2, 5)


async def test_a_late_answer_follows_its_own_question(tmp_path):
    async def conversation(agent):
        return (await agent.aask("Hello?"))["answer"]

    desk = Desk(tmp_path)
    with pytest.raises(ProviderError):
        await desk.attempt(conversation, [DOWN])
    options = {"embedder": False, "extract": "off", "state_path": desk.state_path()}
    async with Agent(provider=ScriptedProvider(["Noon."]), **options) as agent:
        await agent.aask("Time?")
    for replies in ["Hi."], []:
        assert await desk.attempt(conversation, replies) == "Hi."
        assert desk.said == ["Hello?", "Time?", "Noon.", "Hello?", "Hi."]


async def test_a_tool_call_is_stored_once_however_often_it_is_replayed(tmp_path):
    async def conversation(agent):
        await agent.aask(QUESTIONS[0])
        return [message.role for message in agent.memory.messages()]

    desk = Desk(tmp_path)
    for replies in [REPLIES[0], *REPLIES[:2]], []:
        assert await desk.attempt(conversation, replies) == ["user", "tool", "tool", "assistant"]
    assert len(desk.fed) == 2


async def test_turns_replay_from_the_skills_that_they_began_with(tmp_path):
    def decide(action, skill):
        return json.dumps({"skill": skill, "action": action, "goal": "Help"})

    replies = [decide("push", "cook"), "Once.", decide("push", "bake"), "Twice."]
    skills = [Skill(name, f"Can {name}.", f"You {name}.") for name in ("cook", "bake")]
    options = {"embedder": False, "extract": "off", "state_path": tmp_path / "agent.db"}
    stacks = []
    for script in replies, []:
        agent = Agent(provider=ScriptedProvider(script), skills=skills, **options)
        async with agent, Workflow(tmp_path / "runs.db", run_id="r"):
            results = await awaited(agent, QUESTIONS[:2])
        stacks.append([result["stack"][1:] for result in results])
    assert stacks == [[["cook"], ["cook", "bake"]]] * 2


async def test_a_run_resumes_after_its_folder_has_moved(tmp_path, monkeypatch):
    async def conversation(agent):
        return [result["answer"] for result in await awaited(agent, QUESTIONS)]

    desk = Desk(Path())
    (tmp_path / "old").mkdir()
    monkeypatch.chdir(tmp_path / "old")
    assert await desk.attempt(conversation, REPLIES) == ANSWERS
    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir((tmp_path / "old").rename(tmp_path / "new"))
    assert await desk.attempt(conversation, []) == ANSWERS
    assert len(desk.said) == 6


async def test_a_clear_that_is_a_step_spares_the_later_turns(tmp_path):
    @workflow
    async def body(agent):
        await agent.aask(QUESTIONS[0])
        await asyncio.to_thread(agent.clear)
        await agent.aask(QUESTIONS[2])

    desk = Desk(tmp_path)
    for replies in ["Once.", "Twice."], []:
        await desk.attempt(body, replies)
        assert desk.said == [QUESTIONS[2], "Twice."]
