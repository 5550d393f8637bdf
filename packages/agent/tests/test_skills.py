import pytest

from quoth_agent import Skill, SkillRegistry
from quoth_core import ProviderError, QuothError
from quoth_core.testing import tool_call
from quoth_tools import builtin_tools

SKILL = """---
name: plan-trip
description: >
  Plans a trip,
  café by café.
license: MIT
allowed-tools: calc Bash(git add:*)
---

# Trips

Ask for dates first.
"""


def decide(action, skill="", goal=""):
    return {"skill": skill, "action": action, "goal": goal}


@pytest.fixture
def folder(tmp_path):
    def write(text=SKILL, name="plan-trip", file="SKILL.md"):
        path = tmp_path / "skills" / name / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "skills"

    return write


def test_the_controller_keeps_pushes_replaces_and_pops(agent, model, skills):
    story = [
        (decide("keep", "converse", "chat"), ["converse"], "chat"),
        (decide("push", "sums", "add up"), ["converse", "sums"], "add up"),
        (decide("keep", "sums"), ["converse", "sums"], "add up"),
        (decide("push", "sums", "add more"), ["converse", "sums"], "add more"),
        (decide("PUSH", "Poems", "an ode"), ["converse", "sums", "poems"], "an ode"),
        (decide("pop"), ["converse", "sums"], "add more"),
        (decide("replace", "poems", "a haiku"), ["converse", "poems"], "a haiku"),
        (decide("replace", "converse", "talk"), ["converse"], "talk"),
        (decide("replace", "sums", "count"), ["converse", "sums"], "count"),
        (decide("pop"), ["converse"], "talk"),
        (decide("pop"), ["converse"], ""),
    ]
    provider = model(control=[decision for decision, _, _ in story])
    chat = agent(provider, skills=skills, extract="off")
    for _, stack, goal in story:
        result = chat.ask("Next.")
        assert (result["stack"], result["goal"]) == (chat.stack, chat.goal) == (stack, goal)
        system, *_, last = provider.calls["answer"][-1].messages
        assert ("Always rhyme." in system.text) == (stack[-1] == "poems")
        assert last.text.startswith(f"Goal: {goal}") == bool(goal)


def test_fifty_alternating_pushes_leave_a_bounded_stack(agent, model, skills):
    pushes = [decide("push", name) for name in ("sums", "poems") * 25]
    chat = agent(model(control=pushes), skills=skills, extract="off")
    for _ in range(50):
        chat.ask("Switch.")
    assert chat.stack == ["converse", "poems", *["sums", "poems"] * 3]


def test_control_is_skipped_with_one_skill_unless_it_is_asked_for(agent, model):
    provider = model(control=lambda _: decide("keep", "converse", "find a flat"))
    assert agent(provider).ask("I need a flat.")["goal"] == ""
    assert provider.calls["control"] == []
    assert agent(provider, control="always").ask("I need a flat.")["goal"] == "find a flat"


def test_control_shares_the_answers_prefix_and_is_constrained(agent, model, skills):
    chat = agent(provider := model(), builtin_tools("calc"), skills=skills, profile="smollm2")
    chat.ask("One")
    chat.ask("Two")
    control, answer = provider.requests[-2:]
    assert control.messages[:-1] == answer.messages[:-1] and len(answer.messages) > 4
    assert control.schema["properties"]["skill"]["enum"] == ["converse", "sums", "poems"]


@pytest.mark.parametrize(
    "reply", [ProviderError("down"), "Sure!", decide("push", "nope"), decide("leap", "sums"), "[]"]
)
def test_a_failure_of_control_changes_nothing_and_shows(agent, model, skills, reply):
    chat = agent(model(control=[decide("push", "poems"), reply]), skills=skills)
    chat.ask("One")
    result = chat.ask("Two")
    assert (result["answer"], result["stack"]) == ("Noted.", ["converse", "poems"])
    assert result["receipt"]["fallbacks"][0].startswith("Control")


def test_a_decision_is_found_among_reasoning_and_fences(agent, model, skills):
    reply = (
        '<think>{"action":"pop"}</think>```json\n{"action":"push","skill":"sums","goal":null}```'
    )
    assert agent(model(control=[reply]), skills=skills).ask("1+1")["stack"][-1] == "sums"


