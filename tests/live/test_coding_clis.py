"""The real Codex, Claude Code and OpenCode, each in a network namespace that holds only a mock.

QUOTH_TEST_CODING_CLIS names the folder that they were installed into with `npm install --prefix`.
With QUOTH_TEST_RECORD=1, what they print replaces the fixtures of quoth-providers-cli.
"""

import asyncio
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import quoth_providers_cli.command
from quoth_core import (
    CredentialsError,
    PromptTooLongError,
    ProviderConnectionError,
    ProviderError,
    ProviderTimeoutError,
    RateLimitError,
    Usage,
    prompt,
)
from quoth_providers_cli import ClaudeCLI, CodexCLI, OpenCodeCLI
from quoth_session import Session

HERE = Path(__file__).parent
FIXTURES = HERE.parents[1] / "packages/providers-cli/tests/fixtures"
PROVIDERS = {"codex": CodexCLI, "claude": ClaudeCLI, "opencode": OpenCodeCLI}
HELLO = {"text": "Héllo\u2028there"}
USAGE = Usage(input_tokens=100, output_tokens=20, cached_tokens=30, reasoning_tokens=5)


class Isolated:
    """One CLI with a mock, a home and a working folder of its own."""

    def __init__(self, name, installed, folder):
        self.name, self.folder, self.work = name, folder, folder / "work"
        self.model = "mock/m" if name == "opencode" else "mock"
        for part in ("bin", "home", "system", "work"):
            (folder / part).mkdir()
        for program in ("ip", "node", "sh", "sleep", "unshare"):
            (folder / "system" / program).symlink_to(shutil.which(program))
        self.command = [
            *(str(folder / "system/unshare"), "-rn" if os.geteuid() else "-n"),
            *(sys.executable, str(HERE / "coding_cli_launcher.py")),
            *(str(installed / "node_modules/.bin" / name), str(folder)),
        ]
        shim = folder / "bin" / name
        shim.write_text(f'#!/bin/sh\nexec {shlex.join(self.command)} "$@"\n')
        shim.chmod(0o755)
        self.printed = None

    def provider(self, *script, timeout=120, **options):
        (self.folder / "script.json").write_text(json.dumps(script))
        return PROVIDERS[self.name](
            self.model, command=self.command, workdir=self.work, timeout=timeout, **options
        )

    @property
    def requests(self):
        log = self.folder / "requests.jsonl"
        return list(map(json.loads, log.read_text().splitlines())) if log.exists() else []

    @property
    def processes(self):
        """The names of those that run in the working folder."""
        names = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "cwd").readlink() == self.work:
                    names.append((process / "comm").read_text().strip())
        return names

    def keep(self, case):
        if not os.environ.get("QUOTH_TEST_RECORD"):
            return
        fixture = {"returncode": self.printed.returncode}
        for pipe in ("stdout", "stderr"):
            text = getattr(self.printed, pipe).text.replace(str(self.folder), "/example")
            # Only the first line of the warning that a temporary home brings names other folders.
            fixture[pipe] = [line for line in text.split("\n") if "PATH aliases" not in line]
        (FIXTURES / f"{self.name}-{case}.json").write_text(json.dumps(fixture, indent=1) + "\n")


@pytest.fixture(params=PROVIDERS)
def cli(request, setting, tmp_path, monkeypatch):
    cli = Isolated(request.param, Path(setting("QUOTH_TEST_CODING_CLIS")).resolve(), tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))  # No other copy can be found.
    run_process = quoth_providers_cli.command.run_process

    async def watched(*args, **options):
        cli.printed = await run_process(*args, **options)
        return cli.printed

    monkeypatch.setattr(quoth_providers_cli.command, "run_process", watched)
    return cli


def only(*names):
    return pytest.mark.parametrize("cli", names, indirect=True)


def refusal(status, message, code=None):
    error = {"type": "error", "message": message, "code": code}
    return {"status": status, "error": error, "headers": {"Retry-After": 1}}


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_an_answer_with_its_usage(cli):
    result = cli.provider(HELLO).execute("/clear --help é")
    assert (result.text, result.usage, result.finish) == (HELLO["text"], USAGE, "complete")
    assert result.session_id
    (request,) = cli.requests
    assert "/clear --help é" in json.dumps(request, ensure_ascii=False)
    cli.keep("answer")


