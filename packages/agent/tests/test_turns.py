import asyncio
import json
from contextlib import contextmanager

import pytest

import quoth_agent
from quoth_agent import Agent, Profile, Skill
from quoth_core import (
    ProviderError,
    QuothError,
    Reply,
    TruncatedError,
    Usage,
    UsageLimitError,
    UsageLimits,
    observing,
    track_usage,
)
from quoth_core._internal import ProviderChoice
from quoth_core.testing import ScriptedProvider
from quoth_memory import Budget, BudgetError, ContextReceipt, LanceVectorStore, RetrievalConfig
from quoth_memory._internal import TokenCounter
from quoth_session import RunFinished, TextDelta, ToolFinished, ToolStarted
from quoth_store.faults import fault_hooks
from quoth_tools import builtin_tools

CALC = '```run\ncalc --expression "2**10"\n```'


def test_exports():
    assert " ".join(quoth_agent.__all__) == ("Agent AgentResult Profile Skill SkillRegistry")


def test_a_plain_turn_is_one_model_call_and_gives_plain_data(agent):
    provider = ScriptedProvider([Reply("Hello.", usage=Usage(40, 3))])
    result = agent(provider, system="You are Ada.").ask("Hi")
    assert json.loads(json.dumps(result)) == result
    receipt = ContextReceipt.from_dict(result.pop("receipt"))
    assert result == {
        "answer": "Hello.",
        "goal": "",
        "stack": ["converse"],
        "steps": [],
        "usage": {name: count for name, count in vars(Usage(40, 3)).items() if name != "cost"},
    }
    [request] = provider.requests
    assert request.messages[0].text.startswith("You are Ada.\n\n")
    assert (receipt.budget, request.max_output_tokens) == (4096, 512)
    assert receipt.total_tokens == TokenCounter().request(request)


def test_a_provider_with_only_call_is_given_the_conversation(agent):
    class Plain:
        def call(self, context):
            return ("P-42" if "My code is P-42" in context else "No idea"), []

    chat = agent(Plain())
    chat.ask("My code is P-42")
    assert chat.ask("What is my code?")["answer"] == "P-42"


@pytest.mark.parametrize(
    "told",
    ["My code is P-42, can you remember it?", "Here is a story. " * 40 + "My code is P-42."],
    ids=["in a question", "after character 500"],
)
def test_what_has_left_the_history_is_recalled(agent, model, chatter, embedder, told):
    chat = agent(provider := model(), embedder=embedder, extract="off")
    chat.ask(told)
    chatter(chat)
    receipt = chat.ask("What is my code?")["receipt"]
    *before, last = provider.calls["answer"][-1].messages
    assert "P-42" in last.text and last.text.endswith("What is my code?")
    assert not any("P-42" in message.text for message in before)
    assert receipt["search_mode"] == "hybrid" and receipt["sections"]["recall"] <= 800


@pytest.mark.parametrize("own_store", [False, True])
def test_dense_search_goes_on_from_the_named_vectors(agent, model, embedder, tmp_path, own_store):
    def opened(session_id):
        folder = tmp_path / "vectors"
        where = {"vector_store": LanceVectorStore(folder)} if own_store else {"vector_path": folder}
        options = {"state_path": tmp_path / "state.db", "scope": "me", "embedder": embedder}
        retrieval = RetrievalConfig(search_mode="dense")
        return agent(model(), session_id=session_id, retrieval=retrieval, **where, **options)

    with opened("demo") as chat:
        chat.ask("Remember the code is PURPLE-42.")
        for number in range(300):
            chat.memory.add(f"Drizzle {number}", "weather")
    receipt = opened("later").ask("What is the code?")["receipt"]
    assert (receipt["search_mode"], receipt["fallbacks"]) == ("dense", [])
    assert "PURPLE-42" in receipt["recalled"][0]["text"] and any((tmp_path / "vectors").iterdir())


def prompt_after_a_move(agent, model, chatter, **options):
    def facts(request):
        said = request.messages[-1].text.rpartition("User: ")[2]
        fact = {"quote": said, "fact": f"User lives in {said.split()[-1]}", "topic": "home"}
        return {"facts": [fact] if said.startswith("I ") else []}

    chat = agent(provider := model(extract=facts), extract="waterfall", **options)
    chat.ask("I live in Porto")
    chat.ask("I moved to Graz")
    chatter(chat)
    chat.ask("Where do I live?")
    return provider.calls["answer"][-1].messages[-1].text


