import asyncio
import os
import shlex
import sys
from dataclasses import replace

import pytest

import quoth_providers_cli
from quoth_core import (
    Media,
    Message,
    ProviderError,
    ProviderTimeoutError,
    QuothError,
    Request,
    Usage,
    track_usage,
)
from quoth_providers_cli import Command

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX processes")

ECHO = "import os\nwhile chunk := os.read(0, 4096): os.write(1, chunk)"
HANG = """
import os, pathlib, time
pathlib.Path("new").write_text(str(os.getpid()))
os.rename("new", "pid")
time.sleep(600)
"""


def python(code, kind=Command, **options):
    return kind([sys.executable, "-S", "-c", code], **options)


def test_exports():
    names = "ClaudeCLI CodexCLI Command ExecutionResult OpenCodeCLI"
    assert quoth_providers_cli.__all__ == names.split()


async def test_the_context_goes_in_and_tools_are_ignored():
    result = {"request": {"id": "1", "name": "f", "arguments": {}}, "content": "x"}

    def tool() -> None:
        """Do nothing."""

    options = {"tools": [tool], "tool_results": [result]}
    assert python(ECHO).call(" é\r\n", **options) == (" é\r\n", [])
    assert await python(ECHO).acall(" é\r\n", **options) == (" é\r\n", [])


async def test_a_10_mb_prompt_does_not_deadlock():
    text = "0123456789" * 2**20
    same = python(ECHO).call(text)[0] == (await python(ECHO).acall(text))[0] == text
    assert same


def test_a_conversation_arrives_whole():
    turns = [("system", "Be brief."), ("user", "P-42"), ("assistant", "Ok"), ("user", "Which?")]
    reply = python(ECHO).turn(Request(tuple(Message(*turn) for turn in turns)))
    assert all(text in reply.text for _, text in turns)


def test_attachments_are_refused():
    message = Message("user", "See", (Media.from_bytes(b"x", "image/png"),))
    with pytest.raises(ProviderError, match="text only"):
        python(ECHO).turn(Request((message,)))


def test_text_that_is_not_utf8_passes_both_ways():
    assert python(ECHO).call("a\udce9")[0] == "a?"
    assert python(r"import os; os.write(1, b'caf\xe9')").call("")[0] == "caf\ufffd"


def test_a_string_is_split_without_a_shell(tmp_path):
    script = tmp_path / "a wrapper.py"
    script.write_text("import sys; print(end=repr(sys.argv[1:]))")
    command = f"{shlex.join([sys.executable, str(script)])} $HOME; 'a b' *"
    assert Command(command).call("")[0] == "['$HOME;', 'a b', '*']"


@pytest.mark.parametrize(
    ("workdir", "expected"), [(None, "configured"), ("", "current"), ("../other", "other")]
)
async def test_workdir(tmp_path, monkeypatch, workdir, expected):
    for name in ("configured", "current", "other"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "current")
    code = "import os; print(os.getcwd()); print(os.environ['PWD'])"
    provider = python(code, workdir=tmp_path / "configured")
    for result in (
        provider.execute("", workdir=workdir),
        await provider.aexecute("", workdir=workdir),
    ):
        assert result.text.splitlines() == [str(tmp_path / expected)] * 2


def test_a_missing_workdir_is_not_taken_for_a_missing_program(tmp_path):
    with pytest.raises(ProviderError, match="absent: there is no such folder"):
        python(ECHO, workdir=tmp_path / "absent").call("")


@posix
def test_a_file_that_cannot_be_run(tmp_path):
    (tmp_path / "wrapper.py").write_text("print()")
    with pytest.raises(ProviderError, match="cannot run './wrapper.py': Permission denied"):
        Command("./wrapper.py", workdir=tmp_path).call("")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"command": " "}, "is empty"),
        ({"command": "tool 'open"}, "No closing quotation"),
        ({"command": "tool", "timeout": 0}, "above zero"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(QuothError, match=words):
        Command(**options)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print('half'); raise SystemExit('\\x1b[91mno')", "exited with status 1: no"),
        ("print('why'); raise SystemExit(3)", "exited with status 3: why"),
        pytest.param(
            "import os; os.kill(os.getpid(), 9)",
            "was ended by signal 9: It printed nothing.",
            marks=posix,
        ),
    ],
)
def test_a_failure_says_what_the_program_said(code, message):
    with pytest.raises(ProviderError) as caught:
        python(code).call("")
    assert str(caught.value) == f"Command {message}"


def test_a_message_is_short_and_holds_no_key(monkeypatch):
    monkeypatch.setenv("A_KEY", "dummy-inherited")
    code = "import os; raise SystemExit(os.environ['A_KEY'] + '.' * 99999 + os.environ['B_TOKEN'])"
    provider = python(code, env={"B_TOKEN": "dummy-given"})
    with pytest.raises(ProviderError, match=r"\[A_KEY\].*\[B_TOKEN\]") as caught:
        provider.call("")
    assert len(str(caught.value)) < 2000
    assert "dummy" not in repr(Command("tool --key dummy", env={"KEY": "dummy"}))


def test_output_past_the_limit_is_not_an_answer(monkeypatch):
    monkeypatch.setattr("quoth_providers_cli.command._MAX_OUTPUT_BYTES", 10)
    with pytest.raises(ProviderError, match="over 10 bytes"):
        python(ECHO).call("x" * 11)


async def test_timeout():
    provider = python("import time; time.sleep(600)", timeout=0.1)
    with pytest.raises(ProviderTimeoutError, match="after 0.1 seconds"):
        provider.call("")
    with pytest.raises(ProviderTimeoutError):
        await provider.acall("")


@pytest.mark.slow
def test_the_default_timeout_counts_only_silence_and_a_chosen_one_the_whole_run():
    busy = "import time\nfor _ in range(25): print('.', end='', flush=True); time.sleep(0.1)"
    shortened = type(Command("tool").timeout)(2)
    assert python(busy, timeout=shortened).call("") == ("." * 25, [])
    with pytest.raises(ProviderTimeoutError, match="after 0.5 seconds,"):
        python(busy, timeout=0.5).call("")
    with pytest.raises(ProviderTimeoutError, match="of silence"):
        python("import time; time.sleep(600)", timeout=type(shortened)(0.1)).call("")


@posix
async def test_cancellation_reaps_the_program(tmp_path):
    task = asyncio.create_task(python(HANG, workdir=tmp_path).acall(""))
    while not (tmp_path / "pid").exists() and not task.done():
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_subclass_builds_arguments_and_reads_output():
    class Tool(Command):
        def arguments(self, sandbox):
            return [self.model, sandbox or "default"]

        def read(self, result):
            return replace(result, text=result.stdout.strip(), usage=Usage(2, 1))

    provider = python("import sys; print(*sys.argv[1:])", Tool, model="m")
    with track_usage() as meter:
        assert provider.call("") == ("m default", [])
        assert provider.execute("", sandbox="open").text == "m open"
    assert (meter.calls, meter.usage) == (2, Usage(4, 2))