@only("codex", "opencode")
async def test_its_own_tools_run_in_workdir(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PWD", str(tmp_path))
    tool = ["exec_command", {"cmd": "pwd"}] if cli.name == "codex" else ["bash", {"command": "pwd"}]
    result = await cli.provider({"text": "Looking.", "tool": tool}, HELLO).aexecute("Where?")
    assert (result.text, result.usage) == (HELLO["text"], USAGE + USAGE)
    last = cli.requests[-1]
    assert str(cli.work) in str((last.get("input") or last["messages"])[-1])
    cli.keep("tool")


@only("codex", "opencode")
def test_writing_can_be_forbidden(cli):
    if cli.name == "codex":
        provider = cli.provider({"tool": ["exec_command", {"cmd": "echo > made"}]}, HELLO)
        assert provider.call("Write.")[0] == HELLO["text"]
    else:
        (cli.work / "opencode.json").write_text('{"permission": {"edit": "ask", "bash": "ask"}}')
        step = {"text": "Writing.", "tool": ["bash", {"command": "echo > made"}]}
        with pytest.raises(ProviderError, match="rejected permission"):
            cli.provider(step, HELLO).call("Write.")
        cli.keep("denied")
    assert not (cli.work / "made").exists()


FAILURES = {
    "401": (refusal(401, "Bad key"), CredentialsError),
    "429": (refusal(429, "Slow down"), RateLimitError),
    "500": (refusal(500, "Oops"), ProviderError),
    "long": (refusal(400, "prompt is too long", "context_length_exceeded"), PromptTooLongError),
}


@pytest.mark.parametrize("case", FAILURES)
def test_kinds_of_failure(cli, case):
    step, kind = FAILURES[case]
    with pytest.raises(ProviderError) as caught:
        cli.provider(step).call("Hi")
    cli.keep(case)
    assert type(caught.value) is kind
    assert case == "long" or caught.value.status == step["status"]


@only("codex", "claude")
def test_a_broken_connection(cli):
    with pytest.raises(ProviderConnectionError):
        cli.provider({"drop": True}).call("Hi")
    cli.keep("dropped")


def test_a_reply_that_is_cut_off_never_passes_for_whole(cli):
    provider = cli.provider({"text": "First, ", "cut": True}, {"text": "second."})
    if cli.name == "codex":
        with pytest.raises(ProviderError, match="max_output_tokens"):
            provider.execute("Hi")
    else:
        result = provider.execute("Hi")
        expected = {"claude": ("First, second.", "complete"), "opencode": ("First, ", "truncated")}
        assert (result.text, result.finish) == expected[cli.name]
    cli.keep("cut")


def test_a_10_mb_prompt_is_answered_or_refused(cli):
    provider, text = cli.provider(HELLO), "word " * 2_200_000
    if cli.name == "opencode":
        assert provider.call(text)[0] == HELLO["text"]
        assert cli.requests[0]["messages"][-1]["content"] == text
    else:
        with pytest.raises(PromptTooLongError):
            provider.call(text)
        cli.keep("huge")


class Cat(BaseModel):
    kind: Literal["cat"]
    born: date
    basket: Path | None = None


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: Annotated[int, Field(ge=0)] = 0


@prompt
def pets() -> list[Annotated[Cat | Dog, Field(discriminator="kind")]]:
    """List the pets."""


def test_a_typed_answer_uses_the_schema_flag(cli):
    value = [{"kind": "cat", "born": "2020-01-02", "basket": None}, {"kind": "dog", "tricks": 3}]
    step = {
        "codex": {"text": json.dumps({"value": value})},
        "claude": {"tool": ["StructuredOutput", {"value": value}]},
        "opencode": {"text": json.dumps(value)},
    }[cli.name]
    assert pets(provider=cli.provider(step)) == [Cat(**value[0]), Dog(**value[1])]
    (request,) = cli.requests
    if cli.name == "codex":
        assert request["text"]["format"]["schema"]["$defs"]["Dog"]["required"] == ["kind", "tricks"]
    elif cli.name == "claude":
        assert request["tools"][0]["input_schema"]["type"] == "object"
    cli.keep("typed")


@only("claude")
def test_a_model_that_ignores_the_schema_tool(cli):
    assert pets(provider=cli.provider({"text": '[{"kind": "dog"}]'})) == [Dog(kind="dog")]
    cli.keep("untyped")


@only("claude")
def test_a_model_that_never_meets_the_schema(cli):
    with pytest.raises(ProviderError, match="valid structured output"):
        pets(provider=cli.provider({"tool": ["StructuredOutput", {"value": 1}]}))
    cli.keep("mistyped")


def test_a_session_lends_its_tools_through_run_blocks(cli):
    def stock(item: str) -> int:
        """How many of an item are in stock."""
        return {"pears": 7041}[item]

    provider = cli.provider({"text": "```run\nstock --item pears\n```"}, {"text": "Plenty."})
    session = Session(provider=provider, tools=[stock], tool_calls="blocks")
    assert session.run("How many pears?") == "Plenty."
    first, second = map(json.dumps, cli.requests)
    assert "How many of an item are in stock." in first
    assert "7041" in second


def test_timeout_leaves_no_process(cli):
    with pytest.raises(ProviderTimeoutError):
        cli.provider({"hang": True}, timeout=3).call("Hi")
    until(lambda: not cli.processes)


@only("opencode")
def test_timeout_says_why_it_was_retrying(cli):
    step = refusal(429, "Slow down") | {"headers": {"Retry-After": 600}}
    with pytest.raises(ProviderTimeoutError, match="Slow down"):
        cli.provider(step, timeout=30).call("Hi")
    cli.keep("retrying")


async def test_cancellation_leaves_no_process(cli):
    step = {
        "codex": {"tool": ["exec_command", {"cmd": "sleep 300"}]},
        "claude": {"hang": True},
        "opencode": {"tool": ["bash", {"command": "sleep 300"}]},
    }[cli.name]
    task = asyncio.create_task(cli.provider(step, {"hang": True}).acall("Hi"))
    await asyncio.to_thread(
        until, lambda: "sleep" in cli.processes if "tool" in step else cli.requests
    )
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    until(lambda: not cli.processes)


def test_quoth_call(cli):
    cli.provider({"text": "A summary."})
    options = ["--usage", "--provider", cli.name, "--model", cli.model]
    done = subprocess.run(
        [sys.executable, "-m", "quoth", "call", "Summarize", *options],
        input="A piped document.",
        cwd=cli.work,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "A summary.\n"), done.stderr
    assert "100 tokens in, 20 out" in done.stderr
    assert "A piped document." in str(cli.requests)