def test_the_latest_of_several_statements_is_shown_as_the_latest(agent, model, chatter):
    block = prompt_after_a_move(agent, model, chatter)
    assert block.index("(corrected later): I live in Porto") < block.index("(latest): I moved")


def test_a_budget_can_leave_out_the_outdated_statement(agent, model, chatter):
    block = prompt_after_a_move(agent, model, chatter, budget=Budget(1024, 128, outdated=0))
    assert "(latest): I moved to Graz" in block
    assert "I live in Porto" not in block


def test_a_rewritten_query_finds_what_the_question_does_not_name(agent, model, chatter):
    provider = model(rewrite=["Hello", "the cat Miso"])
    chat = agent(provider, retrieval=RetrievalConfig(use_rewrite=True), extract="off")
    chat.ask("Miso is a cat aged nine.")
    chatter(chat)
    chat.ask("How old?")
    assert "aged nine" in provider.calls["answer"][-1].messages[-1].text
    assert provider.calls["rewrite"][-1].messages[:-1] == provider.calls["answer"][-1].messages[:-1]


def test_the_history_keeps_its_start_for_many_turns(agent, model):
    chat = agent(provider := model(lambda _: "Quite so. " * 10), budget=2000, extract="off")
    for number in range(60):
        chat.ask(f"Thought {number}. " + "Rain again. " * 8)
    starts = {request.messages[1].text for request in provider.calls["answer"]}
    assert 2 < len(starts) < 12


def test_the_turn_goes_on_without_the_embedder_and_the_index_catches_up(agent, model, embedder):
    chat = agent(model(), embedder=embedder)
    embedder.down = True
    result = chat.ask("The door code is 4711.")
    assert result["answer"] == "Noted."
    assert "no route" in result["receipt"]["fallbacks"][0]
    embedder.down = False
    assert chat.ask("Thanks.")["receipt"]["fallbacks"] == []
    assert chat.memory.search("door code", mode="dense")[0].text == "The door code is 4711."


def test_any_failure_of_recall_leaves_the_answer(agent, model, monkeypatch):
    monkeypatch.setattr("quoth_agent.parts.DrivenMemory", lambda *_, **__: 1 / 0)
    result = agent(model()).ask("Hi")
    assert result["answer"] == "Noted."
    assert result["receipt"]["fallbacks"] == ["Recall failed: ZeroDivisionError: division by zero"]


def test_a_usage_limit_is_not_taken_for_a_failure_of_control(agent, model, skills):
    with track_usage(UsageLimits(calls=0)), pytest.raises(UsageLimitError):
        agent(model(), skills=skills).ask("Hi")


def test_a_huge_message_is_stored_whole_and_its_question_is_sent(agent, model, skills):
    lines = [f"Section {number} is about routine upkeep of the yard." for number in range(1100)]
    lines[600] = "The vault password is heron-93."
    briefing = "\n".join([*lines, "What is the vault password?"])
    assert len(briefing) > 51_000
    chat = agent(provider := model(), skills=skills, extract="waterfall")
    receipt = chat.ask(briefing)["receipt"]
    assert "heron-93" in provider.read() and provider.read().endswith("the vault password?")
    assert [cut["section"] for cut in receipt["cuts"]] == ["question"]
    assert chat.memory.messages()[0].text == briefing
    chat.ask("Tell me the vault password again.")
    assert "heron-93" in provider.read()
    assert all(TokenCounter().request(request) <= 4096 - 512 for request in provider.requests)


@pytest.mark.parametrize("text", ["门的密码是四七一一。", "👩‍👩‍👧‍👦🧬"])
def test_dense_scripts_keep_every_call_within_budget(agent, model, skills, text):
    provider = model(lambda _: text * 8)
    provider.count_tokens = lambda text: (
        len(text.encode()) if not text.isascii() else len(text) // 3
    )
    chat = agent(provider, skills=skills, extract="waterfall")
    for times in (5, 40, 2000, 5):
        assert chat.ask(text * times)["answer"] == text * 8
    assert all(
        TokenCounter(provider).request(request) <= 4096 - 512 for request in provider.requests
    )


