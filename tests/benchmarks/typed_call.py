"""Client CPU of one typed call, beside the bare SDK."""

import time
from functools import partial

import anthropic
import openai
from pydantic import BaseModel

from quoth import prompt
from quoth.providers import AnthropicAPI, OpenAIAPI, OpenAICompatibleAPI

from .mock import mock_server
from .rounds import compare, timed

TEXT = "Ada Lovelace is 36."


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


def main(url):
    at = {"base_url": f"{url}/v1", "api_key": "mock"}
    gpt, claude = openai.OpenAI(**at), anthropic.Anthropic(base_url=url, api_key="mock")
    cpu = partial(timed, repeat=100, clock=time.process_time)
    for name, provider, bare in [
        ("Chat Completions", OpenAICompatibleAPI("mock", **at), partial(bare_chat, gpt)),
        ("Responses", OpenAIAPI("mock", **at), partial(bare_responses, gpt)),
        ("Messages", AnthropicAPI("mock", **at), partial(bare_messages, claude)),
    ]:
        ours = partial(extract, TEXT, provider=provider)
        assert ours() == bare()
        compare(f"A typed call, {name}", {"bare SDK": cpu(bare), "quoth": cpu(ours)})


if __name__ == "__main__":
    with mock_server() as address:
        main(address)