@pytest.mark.parametrize(
    ("profile", "call"),
    [("default", "```run\necho --text hi\n```"), ("native", tool_call("echo", text="hi"))],
)
def test_a_tool_outside_the_skill_is_not_offered_and_does_not_run(
    agent, model, skills, profile, call
):
    provider = model([call], control=[decide("push", "sums")])
    result = agent(provider, builtin_tools(), skills=skills, profile=profile).ask("Echo hi")
    assert result["steps"][0]["content"] == "Unknown tool 'echo'. The tools are: calc."
    offer = provider.calls["answer"][0]
    assert "echo" not in offer.messages[0].text + str(offer.tools)


def test_a_skill_that_is_too_large_never_traps_the_session(agent, model):
    huge = Skill("huge", "Everything.", "word " * 5000)
    result = agent(model(control=[decide("push", "huge")]), skills=[huge]).ask("Go")
    assert (result["answer"], result["stack"]) == ("Noted.", ["converse"])
    assert result["receipt"]["fallbacks"] == ["A skill is too large for the budget: huge"]


def test_converse_can_be_replaced_and_a_skill_added_later(agent, model):
    registry = SkillRegistry([Skill("converse", "Talk.", "Be terse.", tools=[])])
    chat = agent(
        provider := model(control=[decide("push", "late")]), builtin_tools(), skills=registry
    )
    chat.ask("Hi")
    assert provider.requests[0].messages[0].text.endswith("Be terse.")
    registry.register(Skill("late", "Later."))
    assert chat.ask("Hi")["stack"] == ["converse", "late"]


@pytest.mark.parametrize(
    "fields",
    [
        ("two words", "d"),
        ("", "d"),
        ("a", " "),
        ("a", "d" * 2000),
        ("a", "d", "", "calc"),
        ("a", "d", "", 5),
    ],
)
def test_a_wrong_skill_is_refused(fields):
    with pytest.raises(QuothError):
        Skill(*fields)


@pytest.mark.parametrize(
    ("text", "file"),
    [
        (SKILL, "SKILL.md"),
        ("\ufeff" + SKILL.replace("\n", "\r\n"), "SKILL.md"),
        ("\n\n" + SKILL.replace("---", "--- ").replace("name:", "Name:"), "skill.md"),
        (SKILL.replace("name: plan-trip\n", ""), "SKILL.md"),
        (SKILL.replace("calc Bash", "calc, Bash"), "SKILL.md"),
        (SKILL.replace("calc Bash(git add:*)", "[calc, 'Bash(git add:*)']"), "SKILL.md"),
    ],
)
def test_a_skill_file_is_read_as_people_save_it(folder, text, file):
    registry = SkillRegistry()
    registry.load(folder(text, file=file))
    skill = registry["plan-trip"]
    assert skill.description.strip() == "Plans a trip, café by café."
    assert skill.prompt == "# Trips\n\nAsk for dates first."
    assert skill.tools == ("calc", "Bash(git add:*)")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("# Trips", "must begin with its name and description"),
        ("---\nname: a\n---\n", "needs a description"),
        ("---\nname: a\ndescription: Use when: x\n---\n", "Put quotes around"),
        ("---\njust text\n---\n", "must have lines such as"),
        ("---\ndescription: " + "[" * 1200 + "\n---\n", "not YAML"),
        (SKILL.encode("utf-16"), "not UTF-8"),
        (SKILL + "x" * 1_000_000, "too much for a skill"),
        (SKILL, "both define the skill 'plan-trip'"),
    ],
    ids=range(8),
)
def test_a_wrong_skill_file_is_named_and_nothing_is_loaded(folder, text, problem):
    folder()
    registry = SkillRegistry()
    with pytest.raises(QuothError, match=problem) as raised:
        registry.load(folder(text, "second"))
    assert "second" in str(raised.value) and len(registry) == 1


def test_a_skill_reads_its_own_files_and_no_others(agent, model, folder):
    folder()
    folder("Trains leave at nine.", file="notes/trains.md")
    folder("KEY=1", file=".env")
    root = folder("private", "other", "diary.txt")
    paths = ["notes/trains.md", "../other/diary.txt", ".env", root / "other" / "diary.txt"]
    block = "\n".join(["```run", *(f"skill_file --path '{path}'" for path in paths), "```"])
    provider = model([block], control=[decide("push", "plan-trip")])
    result = agent(provider, builtin_tools(), skills=root).ask("Plan my trip.")
    first, *others = result["steps"]
    assert first["content"] == "Trains leave at nine."
    assert ["has no file" in step["content"] for step in others] == [True] * 3
    assert "Bash(git add:*)" in result["receipt"]["fallbacks"][0]