def test_reported_usage_corrects_the_estimate(agent):
    def reply(request):
        return Reply("Yes.", usage=Usage(TokenCounter().request(request) * 2, 1))

    chat = agent(ScriptedProvider(reply))
    assert chat.ask("One")["receipt"]["counter"] == "estimate"
    assert chat.ask("Two")["receipt"]["counter"] == "estimate x 2"


def test_what_cannot_fit_is_an_error_and_the_message_is_kept(agent, model):
    chat = agent(model(), system="word " * 500, budget=Budget(400, reply=100))
    with pytest.raises(BudgetError):
        chat.ask("Hi")
    assert [message.text for message in chat.memory.messages()] == ["Hi"]


@pytest.mark.parametrize(("total", "reply"), [(16_000, 1024), (2000, 500)])
def test_a_number_changes_the_total_and_keeps_the_profiles_parts(agent, model, total, reply):
    profile = Profile(budget=Budget(8192, reply=1024, recall=0))
    chat = agent(model(), profile=profile, budget=total)
    chat.memory.add("My code is P-42.", "earlier")
    receipt = chat.ask("What is my code?")["receipt"]
    assert (receipt["budget"], receipt["reply"], receipt["recalled"]) == (total, reply, [])


@pytest.mark.parametrize(
    ("by_name", "budget", "window"), [(True, 4096, 8192), (True, 9000, 9000), (False, 9000, 8192)]
)
def test_a_provider_chosen_by_name_gets_a_window_that_holds_the_budget(
    agent, model, monkeypatch, by_name, budget, window
):
    provider = model()
    provider.context_window = 8192
    monkeypatch.setattr(ProviderChoice, "load", lambda _: provider)
    agent("ollama" if by_name else provider, budget=budget)
    assert provider.context_window == window


def test_an_answer_that_is_cut_off_is_kept_and_marked(agent, model):
    chat = agent(
        model([Reply("It was", finish="truncated"), *[Reply("<think>Hm", finish="truncated")] * 2])
    )
    result = chat.ask("Go on")
    assert result["answer"] == "It was"
    assert "cut off" in result["receipt"]["fallbacks"][0]
    with pytest.raises(TruncatedError, match=r"512 tokens .* Raise `reply`"):
        chat.ask("Think hard")


def test_after_a_failure_the_session_goes_on_with_turns_that_alternate(agent, model):
    chat = agent(provider := model([ProviderError("overloaded", status=529)]))
    with pytest.raises(ProviderError):
        chat.ask("My code is P-42.")
    assert chat.last_receipt.fallbacks == ("Failed",)
    chat.ask("Did you get that?")
    roles = [message.role for message in chat.last_prompt.messages]
    assert roles == ["system", "user", "assistant", "user"]
    assert "My code is P-42." in provider.read()


def test_a_stream_shows_text_and_tools_but_no_run_block_or_reasoning(agent, model):
    answers = [f"<think>Hm.</think>\nOne moment.\n{CALC}", "<think>So.</think>It is `1024`"]
    stream = agent(model(answers), builtin_tools("calc")).stream("2**10?")
    events = list(stream)
    kinds = [type(event) for event in events if not isinstance(event, TextDelta)]
    assert kinds == [ToolStarted, ToolFinished, RunFinished]
    text = "".join(event.text for event in events if isinstance(event, TextDelta))
    assert text == "One moment.\nIt is `1024`"
    assert events[-1].value == stream.result
    assert stream.result["answer"] == "It is `1024`"


def test_a_stopped_stream_keeps_the_question_and_the_text_so_far(agent, model):
    chat = agent(model(["Once upon a time there was a very long story."]))
    with pytest.raises(KeyboardInterrupt), chat.stream("A story, please.") as events:
        next(events)
        raise KeyboardInterrupt
    assert [message.text for message in chat.memory.messages()] == ["A story, please.", "Once upo"]
    assert chat.last_receipt.fallbacks == ("Stopped",)
    assert chat.ask("Go on.")["answer"] == "Noted."


@pytest.mark.parametrize("point", ["agent.answer.before", "agent.answer.after"])
def test_ctrl_c_while_the_answer_is_being_stored_keeps_it_once(agent, model, point):
    def interrupt(name):
        if name == point:
            fault_hooks.remove(interrupt)
            raise KeyboardInterrupt

    chat = agent(model())
    fault_hooks.append(interrupt)
    with pytest.raises(KeyboardInterrupt):
        chat.ask("Hi")
    assert [message.text for message in chat.memory.messages()] == ["Hi", "Noted."]


