"""Client CPU of one typed call, and of turn 200 of a tool loop, beside the bare SDK."""

import json
import time
from functools import partial

import anthropic
import openai
from pydantic import BaseModel

from quoth import Message, Request, ToolSpec, prompt
from quoth.providers import AnthropicAPI, OpenAIAPI, OpenAICompatibleAPI

from .mock import ARGUMENTS, mock_server
from .rounds import compare, timed

TEXT = "Ada Lovelace is 36."
TURNS = 200
RESULT = "A cool primary color. " * 10
PARAMETERS = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
FUNCTION = {"name": "lookup", "description": "Look up a color.", "parameters": PARAMETERS}


class Person(BaseModel):
    name: str
    age: int


@prompt
def extract(text: str) -> Person:
    """Extract the person: {{ text }}"""


# The bare SDK is handed the finished prompt, and does no more than send it and validate the reply.
QUESTION = [{"role": "user", "content": extract.render(TEXT)}]


def bare_chat(client):
    reply = client.chat.completions.create(model="mock", messages=QUESTION)
    return Person.model_validate_json(reply.choices[0].message.content)


def bare_responses(client):
    reply = client.responses.create(model="mock", input=QUESTION)
    return Person.model_validate_json(reply.output_text)


def bare_messages(client):
    reply = client.messages.create(model="mock", messages=QUESTION, max_tokens=2048)
    return Person.model_validate_json(reply.content[0].text)


def late_chat(client):
    history = [*QUESTION]
    for id in map("call_{}".format, range(TURNS)):
        function = {"name": "lookup", "arguments": json.dumps(ARGUMENTS)}
        call = {"id": id, "type": "function", "function": function}
        history.append({"role": "assistant", "tool_calls": [call]})
        history.append({"role": "tool", "tool_call_id": id, "content": RESULT})
    tools = [{"type": "function", "function": FUNCTION}]
    return partial(client.chat.completions.create, model="mock", messages=history, tools=tools)


def late_responses(client):
    history = [*QUESTION]
    for id in map("call_{}".format, range(TURNS)):
        call = {"call_id": id, "name": "lookup", "arguments": json.dumps(ARGUMENTS)}
        history.append({"type": "function_call", **call})
        history.append({"type": "function_call_output", "call_id": id, "output": RESULT})
    tools = [{"type": "function", **FUNCTION, "strict": False}]
    return partial(client.responses.create, model="mock", input=history, tools=tools)


def late_quoth(provider):
    history, tools = [Message("user", QUESTION[0]["content"])], (ToolSpec(**FUNCTION),)
    for _ in range(TURNS):
        reply = provider.turn(Request(tuple(history), tools))
        result = {"request": reply.tool_requests[0], "content": RESULT}
        history += [reply.message, Message("tool", tool_results=(result,))]
    return lambda: provider.turn(Request(tuple(history), tools))


def contest(title, bare, ours, repeat):
    cpu = partial(timed, repeat=repeat, clock=time.process_time)
    compare(title, {"bare SDK": cpu(bare), "quoth": cpu(ours)})


def main(url):
    at = {"base_url": f"{url}/v1", "api_key": "mock"}
    gpt, claude = openai.OpenAI(**at), anthropic.Anthropic(base_url=url, api_key="mock")
    for name, provider, bare, client, late in [
        ("Chat Completions", OpenAICompatibleAPI("mock", **at), bare_chat, gpt, late_chat),
        ("Responses", OpenAIAPI("mock", **at), bare_responses, gpt, late_responses),
        ("Messages", AnthropicAPI("mock", **at), bare_messages, claude, None),
    ]:
        ours = partial(extract, TEXT, provider=provider)
        assert ours() == bare(client)
        contest(f"A typed call, {name}", partial(bare, client), ours, repeat=100)
        if late:
            contest(f"Turn {TURNS}, {name}", late(client), late_quoth(provider), repeat=10)


if __name__ == "__main__":
    with mock_server() as address:
        main(address)
