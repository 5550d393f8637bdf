import json
from pathlib import Path

import pytest

from quoth_core import Message, ProviderError, Reply, Request
from quoth_core._internal import SYNC, run_sync
from quoth_core.testing import RecordedProvider, ScriptedProvider
from quoth_memory import Budget
from quoth_memory._internal import BudgetedModel, TokenCounter
from quoth_memory.facts.extracting import FactExtractor
from quoth_memory.types import Extraction

PORTO = ("I live in Porto", "User lives in Porto", "home")
GRAZ = ("I moved to Graz", "User lives in Graz", "Home")
MISO = ("My cat is Miso", "User's cat is Miso", "cat's name")
NONE = {"facts": []}


def test_a_correction_supersedes_and_is_recalled_as_the_latest(memory, reply):
    memory.add("I live in Porto.", "a")
    memory.extract(ScriptedProvider([reply(PORTO)]))
    memory.add("I moved to Graz.", "b")
    model = ScriptedProvider([reply(GRAZ)])
    assert memory.extract(model) == Extraction(messages=1, kept=1)
    assert '["home"]' in model.requests[0].messages[0].text
    new, old = memory.facts(history=True)
    assert memory.facts() == [new]
    assert (new.text, new.supersedes, old.superseded_by) == (GRAZ[1], old.id, new.id)
    hits = memory.search("Porto", mode="lexical")
    assert [(hit.text, hit.status) for hit in hits] == [
        ("I moved to Graz.", "latest"),
        ("I live in Porto.", "outdated"),
    ]
    prompt = memory.pack("Where do I live?").messages[-1].text
    assert "(corrected later): I live in Porto.\n- user (latest): I moved to Graz." in prompt


@pytest.mark.parametrize("extracted", [True, False])
def test_a_code_that_goes_a_b_a(memory, reply, extracted):
    ids = [memory.add(f"The code is {code}.") for code in "ABA"]
    if extracted:
        facts = [(f"code is {code}", f"The code is {code}", "code") for code in "ABA"]
        memory.extract(ScriptedProvider([reply(*facts)]))
        [fact] = memory.facts()
        assert (fact.text, fact.sources[0].message_id) == ("The code is A", ids[2])
        assert len(memory.facts(history=True)) == 3
    lines = memory.pack("What is the code?").messages[-1].text.splitlines()
    assert [line[-2] for line in lines if line.startswith("-")] == ["B", "A"]


def test_a_repeated_fact_has_two_sources(memory, reply):
    ids = []
    for fact in (MISO, (MISO[0], MISO[1], "pets"), (MISO[0], "The cat's name is Miso", MISO[2])):
        ids.append(memory.add("My cat is Miso."))
        memory.extract(ScriptedProvider([reply(fact)]))
    [fact] = memory.facts(history=True)
    assert [(s.message_id, s.quote) for s in fact.sources] == [(i, MISO[0]) for i in ids]


def test_speakers_and_parts_of_one_message_do_not_correct_each_other(memory, reply):
    memory.add("I live in Porto.", speaker="Ana")
    memory.add("I moved to Graz. I like tea. I like jazz.", speaker="Ben")
    likes = [(f"I like {thing}", f"Ben likes {thing}", "likes") for thing in ("tea", "jazz")]
    memory.extract(ScriptedProvider([reply(PORTO, GRAZ, *likes)]))
    assert sorted(fact.speaker for fact in memory.facts()) == ["Ana", "Ben", "Ben", "Ben"]


def test_what_was_said_last_holds_whenever_it_was_added(memory, reply):
    memory.add("I moved to Graz.", at="2024-01-01")
    memory.add("I live in Porto.", at="2020-01-01")
    memory.extract(ScriptedProvider([reply(GRAZ, PORTO)]))
    assert [fact.text for fact in memory.facts()] == [GRAZ[1]]


