"""A reply as each wire format streams it, and a provider that reads it with no server."""

import json

import httpx2

from quoth_core import Message, Request
from quoth_providers_api import AnthropicAPI, OllamaAPI, OpenAIAPI, OpenAICompatibleAPI


def chat(pieces, arguments):
    def chunk(finish=None, **delta):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk(reasoning_details=[{"type": "reasoning.text", "text": "Hm", "signature": "s"}])
    yield from (chunk(content=piece) for piece in pieces)
    for id in "ab":
        yield chunk(tool_calls=[{"index": 0, "id": id, "function": {"name": "f"}}])
        for piece in arguments:
            yield chunk(tool_calls=[{"index": 0, "function": {"arguments": piece}}])
    yield chunk("tool_calls") | {"usage": {"prompt_tokens": 3, "completion_tokens": 5}}


def messages(pieces, arguments):
    def block(index, start, field, parts):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for part in parts:
            yield {"type": "content_block_delta", "index": index, "delta": {field: part}}

    yield {"type": "message_start", "message": {"usage": {"input_tokens": 3}}}
    yield from block(0, {"type": "text", "text": ""}, "text", pieces)
    for index, id in enumerate("ab", 1):
        use = {"type": "tool_use", "id": id, "name": "f", "input": {}}
        yield from block(index, use, "partial_json", arguments)
    end = {"delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 5}}
    yield {"type": "message_delta", **end}


def responses(pieces, arguments):
    yield from ({"type": "response.output_text.delta", "delta": piece} for piece in pieces)
    said = {"type": "message", "content": [{"type": "output_text", "text": "".join(pieces)}]}
    call = {"type": "function_call", "name": "f", "arguments": "".join(arguments)}
    for item in said, call | {"call_id": "a"}, call | {"call_id": "b"}:
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": 3, "output_tokens": 5}
    yield {"type": "response.completed", "response": {"status": "completed", "usage": usage}}


def ollama(pieces, arguments):
    yield from ({"message": {"content": piece}, "done": False} for piece in pieces)
    for id in "ab":
        function = {"name": "f", "arguments": json.loads("".join(arguments))}
        yield {"message": {"tool_calls": [{"id": id, "function": function}]}, "done": False}
    yield {"message": {"thinking": "Hm"}, "done": True, "prompt_eval_count": 3, "eval_count": 5}


FORMATS = {
    "chat": (OpenAICompatibleAPI, chat),
    "messages": (AnthropicAPI, messages),
    "responses": (OpenAIAPI, responses),
    "ollama": (OllamaAPI, ollama),
}


def read(kind, events, size, history=()):
    """What a provider of this `kind` yields when `events` arrive, `size` bytes at a time."""
    frame = "{}\n" if kind is OllamaAPI else "data: {}\n\n"
    wire = "".join(frame.format(json.dumps(e, ensure_ascii=False)) for e in events)
    data = wire.encode(errors="backslashreplace")

    async def respond(*_):
        chunks = (data[at : at + size] for at in range(0, len(data), size))
        headers, request = {"content-type": "text/event-stream"}, httpx2.Request("POST", "/")
        return httpx2.Response(200, headers=headers, content=chunks, request=request)

    provider = kind("model", base_url="http://127.0.0.1", api_key="unused")
    provider._transport._open = respond
    return list(provider.stream(Request((Message("user", "Go."), *history))))
