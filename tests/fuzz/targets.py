"""What must hold for any text, for each parser that Quoth has of its own."""

import json
import math
import re
import shlex
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Literal

from pydantic import BaseModel, ValidationError

from quoth_core import ProviderError, Reply, ToolError, Usage
from quoth_core.replies.finder import scan
from quoth_core.replies.parsing import Output
from quoth_core.replies.partials import Partials
from quoth_core.replies.reader import ReplyReader
from quoth_memory import Memory
from quoth_memory.text.words import key_terms
from quoth_tools import builtin_tools, prepare_tools
from quoth_tools._internal import RunBlocks
from quoth_tools.words import split_words
from tests.fuzz import files, memories, replies, streams, web


class Note(BaseModel):
    text: str
    notes: list["Note"] = []


def search(
    query: str,
    hits: float | None = None,
    exact: bool = False,
    tags: list[str] | None = None,
    order: Literal["new", "old"] = "new",
    near: Note | None = None,
) -> str:
    return query


NOTE = Output(Note)
TOOLS = prepare_tools([search]) | builtin_tools()


def cut(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


def note_in(reply):
    with suppress(ValidationError):
        return NOTE.read(reply)


def finder(text):
    found = [part for part in scan(text) if part.language is None]
    assert all(text[part.start] in "{[" and part.start < part.end <= len(text) for part in found)
    assert all(first.end <= second.start for first, second in pairwise(found))
    note_in(text)

    note = Note(text=text, notes=[Note(text="inner")])
    whole = json.dumps({"notes": [{"text": "inner"}], "text": text}, ensure_ascii=False)
    thought = re.sub(r"(?i)</think", " ", text)
    for reply in f"See [1]: {whole}", f"```json\n{whole}\n```", f"<think>{thought}</think>{whole}":
        assert note_in(reply) == note, reply
    assert note_in(f"Here: {whole[: -1 - len(text) // 2]}") is None, "a fragment was the answer"


def reader(text):
    stream = ReplyReader(calls=True)
    for delta in cut(text, len(text) % 5 + 1):
        stream.feed(delta)
    stream.finish()
    assert stream.parts == ReplyReader.split(text, calls=True), "the deltas changed the reading"
    quoted = json.dumps({"text": text}, ensure_ascii=False)
    assert ReplyReader.split(quoted, calls=True).answer == quoted


def partials(text):
    def values(reply):
        reader = Partials(NOTE)
        return list(filter(None, map(reader.feed, cut(reply, len(text) % 7 + len(text) // 20 + 1))))

    values(text)
    reply = "Here:\n" + json.dumps({"text": text[:150]}, ensure_ascii=len(text) % 2)
    seen = [note.text for note in values(reply)]
    assert all(later.startswith(earlier) for earlier, later in pairwise(seen)), seen
    assert seen[-1] == text[:150]


def blocks(text):
    calls = RunBlocks(TOOLS).find_calls(text)
    assert len({call["id"] for call in calls}) == len(calls)
    json.dumps(calls, allow_nan=False, ensure_ascii=False).encode()  # Any server can be sent them.
    for call in calls:
        if call["name"] in TOOLS and "argument_error" not in call:
            again = RunBlocks(TOOLS).find_calls(RunBlocks(TOOLS).write_calls([call]))
            assert again == [call | {"id": "run1"}] or "think>" in str(call)
            with suppress(ToolError):
                TOOLS[call["name"]].invoke(call["arguments"])

    lines = re.split(r"\r\n|\r|\n", text)
    for end in "\n", "\r\n", "\r":
        assert RunBlocks(TOOLS).find_calls(end.join(lines)) == calls
    if "</think" not in text.lower():
        assert not RunBlocks(TOOLS).find_calls(f"<think>{text}</think>")
        assert not RunBlocks(TOOLS).find_calls("".join(f"> {line}\n" for line in lines))
    value = "\n".join(["Any text:", *lines])
    call = {"id": "run1", "name": "search", "arguments": {"query": value, "exact": True}}
    assert RunBlocks(TOOLS).find_calls(RunBlocks(TOOLS).write_calls([call])) == [call]


def flags(text):
    blocks(f"````run\nsearch {text}\n````")
    words = text.split(",")
    assert split_words(shlex.join(words)) == words
    # shlex knows no comments or continued lines here, and only ASCII spaces.
    if not re.search(r"#|\\\n|\\\Z|[^\S \t\n]", text):
        ours = theirs = None
        with suppress(ValueError):
            ours = split_words(text)
        with suppress(ValueError):
            theirs = shlex.split(text)
        assert ours == theirs


def calc(text):
    try:
        result = TOOLS["calc"].invoke({"expression": text})
    except ToolError as error:
        if isinstance(error.__cause__, ValueError) and len(error.detail) < 250:
            return
        raise
    assert len(result) < 3100 and result not in ("inf", "-inf", "nan")
    names = vars(math) | {"__builtins__": {f.__name__: f for f in (abs, min, max, round)}}
    assert result == str(eval(text.strip(), names))  # Only what calc has accepted gets here.


def query(text):
    with Memory(embedder=False) as memory:
        anchor = memory.add("zebra", session_id="a")
        hits = memory.search(f"zebra {text[:60]}")
        assert [hit.message_id for hit in hits] == [anchor], "the query's text was an operator"
        if terms := key_terms(text):
            said = memory.add(text, session_id="b")
            if len(text.encode()) < 400 or len(terms) > 1:
                hits = memory.search(text, session_id="b")
                assert {hit.message_id for hit in hits} == {said}
                assert all(math.isfinite(hit.score) and hit.text in text for hit in hits)


def slots(node):
    """Every place in JSON data that holds a value."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


ODD_VALUES = [None, "", "x", 0, -1, 1.5, True, [], [None], ["x"], [{}], {}, {"x": 1}]


def stream(kind, write, text):
    """A sound stream gives its reply. A cut or damaged one gives an error or a usable reply."""
    size, arguments = len(text) // 3 + 1, {"text": text}
    sent = cut(json.dumps(arguments, ensure_ascii=False), size + 5)
    events = json.loads(json.dumps(list(write(cut(text, size), sent))))
    *deltas, reply = streams.read(kind, events, len(text) % 50 + 30)
    assert "".join(deltas) == reply.text == text
    assert reply.tool_requests == tuple(
        {"id": i, "name": "f", "arguments": arguments} for i in "ab"
    )
    assert (reply.finish, reply.usage) == ("tools", Usage(3, 5))
    with suppress(ProviderError):
        streams.read(kind, events[: len(text) % len(events)], 4096)
        raise AssertionError("a stream that was cut off gave a reply")

    for place, value in cut(text[: len(text) // 2 * 2], 2)[:2]:
        places = [slot for event in events for slot in slots(event)]
        node, key = places[ord(place) % len(places)]
        node[key] = json.loads(json.dumps(ODD_VALUES[ord(value) % len(ODD_VALUES)]))
    try:
        *deltas, reply = streams.read(kind, events, 4096)
    except ProviderError:
        return
    assert all(isinstance(delta, str) for delta in deltas), deltas
    assert Reply.from_dict(json.loads(json.dumps(reply.to_dict()))) == reply  # It can be restored,
    streams.read(kind, write([], ["{}"]), 4096, [reply.message])  # and be sent back.


REPLIES = [
    'See [1]. {"text": "a", "notes": [{"text": "b"}]}',
    '<think>maybe {"text": 1}</think>\n```json\n{"text": "```"}\n```',
    '\ufeff{"{"text": "é\\u00e9 😀\\ud83d\\ude00"} </think> [1, 2',
]
MARKED = [
    "<|channel|>analysis<|message|>a<|end|><|channel|>final<|message|>`[THINK]` or <think> tags",
    'So "a</thought><|channel>thought\nb<channel|><tool_call>{"name": "</tool_call>"}</tool_call>',
]
BLOCKS = [
    "Let me see: ```run\ncalc --expression \"2**10\"\n# why\necho --text='a\nb'\n```",
    "<think>~~~run\r\ndig --site a\r\n~~~</think>\n````md\n```run echo -h```\n````",
]
FLAGS = [
    '--query "a \\"b\\"" --hits 1e3 --no-exact \\\n --tags a b --order=old',
    """--query=--x --exact yes --tags '["a b"]' --near '{"text": "\\u00e9"}' --help""",
]
SUMS = ["(2 + 3) * -4 // 1.5 % 7", "9**9**9", "round(sqrt(2) / pi, 3)", "max(1e308, floor(log(e)))"]
QUERIES = [
    'error: {id} isn\'t "set" OR (C++',
    "门的密码是多少？ 😀",
    "When, on 3rd of May 2024-05-03?",
]

TARGETS = {
    "finder": (finder, REPLIES),
    "reader": (reader, [*REPLIES, *MARKED]),
    "partials": (partials, REPLIES),
    "blocks": (blocks, BLOCKS),
    "flags": (flags, FLAGS),
    "calc": (calc, SUMS),
    "query": (query, QUERIES),
} | {
    name: (partial(stream, *pair), ["a", "Hi.\n\ndata: \u2028é😀 }{"])
    for name, pair in streams.FORMATS.items()
}
TARGETS |= replies.TARGETS | memories.TARGETS | files.TARGETS | web.TARGETS
