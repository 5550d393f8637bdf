"""An agent in a resumed run takes no turn twice, and ends with an undisturbed conversation."""

import asyncio
import itertools
from contextlib import suppress

import pytest

from quoth import Agent, Media, ProviderError, RunFinished, TextDelta, Workflow, workflow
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