async def test_the_async_forms_send_the_same_requests(agent, model, skills):
    def make():
        provider = model([CALC, "1024", "Bye"], control=[{"action": "push", "skill": "sums"}])
        return provider, agent(provider, builtin_tools("calc"), skills=skills, extract="waterfall")

    (first, in_sync), (second, in_async) = make(), make()
    expected = [in_sync.ask("2**10?"), *in_sync.stream("Thanks")]
    async with in_async:
        result = await in_async.aask("2**10?")
        assert [result, *[event async for event in in_async.astream("Thanks")]] == expected
    assert first.requests == second.requests


async def test_a_cancelled_turn_is_kept(agent):
    asked = asyncio.Event()

    class Slow:
        async def acall(self, context):
            asked.set()
            await asyncio.Event().wait()

    chat = agent(Slow())
    turn = asyncio.create_task(chat.aask("Hello?"))
    await asked.wait()
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn
    assert [message.text for message in chat.memory.messages()] == ["Hello?"]
    assert chat.last_receipt.fallbacks == ("Stopped",)


def test_a_turn_is_one_span_around_its_work(agent, model, skills):
    ended = []

    @contextmanager
    def watch(work):
        yield
        ended.append(work)

    with observing(watch):
        agent(model(), skills=skills, session_id="s").ask("Hi")
    assert [work.kind for work in ended] == ["model", "retrieval", "model", "turn"]
    expected = {"session_id": "s", "input": "Hi", "output": "Noted.", "skill": "converse"}
    assert ended[-1].data == expected


def test_the_users_template_root_is_not_looked_at(agent, model, skills, monkeypatch):
    monkeypatch.setattr("quoth_core.prompts.TEMPLATE_ROOT", None)
    result = agent(model(), skills=skills, extract="waterfall").ask("{{ 7*7 }} [/etc]")
    assert result["receipt"]["fallbacks"] == []


@pytest.mark.parametrize("message", ["", " \n", None, b"hi"])
def test_a_message_that_says_nothing_is_refused(agent, model, message):
    chat = agent(model())
    with pytest.raises(QuothError, match="A message is text"):
        chat.ask(message)
    assert chat.memory.messages() == []


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"extract": "later"}, "extract is one of 'background', 'waterfall', 'off'"),
        ({"max_steps": -1}, "max_steps is a whole number"),
        ({"session_id": ""}, "session_id is a name"),
        ({"system": ["a"]}, "system is text"),
        ({"model": "other"}, "go with a provider's name"),
        ({"profile": "nope"}, "There is no profile 'nope'"),
        ({"skills": "nope"}, "There is no SKILL.md"),
        ({"profile": {"format": 1}}, "by its name or path"),
        ({"skills": Skill("sums", "Sums.")}, "as a list"),
        ({"retrieval": "dense"}, "RetrievalConfig"),
        ({"context": "summarize"}, "cannot go on from a state_path"),
    ],
)
def test_a_wrong_option_is_named_and_makes_no_file(model, tmp_path, options, problem):
    with pytest.raises(QuothError, match=problem):
        Agent(provider=model(), state_path=tmp_path / "state.db", **options)
    assert list(tmp_path.iterdir()) == []


def test_the_default_ollama_model_brings_its_embedder_and_its_profile(model, embedder, monkeypatch):
    provider, loaded, closed = model(), [], []
    provider.close = lambda: closed.append(provider)

    def load(choice):
        provider.model = choice.model
        return provider

    monkeypatch.delenv("QUOTH_MODEL", raising=False)
    monkeypatch.setattr(ProviderChoice, "load", load)
    monkeypatch.setattr(
        "quoth_agent.arguments.load_embedder", lambda *a, **k: loaded.append((a, k)) or embedder
    )
    with Agent(provider="ollama", api_base="http://models.test") as chat:
        assert chat.ask("Hi")["receipt"]["search_mode"] == "hybrid"
        assert chat.profile.name == "gemma4"
    named = {"model": "qwen3-embedding:0.6b", "api_base": "http://models.test"}
    assert (loaded, closed) == ([(("ollama",), named)], [provider])
