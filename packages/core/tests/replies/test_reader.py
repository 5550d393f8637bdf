import random

import pytest

from quoth_core._internal import ReplyReader

HARMONY = "<|channel|>analysis<|message|>%s<|end|><|start|>assistant<|channel|>final<|message|>%s"
FORMATS = [
    "<think>%s</think>\n\n%s",
    "\ufeff\n<THINK>%s</THINK>%s",
    "<thinking>%s</think>%s",
    "<reasoning>%s</reasoning>%s",
    "<seed:think>%s</seed:think>%s",
    "[THINK]%s[/THINK]%s",
    "◁think▷%s◁/think▷%s",
    "<|open|>think<|sep|>%s<|close|>think<|sep|><|open|>response<|sep|>%s<|close|>response<|sep|>",
    "<|START_THINKING|>%s<|END_THINKING|><|START_RESPONSE|>%s<|END_RESPONSE|>",
    "<|channel>thought\n%s<channel|>%s",
    "<unused94>thought\n%s<unused95>%s",
    "<think>%s</think><response>%s</response>",
    "Here is my thought process:%sHere is my response: %s",
    "Thinking...\n%s...done thinking.\n\n%s",
    "analysis%sassistantfinal%s",
    HARMONY,
    f"<|start|>assistant{HARMONY}<|return|>",
    HARMONY.replace("analysis", "commentary"),
]
OPENED_BY_TEMPLATE = ["%s</think>\n%s", "%s[/THINK]%s", "%s[BEGIN FINAL RESPONSE]%s"]
THOUGHTS = [
    "Hm.",
    'A "stray quote',
    "A `tick",
    "So\n```py\nx = 1\n",
    "Try\n```run\nrm 'a",
    "It is 5 ",
]
QUOTING = [
    '{"s": "<think>a</think> b"}',
    '{"s": "a \\" </think>", "t": "[THINK]"}',
    "Close it with `</think>`, then answer.",
    "Use ``a ` <think>`` here.",
    "```\n<think>\nhm\n</think>\n```\nLike that.",
    "~~~python\ntext.split('</think>')\n~~~",
    '```json\n{"s": "``` </think> ```py"}\n```',
    "Models put it between <think> and </think> before they answer.",
    "The <think> keyword opens it.",
    "It goes in <think>...</think> tags.",
    "The </think> tag ends it, or '</think>' does.",
    "<review>\n<reasoning>Short.</reasoning>\n</review>",
    "Here is my thought process: add them. That makes 4.",
    "analysis of a < b and x[1] [think] <b>bold</b> <thi",
    "```run\necho --text 'a\n</think>\nb' --more \"<think>\"\n```",
]


def pieces_of(deltas, **options):
    reader = ReplyReader(**options)
    return [piece for delta in deltas for piece in reader.feed(delta)] + reader.finish(), reader


def joined(pieces, kind):
    return "".join(piece.text for piece in pieces if piece.kind == kind)


def chunkings(text):
    yield list(text)
    yield from ([text[:at], text[at:]] for at in range(len(text) + 1))


@pytest.mark.parametrize("form", FORMATS + OPENED_BY_TEMPLATE)
def test_reasoning_and_answer_come_apart_in_every_chunking(form):
    for thought, answer in zip(THOUGHTS * 3, ["It is 4.", *QUOTING], strict=False):
        reply = form % (thought, answer)
        assert ReplyReader.split(reply)[:2] == (answer, thought)
        for deltas in chunkings(reply):
            pieces, _ = pieces_of(deltas, hold=form in OPENED_BY_TEMPLATE)
            assert (joined(pieces, "answer"), joined(pieces, "reasoning")) == (answer, thought)


@pytest.mark.parametrize("reply", [*QUOTING, "", " \n", "\ufeff Hi ", "<response>a</response>"])
def test_an_answer_that_quotes_a_marker_is_unchanged(reply):
    for deltas in chunkings(reply):
        assert joined(pieces_of(deltas, calls=True)[0], "answer") == reply


def test_text_is_given_as_soon_as_it_is_known():
    reader = ReplyReader()
    assert reader.feed("<think>Hm") == [("reasoning", "Hm")]
    assert reader.feed(".</th") == [("reasoning", ".")]
    assert reader.feed("ink>\n\nYes <") == [("answer", "Yes ")]
    assert reader.feed("3") == [("answer", "<3")]


def test_a_closing_marker_takes_back_what_passed_for_the_answer():
    pieces, reader = pieces_of(["Hm.", "</think>Yes."])
    assert [piece.kind for piece in pieces] == ["answer", "restart", "reasoning", "answer"]
    assert reader.began_in_reasoning and reader.parts[:2] == ("Yes.", "Hm.")


def test_reasoning_may_quote_its_own_end_or_never_end():
    assert ReplyReader.split("Well <think> hm maybe </think>yes").answer == "Well yes"
    assert ReplyReader.split("<think>End with `</think>` now.</think>Hi").answer == "Hi"
    assert ReplyReader.split("Hi.\n<think>Or else") == ("Hi.\n", "Or else", (), True)


@pytest.mark.parametrize(
    ("reply", "calls"),
    [
        ('<tool_call>{"a": "</tool_call> b"}</tool_call>', ['{"a": "</tool_call> b"}']),
        ("<tool_call>a</tool_call>\n<tool_call>b<tool_call>c", ["a", "b", "c"]),
        ("[TOOL_CALLS]f[ARGS]{}[TOOL_CALLS]g[ARGS]{}", ["f[ARGS]{}", "g[ARGS]{}"]),
        ("<|channel|>commentary to=functions.f <|constrain|>json<|message|>{}<|call|>", ["f {}"]),
        ("<think><tool_call>a</tool_call></think>", []),
        ("<tool_call>a</tool_call></think>", []),
        ("Maybe <tool_call>a</think>", []),
    ],
)
def test_written_calls_are_taken_out_unless_they_are_only_thought(reply, calls):
    parts = ReplyReader.split(reply, calls=True)
    assert (parts.answer, list(parts.calls)) == ("", calls)


def test_any_text_reads_the_same_in_any_chunking():
    markers = (
        "<think> </think> [THINK] [/THINK] <tool_call> </tool_call> <|channel|> <|message|> "
        "<|end|> <response> </response> <thought> <|channel> <|open|> think<|sep|> "
        "final thought analysis assistantfinal tag"
    )
    words = [*markers.split(), "```", "```run\n", "~~~\n", "word ", *"`\"'\\{}[<\n\r ."]
    chance = random.Random(0)
    for _ in range(3000):
        reply = "".join(chance.choices(words, k=chance.randrange(14)))
        size, whole = chance.choice([1, 1, 2, 5, 11]), ReplyReader.split(reply, calls=True)
        deltas = [reply[at : at + size] for at in range(0, len(reply), size)]
        pieces, reader = pieces_of(deltas, calls=True)
        assert reader.parts == whole, reply
        last = max((at for at, piece in enumerate(pieces) if piece.kind == "restart"), default=0)
        assert joined(pieces[last:], "answer") == whole.answer, reply
        assert joined(pieces, "reasoning") == whole.reasoning, reply
