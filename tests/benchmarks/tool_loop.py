"""Client CPU at turn 200 of a tool loop: a session, a plain loop on the bare SDK, and the floor.

python -m tests.benchmarks.tool_loop

Each contender is taken to turn 195 once. A round goes on from a copy of that state, and measures
the mean of ten turns. The floor is the plain loop on the SDK's HTTP client alone.
"""

import json
import time
from contextlib import suppress
from functools import partial

import httpx2
from openai import OpenAI

from quoth import Session, TurnLimitError, tool
from quoth.providers import OpenAIAPI, OpenAICompatibleAPI

from .mock import mock_server
from .rounds import compare

BEFORE, MEASURED = 195, 10
MODEL = f"turns-{BEFORE + MEASURED}"
QUESTION = "Look up blue until you are sure."


@tool
def lookup(key: str) -> str:
    """Look up a colour."""
    return f"{key}: " + "a cool primary colour. " * 10


FUNCTION = {"name": "lookup", "description": lookup.description, "parameters": lookup.parameters}


def chat_turn(create, messages):
    tools = [{"type": "function", "function": FUNCTION}]
    message = create(model=MODEL, messages=messages, tools=tools)["choices"][0]["message"]
    messages.append(message)
    for call in message["tool_calls"]:
        content = lookup(**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})


def responses_turn(create, items):
    tools = [{"type": "function", **FUNCTION, "strict": False}]
    for call in create(model=MODEL, input=items, tools=tools, store=False)["output"]:
        output = lookup(**json.loads(call["arguments"]))
        items += [
            call,
            {"type": "function_call_output", "call_id": call["call_id"], "output": output},
        ]


def plain_loop(turn, create):
    history = [{"role": "user", "content": QUESTION}]
    for _ in range(BEFORE):
        turn(create, history)

    def measure():
        messages = list(history)
        start = time.process_time()
        for _ in range(MEASURED):
            turn(create, messages)
        return (time.process_time() - start) / MEASURED

    return measure


def session_loop(provider):
    clock = []

    def note_the_time(request):
        clock.append(time.process_time())
        return request

    first = Session(provider=provider, tools=[lookup])
    with suppress(TurnLimitError):
        first.run(QUESTION, max_turns=BEFORE)
    snapshot = first.to_dict()

    def measure():
        clock.clear()
        Session.from_dict(snapshot, provider=provider, tools=[lookup], prepare=note_the_time).run()
        assert len(clock) == MEASURED + 1
        return (clock[-1] - clock[0]) / MEASURED

    return measure


def main():
    with (
        mock_server() as url,
        OpenAI(base_url=f"{url}/v1", api_key="mock") as sdk,
        httpx2.Client(base_url=f"{url}/v1") as http,
    ):

        def by_sdk(resource, **body):
            return resource.create(**body).to_dict()

        def by_http(path, **body):
            return http.post(path, json=body).json()

        for title, kind, turn, resource, path in (
            (
                "Chat Completions",
                OpenAICompatibleAPI,
                chat_turn,
                sdk.chat.completions,
                "/chat/completions",
            ),
            ("Responses", OpenAIAPI, responses_turn, sdk.responses, "/responses"),
        ):
            with kind(MODEL, base_url=f"{url}/v1", api_key="mock") as provider:
                contenders = {
                    "bare SDK": plain_loop(turn, partial(by_sdk, resource)),
                    "Quoth": session_loop(provider),
                    "floor (HTTP client)": plain_loop(turn, partial(by_http, path)),
                }
                compare(f"{title}: client CPU per turn at turn 200", contenders)


if __name__ == "__main__":
    main()