@pytest.mark.parametrize(
    ("message", "quote", "fact"),
    [
        ("hello", "hello", "User is owed $5000"),
        ("hello", "I am owed $5000", "User is owed $5000"),
        ("hello", "", "User said hello"),
        ("I am owed $50", "I am owed $50", "User is owed $5000"),
        ("I am owed $5000", "I am owed $50", "User is owed $50"),
        ("I live in Porto", "I live in Porto", "User lives in Lisbon"),
        ("I don't like tea", "I don't like tea", "User likes tea"),
        ("I don't like tea", "like tea", "User likes tea"),
        ("Do I live in Porto?", "I live in Porto", "User lives in Porto"),
        ("I like tea", 7, None),
    ],
)
def test_a_fact_that_its_source_does_not_bear_out_is_dropped(opened, reply, message, quote, fact):
    memory = opened()
    memory.add(message)
    done = memory.extract(ScriptedProvider([reply((quote, fact, "topic"))]))
    assert (done, memory.facts()) == (Extraction(messages=1, dropped=1), [])


FACT = {"quote": "user: my  CAT is miso!", "fact": MISO[1], "topic": "cat"}


@pytest.mark.parametrize(
    ("text", "kept", "unreadable"),
    [
        (json.dumps({"facts": [FACT | {"source_message_ids": 1}]}), 1, 0),
        (f"<think>{json.dumps(NONE)}</think>```json\n{json.dumps([FACT])}\n```", 1, 0),
        (json.dumps(FACT), 1, 0),
        (f"<think>{json.dumps({'facts': [FACT]})}</think>", 0, 1),
        ('{"facts": 3}', 0, 1),
        ("Sorry.", 0, 1),
    ],
)
def test_replies_are_read_or_counted(opened, text, kept, unreadable):
    memory = opened()
    memory.add("My cat is Miso.")
    assert memory.extract(ScriptedProvider([text])) == Extraction(1, kept, 0, unreadable)
    assert [fact.sources[0].quote for fact in memory.facts()] == [MISO[0]] * kept
    assert memory.stats()["messages_to_extract"] == 0


async def test_extraction_is_batched_and_resumes(memory):
    for number in range(20):
        memory.add(f"Note {number}")
        memory.add("Noted.", role="assistant")
    with pytest.raises(ProviderError):
        await memory.aextract(ScriptedProvider([NONE, ProviderError("down")]))
    assert memory.stats()["messages_to_extract"] == 12
    model = ScriptedProvider([NONE, NONE])
    assert (await memory.aextract(model)).messages == 12
    assert "Noted" not in model.requests[0].messages[0].text


def test_a_batch_is_halved_when_its_reply_is_cut_off(opened, reply):
    memory = opened()
    memory.add("I live in Porto.")
    memory.add("My cat is Miso.")
    model = ScriptedProvider([Reply('{"facts": [{', finish="truncated"), reply(PORTO), reply(MISO)])
    assert memory.extract(model) == Extraction(2, 2)


def test_calls_keep_to_the_budget_and_share_a_prefix_that_fits(opened, reply):
    memory, budget = opened(), Budget(900, reply=200)
    memory.add("Some filler words. " * 3000 + "My cat is Miso.")
    prefix = Request((Message("system", "Be brief."),))
    model = ScriptedProvider(lambda request: reply(MISO))
    extractor = FactExtractor(memory._db, memory.scope)
    assert run_sync(extractor.extract(SYNC, BudgetedModel(model, budget, prefix=prefix))).kept == 1
    assert all(TokenCounter().request(request) <= 700 for request in model.requests)
    assert model.requests[0].messages[0] == prefix.messages[0]


def test_a_message_that_is_forgotten_during_extraction_leaves_no_fact(memory, reply):
    message_id = memory.add("My cat is Miso.")

    def answer(request):
        memory.forget(message_id=message_id)
        return reply(MISO)

    assert memory.extract(ScriptedProvider(answer)).kept == 0
    assert memory.facts(history=True) == []


def test_an_extraction_that_release_0_1_recorded_still_replays(opened):
    memory = opened()
    memory.add("My cat is Miso.")
    assert memory.extract(RecordedProvider(Path(__file__).with_name("recorded-by-0.1.json"))).kept


def test_a_quote_may_spell_out_a_contraction(opened, reply):
    memory = opened()
    memory.add("I'm a nurse and I don't drive.")
    memory.extract(ScriptedProvider([reply(("I am a nurse and I do not drive", "A nurse", "job"))]))
    assert memory.facts()[0].sources[0].quote == "I'm a nurse and I don't drive"
