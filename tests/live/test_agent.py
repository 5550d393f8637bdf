"""The agent on real models. Histories are filled without a model, which reads too slowly."""

import subprocess
import sys

import pytest

from quoth import Agent, Skill
from quoth.memory import Budget
from quoth.providers import OllamaAPI, OllamaEmbedder
from quoth.tools import builtin_tools

TOPICS = ["the garden", "a film", "bread", "the train", "a novel", "tennis", "the rain", "a song"]

ONE_TURN = """
import sys
from quoth import Agent

path, model, session, message = sys.argv[1:]
with Agent(provider="local", model=model, state_path=path, session_id=session, scope="me") as agent:
    result = agent.ask(message)
assert result["receipt"]["fallbacks"] == [], result["receipt"]["fallbacks"]
print(result["answer"])
"""


@pytest.fixture
def served(ollama):
    with OllamaAPI(
        ollama.tool_model, base_url=ollama.url, temperature=0, max_output_tokens=96, timeout=900
    ) as provider:
        yield provider


def test_a_fact_that_has_long_left_the_history_is_answered_from(ollama, served, tmp_path):
    options = {"provider": served, "state_path": tmp_path / "state.db", "extract": "off"}
    embedder = OllamaEmbedder(ollama.embedder, base_url=ollama.url)
    with Agent(embedder=embedder, **options) as agent:
        told = agent.memory.add("The code of my bike lock is 7342.")
        agent.memory.add("Noted.", role="assistant")
        for number in range(200):
            topic = TOPICS[number % len(TOPICS)]
            agent.memory.add(f"On day {number} I spent an hour thinking about {topic}.")
            agent.memory.add(
                f"That sounds like a good way to spend day {number}.", role="assistant"
            )
    embedder.close()
    with Agent(budget=Budget(reply=48, history=400), **options) as agent:
        result = agent.ask("What is the code of my bike lock?")
    receipt = result["receipt"]
    print(result["answer"], receipt["sections"], result["usage"])
    assert "7342" in result["answer"]
    assert receipt["history"][0] > told + 300 and receipt["recalled"][0]["message_id"] == told
    assert (receipt["search_mode"], receipt["fallbacks"]) == ("hybrid", [])
    assert result["usage"]["input_tokens"] <= receipt["total_tokens"]


def test_a_skill_is_chosen_and_its_tool_is_run(served):
    skills = [
        Skill("sums", "Arithmetic: any calculation with numbers.", tools=["calc"]),
        Skill("poems", "Writing poems and song lyrics.", "Always rhyme.", tools=[]),
    ]
    with Agent(builtin_tools("calc"), provider=served, skills=skills, embedder=False) as agent:
        result = agent.ask("What is 1234 * 567?")
    print(result)
    assert result["stack"] == ["converse", "sums"]
    assert result["steps"][0]["content"] == "699678"
    assert "699678" in result["answer"].replace(",", "")


def test_a_fact_is_extracted_within_the_turn(served):
    with Agent(provider=served, embedder=False, extract="waterfall") as agent:
        result = agent.ask("My cat is called Miso.")
        facts = agent.memory.facts()
    print(result, facts)
    assert any("Miso" in fact.text for fact in facts)


def test_the_in_process_model_remembers_after_a_restart(local_model, tmp_path):
    def turn(session, message):
        arguments = [tmp_path / "state.db", local_model, session, message]
        done = subprocess.run(
            [sys.executable, "-c", ONE_TURN, *arguments], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        print(message, "->", done.stdout)
        return done.stdout

    turn("monday", "Remember the code is PURPLE-42.")
    assert "PURPLE-42" in turn("monday", "What is the code?").upper()
    assert "PURPLE-42" in turn("friday", "What is the code?").upper()
