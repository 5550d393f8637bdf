import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from quoth_agent import Agent
from quoth_agent.records import stored_calls
from quoth_tools import builtin_tools

PUSH = {"action": "push", "skill": "sums", "goal": "count the zebras"}
CALC = '```run\ncalc --expression "7319 * 2"\n```'

# Imports once, then forks for each line that it reads, so that a death costs little.
VICTIM = """
import os, sys
from quoth_agent import Agent, Skill
from quoth_core.testing import ScriptedProvider
from quoth_store._internal import fault_point
from quoth_store.faults import kill_at

def pay() -> str:
    "Pay."
    print("paid", flush=True)
    fault_point("tool")
    return "Receipt R-1"

def replies():
    yield {"action": "push", "skill": "bills", "goal": "pay"}
    yield "```run\\npay\\n```"
    yield "It is paid."
    yield {"facts": [{"quote": "My cat is Miso", "fact": "User's cat is Miso", "topic": "cat"}]}

def reply(request, script=replies()):
    fault_point("model")
    return next(script)

with Agent([pay], provider=ScriptedProvider("Hi."), embedder=False) as warm_up:
    warm_up.ask("Hi.")
for line in sys.stdin:
    if os.fork() == 0:
        chat = Agent(
            [pay], provider=ScriptedProvider(reply), skills=[Skill("bills", "Bills.")],
            state_path=sys.argv[1], session_id=line.strip(), embedder=False, extract="waterfall",
        )
        kill_at(int(line))
        chat.ask("My cat is Miso. Pay the vet.")
        os._exit(0)
    print("ended", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""

TALKER = """
import sys
from quoth_agent import Agent
from quoth_core.testing import ScriptedProvider

provider = ScriptedProvider(lambda request: "Re " + request.messages[-1].text.split()[-1])
with Agent(provider=provider, state_path=sys.argv[1], embedder=False, extract="off") as chat:
    for number in range(6):
        assert chat.ask(f"{sys.argv[2]}-{number}")["receipt"]["fallbacks"] == []
