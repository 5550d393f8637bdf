import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quoth_core import Message, Reply, Request, ToolSpec, Usage, prompt
from quoth_core.testing import ScriptedProvider
from quoth_memory import Budget, BudgetError, ContextReceipt
from quoth_memory._internal import SCHEMA, PromptParts, TokenCounter
from quoth_memory.context.stored_receipts import read_history, save_receipt
from quoth_memory.types import Hit
from quoth_store._internal import Database

AT = datetime(2024, 5, 8, tzinfo=UTC)
CALL = {"id": "1", "name": "read", "arguments": {"path": "x"}}


def pack(question, budget=None, counter=None, **parts):
    return PromptParts(question, **parts).pack(budget, counter)


def hit(number, text, score=1.0):
    return Hit(text, number, score, "s", "user", None, AT)


def tool_round(output):
    result = {"request": CALL, "content": output}
    return [Message("assistant", tool_requests=(CALL,)), Message("tool", tool_results=(result,))]


class Quarters:
    """A tokenizer for which the whole is not the sum of its parts."""

    def count_tokens(self, text):
        return len(text.encode()) // 4 + text.count("\n\n")


def test_four_hits_of_which_two_fit():
    hits = [hit(n, f"Line {n} " + "word " * 20, 1 - n / 100) for n in range(4)]
    packed = pack("Which?", hits=hits, budget=Budget(recall=90))
    receipt = packed.receipt
    assert [line.message_id for line in receipt.recalled] == [0, 1]
    assert [(line.message_id, line.reason) for line in receipt.dropped] == [
        (2, "budget"),
        (3, "budget"),
    ]
    assert [f"Line {n}" in packed.messages[-1].text for n in range(4)] == [True, True, False, False]
    assert str(receipt).count("dropped: budget") == 2
    assert ContextReceipt.from_dict(json.loads(json.dumps(receipt.to_dict()))) == receipt


@pytest.mark.parametrize(
    ("lines_of_room", "sent"), [(0, [0, 3]), (1, [0, 1, 3]), (2, [0, 1, 2, 3])]
)
def test_outdated_lines_have_a_limit_of_their_own(lines_of_room, sent):
    statuses = ["latest", "outdated", "outdated", None]
    hits = [replace(hit(n, f"Line {n}."), status=status) for n, status in enumerate(statuses)]
    unlimited = pack("Which?", hits=hits).receipt
    assert not unlimited.dropped
    budget = Budget(outdated=lines_of_room * unlimited.recalled[1].tokens)
    packed = pack("Which?", hits=hits, budget=budget)
    assert [n for n in range(4) if f"Line {n}." in packed.messages[-1].text] == sent
    assert [line.message_id for line in packed.receipt.recalled] == sent
    assert [line.reason for line in packed.receipt.dropped] == ["budget"] * (2 - lines_of_room)


def test_the_limit_on_outdated_lines_is_no_switch():
    with pytest.raises(ValueError, match="outdated is a number of tokens, not True"):
        Budget(outdated=True)


def test_lines_that_add_nothing_are_dropped():
    texts = ["I like tea.", "I like TEA!", "Seen already.", "I do not like tea.", "Faint."]
    hits = [hit(n, text, 0.01 if n == 4 else 1) for n, text in enumerate(texts)]
    receipt = pack("Tea?", hits=hits, history=[Message("user", "Seen already.")]).receipt
    reasons = {line.message_id: line.reason for line in receipt.dropped}
    assert reasons == {0: "duplicate", 2: "in history", 4: "weak"}


def test_a_long_message_keeps_its_question_and_what_bears_on_it():
    filler = "The committee met and discussed the usual matters at length.\n" * 420
    text = f"{filler}The vault code is 7391.\n{filler}What is the vault code?"
    packed = pack(text, question_id=5)
    sent, [cut] = packed.messages[-1].text, packed.receipt.cuts
    assert sent.endswith("What is the vault code?") and "7391" in sent and "characters cut]" in sent
    assert (cut.section, cut.message_id, cut.characters) == ("question", 5, len(text))
    assert packed.receipt.total_tokens <= 4096 - 512


def test_a_huge_tool_output_keeps_its_ends_and_the_question():
    steps = tool_round("HEAD " + "x" * 21_000_000 + " TAIL")
    packed = pack("What is in it?", steps=steps, hits=[hit(1, "Recalled.")])
    content = packed.messages[-1].tool_results[0]["content"]
    assert content.startswith("HEAD") and content.endswith("TAIL")
    assert packed.messages[0].text.endswith("Recalled.\n\nQuestion: What is in it?")
    assert [cut.section for cut in packed.receipt.cuts] == ["steps"]
    assert len(steps[1].tool_results[0]["content"]) > 21_000_000


@pytest.mark.parametrize(("character", "tokens"), [("猫", 1), ("😀", 2.5)])
def test_dense_scripts_are_not_undercounted(character, tokens):
    packed = pack(character * 5000, history=[Message("user", character * 5000)])
    assert sum(m.text.count(character) for m in packed.messages) * tokens <= 4096 - 512


def test_what_must_be_sent_and_does_not_fit_is_an_error():
    with pytest.raises(BudgetError, match="the budget is 600"):
        pack("Hello", system="word " * 200, budget=Budget(600))


