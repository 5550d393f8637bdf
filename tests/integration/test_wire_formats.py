"""A conversation, with its tool history, moves between each pair of wire formats."""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from quoth import Session, TurnLimitError
from quoth.providers import AnthropicAPI, OllamaAPI, OpenAIAPI, OpenAICompatibleAPI

KEY = "sk-never-saved"


class Responses:
    provider, path = OpenAIAPI, "/v1"
    reasoning = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}]

    def calls(self, *items):
        calls = [
            {"type": "function_call", "call_id": f"call_{item}", "name": "price"}
            | {"arguments": json.dumps({"item": item})}
            for item in items
        ]
        return {"status": "completed", "output": [*self.reasoning, *calls]}

    def text(self, text):
        content = [{"type": "output_text", "text": text}]
        return {"output": [{"type": "message", "role": "assistant", "content": content}]}

    def read(self, body):
        for item in body["input"]:
            match item:
                case {"type": "function_call", "call_id": id, "name": "price"}:
                    assert len(id) <= 64
                    yield "call", id, json.loads(item["arguments"])["item"]
                case {"type": "function_call_output", "call_id": id, "output": text}:
                    yield "result", id, text
                case {"role": role, "content": str(text) | [{"text": text}]}:
                    yield role, None, text
                case _:
                    assert item in self.reasoning


class Chat:
    provider, path = OpenAICompatibleAPI, "/v1"

    def calls(self, *items):
        # Some servers make ids that Anthropic refuses for their letters, and OpenAI for length.
        calls = [
            {"id": f"functions.price:{item}:{'0' * 64}", "type": "function"}
            | {"function": {"name": "price", "arguments": json.dumps({"item": item})}}
            for item in items
        ]
        return self.reply(content=None, reasoning_content="opaque", tool_calls=calls)

    def text(self, text):
        return self.reply(content=text)

    def reply(self, **message):
        return {"choices": [{"message": {"role": "assistant", **message}, "finish_reason": "stop"}]}

    def arguments(self, call):
        return json.loads(call["function"]["arguments"])

    def read(self, body):
        for message in body["messages"]:
            if message["role"] == "tool":
                yield "result", message["tool_call_id"], message["content"]
            elif message["content"]:
                yield message["role"], None, message["content"]
            for call in message.get("tool_calls", ()):
                yield "call", call["id"], self.arguments(call)["item"]


class Ollama(Chat):
    provider, path = OllamaAPI, ""

    def calls(self, *items):
        calls = [{"function": {"name": "price", "arguments": {"item": item}}} for item in items]
        return self.reply(content="", thinking="opaque", tool_calls=calls)

    def reply(self, **message):
        return {"message": {"role": "assistant", **message}, "done": True, "done_reason": "stop"}

    def arguments(self, call):
        return call["function"]["arguments"]


class Messages:
    provider, path = AnthropicAPI, ""
    thinking = [
        {"type": "thinking", "thinking": "", "signature": "opaque+/=="},
        {"type": "redacted_thinking", "data": "opaque-redacted"},
    ]

    def calls(self, *items):
        calls = [
            {"type": "tool_use", "id": f"toolu_{item}", "name": "price", "input": {"item": item}}
            for item in items
        ]
        return {"content": [*self.thinking, *calls], "stop_reason": "tool_use"}

    def text(self, text):
        return {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}

    def read(self, body):
        yield "system", None, body["system"][0]["text"]
        for message, role in zip(body["messages"], itertools.cycle(["user", "assistant"])):
            assert message["role"] == role
            for block in message["content"]:
                match block:
                    case {"type": "tool_use", "id": id, "name": "price"}:
                        assert re.fullmatch(r"[\w-]+", id)
                        yield "call", id, block["input"]["item"]
                    case {"type": "tool_result", "tool_use_id": id, "content": text}:
                        yield "result", id, text
                    case {"type": "text", "text": text}:
                        yield role, None, text
                    case _:
                        assert block in self.thinking


FORMATS = [Responses(), Messages(), Chat(), Ollama()]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        body = json.dumps(self.server.replies.pop(0)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.replies = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def connect(server, wire, model="m"):
    url = f"http://127.0.0.1:{server.server_port}{wire.path}"
    return wire.provider(model, base_url=url, api_key=KEY)


def price(item: str) -> str:
    """The price of an item."""
    return f"{item} costs {len(item)} €"


def stopped_before_its_tools(server, wire):
    server.replies.append(wire.calls("lamp", "rug"))
    with connect(server, wire) as provider:
        session = Session(provider, [price], system="Be brief.")
        with pytest.raises(TurnLimitError):
            session.run("How much?", max_turns=1)
    snapshot = json.dumps(session.to_dict())
    assert KEY not in snapshot
    return json.loads(snapshot)


def conversation(wire, body):
    """A request's turns. Each result is given as the item of the call whose id it has."""
    items, turns = {}, []
    for kind, id, text in wire.read(body):
        if kind == "call":
            assert id and id not in items
            items[id] = text
        turns.append((kind, items[id], text) if kind == "result" else (kind, text))
    return turns


@pytest.mark.parametrize("second", FORMATS, ids=lambda wire: type(wire).__name__)
@pytest.mark.parametrize("first", FORMATS, ids=lambda wire: type(wire).__name__)
async def test_a_conversation_moves_there_and_back(server, first, second):
    snapshot = stopped_before_its_tools(server, first)
    server.replies += [second.calls("chair"), second.text("12"), first.text("Welcome.")]
    async with connect(server, second) as there, connect(server, first) as back:
        session = Session.from_dict(snapshot, provider=there, tools=[price])
        assert await session.arun(output_type=int) == 12
        assert await session.arun("Thanks.", provider=back) == "Welcome."

    expected = [
        ("system", "Be brief."),
        ("user", "How much?"),
        ("call", "lamp"),
        ("call", "rug"),
        ("result", "lamp", "lamp costs 4 €"),
        ("result", "rug", "rug costs 3 €"),
        ("call", "chair"),
        ("result", "chair", "chair costs 5 €"),
        ("assistant", "12"),
        ("user", "Thanks."),
    ]
    _, moved, continued, returned = server.received
    assert conversation(second, moved) == expected[:6]
    assert conversation(second, continued) == expected[:8]
    assert conversation(first, returned) == expected
    assert ("opaque" in json.dumps(moved)) == (first is second)
    assert "opaque" in json.dumps(returned)


@pytest.mark.parametrize("wire", FORMATS, ids=lambda wire: type(wire).__name__)
def test_another_model_of_the_same_provider_gets_no_native_blocks(server, wire):
    snapshot = stopped_before_its_tools(server, wire)
    server.replies.append(wire.text("7"))
    with connect(server, wire, "other") as provider:
        assert Session.from_dict(snapshot, provider=provider, tools=[price]).run() == "7"
    assert "opaque" not in json.dumps(server.received[-1])


def test_signed_and_redacted_thinking_go_back_unchanged_after_a_restore(server):
    wire = Messages()
    snapshot = stopped_before_its_tools(server, wire)
    server.replies.append(wire.text("7"))
    with connect(server, wire) as provider:
        Session.from_dict(snapshot, provider=provider, tools=[price]).run()
    assert server.received[-1]["messages"][1]["content"] == wire.calls("lamp", "rug")["content"]
