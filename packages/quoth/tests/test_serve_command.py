import json
import sys

import mcp
import pytest
from starlette.testclient import TestClient

from quoth import Memory
from quoth.testing import ScriptedProvider
from quoth_core._web import Server

MODULE = '''
from quoth import Session, prompt, tool
from quoth.testing import ScriptedProvider

print("Loading.")


@prompt
def count(text: str) -> int:
    """Count the words in: {{ text }}"""


count = count.with_options(provider=ScriptedProvider(lambda _: "2"))


@tool
def shout(text: str) -> str:
    print("Shouting.")
    return text.upper()


def desk() -> Session:
    return Session(ScriptedProvider(["Hello."]))


ALL, NUMBER = [count, shout, desk], 7
'''


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name in ("QUOTH_DB", "QUOTH_SERVE_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "served_desk.py").write_text(MODULE)
    yield
    sys.modules.pop("served_desk", None)


@pytest.fixture
def serving(quoth, monkeypatch):
    """Runs the command, and returns what `use` makes of a client of its application."""

    def run(use, *arguments):
        results = []

        def serve(_, app):
            with TestClient(app, "http://localhost", client=("127.0.0.1", 0)) as client:
                results.append(use(client))

        monkeypatch.setattr(Server, "serve", serve)
        ended = quoth("serve", *arguments, "--port", 0)
        assert ended.status == 0, ended.err
        return results[0]

    return run


def names(client):
    return [model["id"] for model in client.get("/v1/models").json()["data"]]


def ask(client, model, text):
    body = {"model": model, "messages": [{"role": "user", "content": text}]}
    return client.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]["content"]


def test_a_module_serves_its_prompt_functions_and_stores_nothing(serving, tmp_path):
    assert serving(lambda c: (names(c), ask(c, "count", "a b")), "served_desk") == (["count"], "2")
    assert not (tmp_path / ".quoth").exists()


def test_a_list_is_served_and_its_conversations_stay_out_of_git(serving, tmp_path):
    found = serving(lambda c: (names(c), ask(c, "desk", "Hi")), "served_desk:ALL")
    assert found == (["desk", "count"], "Hello.")
    assert (tmp_path / ".quoth/.gitignore").read_text() == "*\n"


def test_the_token_comes_from_its_variable(serving, monkeypatch):
    monkeypatch.setenv("QUOTH_SERVE_TOKEN", token := "t" * 16)

    def statuses(client):
        tried = ({}, {"authorization": f"Bearer {token}"})
        return [client.get("/v1/models", headers=headers).status_code for headers in tried]

    assert serving(statuses, "served_desk") == [401, 200]


def test_the_agent_recalls_what_was_added_over_mcp(serving, monkeypatch):
    model = ScriptedProvider(["4417."])
    monkeypatch.setattr("quoth_core._internal.ProviderChoice.load", lambda *_, **__: model)

    def add_and_ask(client):
        call = {"name": "memory_add", "arguments": {"text": "The door code is 4417."}}
        client.post(
            "/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        )
        return ask(client, "agent", "What is the door code?")

    options = ["--provider", "ollama", "--model", "m", "--embedder", "none", "--scope", "home"]
    assert serving(add_and_ask, "--agent", "--db", "state.db", *options) == "4417."
    assert "The door code is 4417." in model.requests[0].messages[-1].text
    with Memory("state.db", "home", embedder=False) as memory:
        assert "What is the door code?" in [hit.text for hit in memory.search("door code")]


@pytest.mark.slow
async def test_over_stdio_what_the_code_prints_is_no_message(tmp_path, caplog):
    arguments = ["-m", "quoth", "serve", "served_desk:ALL", "--stdio", "--memory"]
    command = mcp.StdioServerParameters(
        command=sys.executable, args=[*arguments, "--embedder", "none"], cwd=tmp_path
    )
    async with mcp.Client(command) as client:
        assert (await client.call_tool("shout", {"text": "hi"})).content[0].text == "HI"
        assert (await client.call_tool("count", {"text": "a b"})).structured_content == {
            "result": 2
        }
        await client.call_tool("memory_add", {"text": "We deploy on Fridays."})
        found = await client.call_tool("memory_search", {"query": "deploy"})
    assert json.loads(found.content[0].text)["hits"][0]["text"] == "We deploy on Fridays."
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Say what to serve"),
        (["served_desk", "--host", "0.0.0.0"], "QUOTH_SERVE_TOKEN"),
        (["served_desk", "--token", "short"], "16 or more"),
        (["served_desk", "--system", "Be kind."], "Add --agent"),
        (["served_desk:missing"], "nothing called 'missing'"),
        (["served_desk:NUMBER"], "cannot be served"),
        (["served_desk:desk", "--stdio"], "none was named"),
        (["--agent", "--stdio"], "pass --memory"),
        (["json"], "has no prompt function"),
    ],
)
def test_a_mistake_is_explained_before_anything_is_served(quoth, arguments, words):
    ended = quoth("serve", *arguments, "--port", 0)
    assert ended.status == 1 and words in ended.err and "Serving" not in ended.err