def test_the_prefix_seldom_moves_and_the_history_that_is_read_stays_bounded(opened):
    prefixes = []
    with Database(":memory:", SCHEMA) as db:
        memory = opened(db, embedder=False)
        for turn in range(60):
            question = f"Question {turn} " + "word " * (turn % 20)
            asked = memory.add(question)
            history = db.read_sync(read_history, "default", "default", asked)
            hits = [hit(0, "old " * 30)] * (turn % 3)
            options = {"system": "Hi.", "budget": Budget(1500), "hits": hits}
            packed = pack(question, history=history, **options)
            assert packed.prefix == pack("?", history=memory.messages()[:-1], **options).prefix
            assert len(history) < 40
            db.write_sync(save_receipt, asked, packed.receipt)
            memory.add("Answer " * 15, role="assistant")
            prefixes.append(packed.prefix.messages)
    moves = sum(after[: len(before)] != before for before, after in pairwise(prefixes))
    assert 0 < moves <= 12
    assert all(messages[1].role == "user" for messages in prefixes[1:])


def test_reported_usage_raises_the_count():
    counter, request = TokenCounter(), Request((Message("user", "word " * 100),))
    counted = counter.request(request)
    for reported in (0, counted // 2, counted * 50):
        counter.observe(request, Usage(reported))
        assert counter.name == "estimate"
    counter.observe(request, Usage(counted * 3 // 2))
    assert counter.name == "estimate x 1.5" and counter.request(request) >= counted * 3 // 2


TEXTS = st.builds(
    lambda piece, times: piece * times,
    st.sampled_from(["word ", "A1,", "猫", "😀", "x", "\n\n", "Was it yesterday? ", "\ud800"]),
    st.sampled_from([0, 1, 1, 3, 10, 40, 1500]),
)
LIMITS = st.none() | st.integers(0, 500)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    question=TEXTS,
    history=st.lists(st.builds(Message, st.sampled_from(["user", "assistant"]), TEXTS), max_size=8),
    recalled=st.lists(TEXTS, max_size=6),
    outputs=st.lists(TEXTS, max_size=2),
    budget=st.builds(
        Budget, st.integers(100, 2000), st.integers(0, 99), st.integers(0, 500), LIMITS, LIMITS
    ),
    provider=st.sampled_from([None, Quarters()]),
    extras=st.booleans(),
)
def test_a_prompt_is_within_its_budget_and_equals_its_receipt(
    question, history, recalled, outputs, budget, provider, extras
):
    counter = TokenCounter(provider)
    hits = [
        replace(hit(n, f"<{n}>{text[:400]}"), at=AT + timedelta(days=len(text) % 3))
        for n, text in enumerate(recalled)
    ]
    steps = [step for output in outputs for step in tool_round(output)]
    fixed = {
        "system": "Be brief.",
        "demos": [Message("user", "Hi"), Message("assistant", "Hello")],
        "context": "Goal: none",
        "tools": [ToolSpec("read", "Reads.", {"type": "object"})],
        "schema": {"type": "string"},
    }
    parts = {"history": history, "hits": hits, "steps": steps, **(fixed if extras else {})}
    try:
        packed = pack(question, budget=budget, counter=counter, **parts)
    except BudgetError:
        assert budget.total - budget.reply < 400
        return
    receipt, last = packed.receipt, packed.messages[len(packed.prefix.messages)]
    assert counter.request(packed.request) == receipt.total_tokens <= budget.total - budget.reply
    assert receipt.sections["recall"] <= budget.recall
    assert budget.history is None or receipt.sections["history"] <= budget.history
    sent = {line.message_id for line in receipt.recalled}
    assert sent == {n for n in range(len(hits)) if f"<{n}>" in last.text}
    assert len(sent) + len(receipt.dropped) == len(hits)
    assert last.text.endswith(question) != any(cut.section == "question" for cut in receipt.cuts)


def test_a_prompt_function_remembers_through_a_wrapped_provider(memory):
    @prompt
    def chat(text: str) -> str:
        """{{ text }}"""

    @prompt(retries=1)
    def number(text: str) -> int:
        """{{ text }}"""

    model = ScriptedProvider(["<think>hm</think>Noted.", "forty-two", "42"])
    wrapped = memory.wrap(model, "chat", budget=1000)
    chat("My code is P-42.", provider=wrapped)
    assert number("What number is in my code?", provider=wrapped) == 42
    assert all("user: My code is P-42." in r.messages[0].text for r in model.requests[1:])
    assert [message.text for message in memory.messages("chat")] == ["My code is P-42.", "Noted."]
    assert model.requests[-1].max_output_tokens == wrapped.receipt.reply
    assert wrapped.receipt.total_tokens + wrapped.receipt.reply == 1000


async def test_a_wrapped_conversation_is_stored_once_however_many_calls_it_takes(opened):
    memory = opened()
    model = ScriptedProvider([Reply(tool_requests=(CALL,)), "It is empty.", "Yes."])
    asked = (Message("system", "Be brief."), Message("user", "Read x."))
    await memory.wrap(model).aturn(Request(asked))
    await memory.wrap(model).aturn(Request((*asked, *tool_round(""))))
    await memory.wrap(model, remember=False).acall("Sure?")
    assert model.requests[1].messages == (*asked, *tool_round(""))
    assert [message.text for message in memory.messages()] == ["Read x.", "It is empty."]


@pytest.mark.parametrize(("own", "sent"), [(100, 100), (2048, 512), (None, 512)])
def test_a_budget_never_raises_the_providers_own_limit(opened, own, sent):
    memory, model = opened(), ScriptedProvider(["Hello."])
    model.max_output_tokens = own
    memory.wrap(model, budget=Budget(reply=512)).call("Hi")
    assert model.requests[0].max_output_tokens == sent
    assert memory.pack("Hi", provider=model).request.max_output_tokens == sent