"""


def texts(chat):
    return [message.text for message in chat.memory.messages(chat.session_id)]


def test_a_session_goes_on_after_a_restart(agent, model, skills, location):
    options = {"state_path": location, "session_id": 'it\'s "mine"', "skills": skills}
    with agent(model([CALC, "14638"], control=[PUSH]), builtin_tools(), **options) as first:
        receipt = first.ask("Twice 7319?")["receipt"]
    second = agent(provider := model(), builtin_tools(), **options)
    assert (second.stack, second.goal) == (["converse", "sums"], "count the zebras")
    assert second.last_receipt.to_dict() == receipt
    second.ask("Again?")
    assert all(said in provider.read() for said in ("Twice 7319?", "14638", "Show no working."))
    question = second.memory.messages()[0]
    [call] = stored_calls(location, second.memory.scope, [question.id])[question.id]
    assert (call["request"]["arguments"], call["content"]) == ({"expression": "7319 * 2"}, "14638")


def test_an_active_skill_that_was_removed_falls_back_to_converse(agent, model, skills, location):
    agent(model(control=[PUSH]), state_path=location, skills=skills).ask("Count.")
    chat = agent(model(), state_path=location)
    result = chat.ask("Go on.")
    assert result["stack"] == chat.stack == ["converse"]
    assert result["receipt"]["fallbacks"] == ["The active skill no longer exists: sums"]


def test_sessions_recall_each_other_only_within_a_scope(agent, model, location):
    agent(model(), state_path=location, session_id="monday", scope="alice").ask("My code is P-42.")
    for scope, shared in (("alice", True), ("bob", False), (None, False)):
        chat = agent(provider := model(), state_path=location, session_id="friday", scope=scope)
        chat.ask("What is my code?")
        assert ("P-42" in provider.read()) == shared
    assert [
        (row["scope"], row["name"], row["messages"]) for row in Agent.list_sessions(location)
    ] == [
        ("friday", "friday", 2),
        ("bob", "friday", 2),
        ("alice", "friday", 2),
        ("alice", "monday", 2),
    ]


def test_two_files_in_one_folder_and_two_agents_in_memory_stay_apart(agent, model, tmp_path):
    for paths in ([tmp_path / "alice.db", tmp_path / "bob.db"], [None, None]):
        provider = model()
        alice, bob = (agent(provider, state_path=path) for path in paths)
        alice.ask("My code is P-42.")
        bob.ask("What is my code?")
        assert "P-42" not in provider.read()


def test_clear_leaves_nothing_of_the_session(agent, model, skills, location, tmp_path):
    options = {"state_path": location, "scope": "alice", "skills": skills}
    other = agent(model(), session_id="other", **options)
    other.ask("Keep this.")
    chat = agent(model([CALC], control=[PUSH]), builtin_tools(), **options)
    chat.ask("I own an okapi.")
    chat.clear()
    assert (texts(chat), chat.stack, chat.last_receipt) == ([], ["converse"], None)
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir() if path.is_file())
    assert not any(word in stored for word in (b"okapi", b"zebras", b"7319 * 2", b"14638"))
    assert texts(other) == ["Keep this.", "Noted."]
    assert chat.ask("Hello again.")["answer"] == "Noted."


def test_forgetting_a_message_takes_the_goal_that_came_from_it(agent, model, skills, location):
    later = {"action": "push", "skill": "poems", "goal": "an ode"}
    chat = agent(
        model(control=[PUSH, later, {"action": "pop"}]), state_path=location, skills=skills
    )
    chat.ask("Count the zebras.")
    chat.ask("Now an ode.")
    chat.memory.forget(message_id=chat.memory.messages()[0].id)
    assert chat.stack == ["converse", "poems"]
    assert chat.ask("Done.")["goal"] == ""


def test_a_turn_whose_session_is_forgotten_meanwhile_leaves_nothing(agent, model, location):
    def answer(request):
        chat.clear()
        return CALC if len(request.messages) == 2 else "Your secret is safe."

    chat = agent(model(answer), builtin_tools(), state_path=location)
    assert chat.ask("A secret.")["answer"] == "Your secret is safe."
    assert texts(chat) == []


def test_four_threads_lose_no_turn(agent, model, location):
    provider = model(lambda request: "Re " + request.messages[-1].text.split()[-1])
    shared = agent(provider, state_path=location)
    chats = [shared, shared, *(agent(provider, state_path=location) for _ in range(2))]
    asked = [f"note-{number}" for number in range(24)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda c, text: c.ask(text), itertools.cycle(chats), asked))
    assert [result["receipt"]["fallbacks"] for result in results] == [[]] * 24
    assert sorted(texts(shared)) == sorted([*asked, *(f"Re {text}" for text in asked)])


@pytest.mark.slow
def test_four_processes_lose_no_turn(agent, model, location, spawn):
    talkers = [spawn(TALKER, location, name) for name in "abcd"]
    assert [talker.wait() for talker in talkers] == [0] * 4
    asked = [f"{name}-{number}" for name in "abcd" for number in range(6)]
    chat = agent(model(), state_path=location)
    assert sorted(texts(chat)) == sorted([*asked, *(f"Re {text}" for text in asked)])


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_kill_9_at_every_stage_loses_nothing_and_repeats_no_tool(agent, model, location):
    whole = ["My cat is Miso. Pay the vet.", "Receipt R-1", "It is paid."]
    miso = {"facts": [{"quote": "My cat is Miso", "fact": "User's cat is Miso", "topic": "cat"}]}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    lengths, doubts = [], []
    with subprocess.Popen([sys.executable, "-c", VICTIM, location], **pipes) as victim:
        for point in itertools.count(1):
            print(point, file=victim.stdin, flush=True)
            if paid := (line := victim.stdout.readline()) == "paid\n":
                line = victim.stdout.readline()
            provider = model(extract=[miso])
            chat = agent(provider, state_path=location, session_id=str(point), extract="waterfall")
            kept = texts(chat)
            assert kept == whole[: len(kept)]
            lengths.append(len(kept))
            result = chat.ask("Are you there?")
            assert (result["answer"], result["steps"]) == ("Noted.", [])
            assert len(chat.memory.facts()) == bool(kept)
            if paid and len(kept) < 3:
                assert ("possibly done" if len(kept) == 1 else "R-1") in provider.read()
                doubts.append(any("possibly" in note for note in result["receipt"]["fallbacks"]))
            chat.close()
            if line != "ended -9\n":
                break
    assert line == "ended 0\n"
    # Only a death before the very first commit leaves the question unstored.
    assert lengths == sorted(lengths) and lengths[:2] == [0, 1] and {*lengths} == {0, 1, 2, 3}
    assert doubts[0] and not doubts[-1]
