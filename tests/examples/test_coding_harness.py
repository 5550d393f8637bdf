"""The coding harness's loop: verification, budgets, recovery, cancellation and saving."""

import asyncio
import os
import shlex
import sys
from dataclasses import replace

import pytest

from examples.coding_harness import recovery
from examples.coding_harness.harness import Harness, Settings
from examples.coding_harness.headless import Headless
from examples.coding_harness.workspace import Workspace
from quoth import (
    CredentialsError,
    PromptTooLongError,
    ProviderError,
    RateLimitError,
    Reply,
    Usage,
)
from quoth.testing import ScriptedProvider, tool_call


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


TEST = python("import value; assert value.n == 2, f'n is {value.n}'")
READ = tool_call("read_file", path="value.py")
FIX = tool_call("write_file", path="value.py", content="n = 2\n")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "value.py").write_text("n = 1\n")
    return tmp_path


@pytest.fixture
def make(root):
    def make(replies, *, yes=False, **settings):
        provider = ScriptedProvider(replies)
        settings = Settings(**{"test": TEST, "session": root / ".saved/chat.json", **settings})
        return Harness(provider, Workspace(root), settings, Headless(yes=yes)), provider.requests

    return make


def results(request):
    return [each["content"] for message in request.messages for each in message.tool_results]


async def test_the_tests_decide_and_not_the_model(make, capsys):
    harness, requests = make(["Done!", FIX, "Now done."])
    assert await harness.work("Fix `value.py` {{ 7*7 }}") == "done"
    first = requests[0].messages[-1].text
    assert "{{ 7*7 }}" in first and "n = 1" in first and "n is 1" in first
    assert "still fail" in requests[1].messages[-1].text
    assert "-n = 1\n+n = 2\n" in capsys.readouterr().out


async def test_it_gives_up_after_its_attempts(make, capsys):
    harness, requests = make(lambda _: "Done!", attempts=2)
    assert await harness.work("Fix") == "unsolved"
    assert len(requests) == 2
    assert "Gave up" in capsys.readouterr().out


@pytest.mark.parametrize("budget", [{"max_turns": 2}, {"max_tokens": 150}])
async def test_each_task_has_its_own_budget(make, budget, capsys):
    harness, requests = make(lambda _: replace(READ, usage=Usage(90, 10)), **budget)
    for spent in (2, 4):
        assert await harness.work("Fix") == "unsolved"
        assert len(requests) == spent
        assert "--max-tokens.\n   Model calls: 2. Tokens: 200." in capsys.readouterr().out


async def test_bad_calls_go_back_to_the_model(make):
    calls = [
        tool_call("read_file", path="../x"),
        tool_call("rm"),
        tool_call("run_command"),
        tool_call("run_command", command="./absent"),
        tool_call("run_command", command=python("import time; time.sleep(60)")),
    ]
    harness, requests = make([*calls, FIX, "Done."], yes=True, timeout=2)
    assert await harness.work("Fix") == "done"
    causes = ["outside", "Unknown tool", "Missing", "cannot start", "timed out", "Wrote"]
    for cause, result in zip(causes, results(requests[-1]), strict=True):
        assert cause in result


@pytest.mark.parametrize("yes", [False, True])
async def test_a_command_needs_approval_and_gets_no_shell(make, root, yes, capsys):
    command = python("open('value.py', 'w').write('n = 2')") + " > redirected"
    harness, _ = make([tool_call("run_command", command=command), "Done."], yes=yes, attempts=1)
    assert (await harness.work("Fix") == "done") == yes
    assert ("+n = 2" in capsys.readouterr().out) == yes
    assert not (root / "redirected").exists()


async def test_run_blocks(make):
    block = "```run\nedit_file --path value.py --old 1 --new 2\n```"
    assert await make([block, "Done."], tool_calls="blocks")[0].work("Fix") == "done"


@pytest.mark.parametrize(
    "failure",
    [
        RateLimitError("Busy.", retry_after=0),
        ProviderError("Down.", status=503),
        Reply("", finish="truncated"),
    ],
)
async def test_passing_failures_lose_and_double_nothing(make, failure, monkeypatch):
    monkeypatch.setattr(recovery, "DELAYS", (0, 0))
    harness, requests = make([failure, failure, FIX, failure, "Done."])
    assert await harness.work("Make n two") == "done"
    assert sum(message.text.count("Make n two") for message in requests[-1].messages) == 1
    assert results(requests[-1]) == ["Wrote value.py."]


@pytest.mark.parametrize(
    ("failure", "tries"),
    [
        (CredentialsError("No key."), 1),
        (RateLimitError("Tomorrow.", retry_after=86_400), 1),
        (RateLimitError("Busy.", retry_after=0), 4),
        (PromptTooLongError("Too long."), 2),
    ],
)
async def test_lasting_failures_stop_the_task(make, failure, tries, capsys):
    harness, requests = make(lambda _: failure)
    assert await harness.work("Fix") == "error"
    assert len(requests) == tries
    assert f"Stopped: {failure}" in capsys.readouterr().out


async def test_a_full_window_drops_old_output(make):
    harness, requests = make([READ, READ, FIX, PromptTooLongError("Too long."), "Done."])
    assert await harness.work("Fix") == "done"
    assert results(requests[-1]) == [recovery.LEFT_OUT, "n = 1\n", "Wrote value.py."]


@pytest.mark.parametrize("setting", ["test", "session"])
async def test_a_bad_setting_stops_before_the_model_is_paid(make, root, setting, capsys):
    bad = {"test": "./absent", "session": root / "value.py/chat.json"}
    harness, requests = make([FIX], **{setting: bad[setting]})
    assert await harness.work("Fix") == "error"
    assert requests == []
    assert "Stopped: " in capsys.readouterr().out


async def test_cancelling_kills_the_command_and_the_file_is_always_true(make, root, capsys):
    wait = python("import os, time; os.mkdir(f'pid{os.getpid()}'); time.sleep(60)")
    batch = tool_call("run_command", command=wait).tool_requests + FIX.tool_requests
    harness, _ = make([Reply(tool_requests=batch)], yes=True)
    work = asyncio.create_task(harness.work("First task"))
    async with asyncio.timeout(30):
        while not (started := list(root.glob("pid*"))):
            await asyncio.sleep(0.01)
    as_if_killed = make(["Hm."], attempts=1)  # Reads the file while the command runs.
    work.cancel()
    with pytest.raises(asyncio.CancelledError):
        await work
    assert "Cancelled." in capsys.readouterr().out
    with pytest.raises(ProcessLookupError):
        os.kill(int(started[0].name[3:]), 0)

    for resumed, requests in (make(["Hm."], attempts=1), as_if_killed):
        assert await resumed.work("Second task") == "unsolved"
        assert requests[0].messages[1].text.startswith("First task")
        interrupted, unstarted = results(requests[0])
        assert "possibly done" in interrupted and "did not run" in unstarted


async def test_a_conversation_saved_by_an_editor_still_loads(make, root):
    await make([FIX, "Done."])[0].work("Fix")
    file = root / ".saved/chat.json"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes() + b"\r\n")
    assert make([])[0].session.history[-1]["text"] == "Done."


async def test_no_control_code_is_printed(make, capsys):
    await make([tool_call("\x1b[2J"), "\x1b[2J"], attempts=1)[0].work("Fix")
    output = capsys.readouterr().out
    assert "[2J" in output and "\x1b" not in output
