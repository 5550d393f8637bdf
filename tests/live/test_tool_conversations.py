"""Real models work with tools. The numbers that they report are only in the tools' results."""

import json

import pytest
from pydantic import BaseModel

from quoth import Session, TurnLimitError, prompt
from quoth.providers import AnthropicAPI, OllamaAPI, OpenAIAPI, OpenAICompatibleAPI
from quoth.testing import ScriptedProvider, tool_call

SETTINGS = {"temperature": 0, "max_output_tokens": 80, "timeout": 600}


class Stock(BaseModel):
    lamps: int
    rugs: int


def get_stock(item: str) -> str:
    """Get how many of one item are in stock."""
    return {"lamp": "lamp: 17 in stock", "rug": "rug: 42 in stock"}[item.lower().removesuffix("s")]


@prompt(max_turns=5)
def count(first: str, second: str) -> Stock:
    """Get the stock of {{ first }} and the stock of {{ second }}."""


def results(session):
    return [work["result"]["content"] for each in session.history for work in each["work"]]


def test_two_tool_calls_lead_to_a_typed_answer(ollama):
    with OllamaAPI(ollama.tool_model, base_url=ollama.url, **SETTINGS) as provider:
        session = Session(provider=provider, tools=[get_stock])
        assert count("lamp", "rug", session=session) == Stock(lamps=17, rugs=42), session.history
    assert results(session) == ["lamp: 17 in stock", "rug: 42 in stock"]
    assert session.usage.output_tokens > 0


def test_a_run_block_leads_to_an_answer(ollama):
    with OllamaAPI(ollama.tool_model, base_url=ollama.url, **SETTINGS) as provider:
        session = Session(provider=provider, tools=[get_stock], tool_calls="blocks")
        assert "42" in session.run("Get the stock of rug.", max_turns=4), session.history
    assert "rug: 42 in stock" in results(session)


@pytest.mark.parametrize(
    ("kind", "path"), [(OpenAIAPI, "/v1"), (OpenAICompatibleAPI, "/v1"), (AnthropicAPI, "")]
)
async def test_a_real_server_takes_the_tool_history_of_another_provider(ollama, kind, path):
    first = Session(ScriptedProvider([tool_call("get_stock", item="rug")]), [get_stock])
    with pytest.raises(TurnLimitError):
        await first.arun("How many rugs are in stock?", max_turns=1)
    await first.resolve_pending()
    snapshot = json.loads(json.dumps(first.to_dict()))
    async with kind(ollama.model, base_url=ollama.url + path, api_key="-", **SETTINGS) as provider:
        assert "42" in await Session.from_dict(snapshot, provider=provider).arun()
