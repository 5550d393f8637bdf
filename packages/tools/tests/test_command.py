import asyncio
import json
import shlex
import sys
from pathlib import Path

import pytest

from quoth_tools import ToolError, command_tool
from quoth_tools._internal import RunBlocks

ARGV = "import json; print(json.dumps(sys.argv[1:]))"
FAMILY = ["sh", "-c", "sleep 600 & echo $$ $! | tee new; mv new pids; wait"]


def program(code, **options):
    command = [sys.executable, "-S", "-c", f"import os, sys\n{code}"]
    return command_tool(command, **{"name": "it", "description": "", **options})


def test_name_and_description_come_from_the_program():
    code = "import sys; print('Usage:', sys.argv[1:])"
    made = command_tool(shlex.join([sys.executable, "-c", code]))
    assert (made.name, made.description) == (Path(sys.executable).stem, "Usage: ['--help']")


async def test_flags_reach_the_program_natively_and_from_a_block_with_no_shell():
    made = program(ARGV)
    flags = """--text "a; rm x" --home $HOME --all '*'"""
    [call] = RunBlocks({"it": made}).find_calls(f"```run\nit {flags}\n```")
    printed = [made.invoke({"flags": flags}), await made.ainvoke(call["arguments"]), made(flags)]
    for text in printed:
        assert json.loads(text) == ["--text", "a; rm x", "--home", "$HOME", "--all", "*"]
    assert json.loads(made.invoke()) == []


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"flags": "file.txt"}, "only flags"),
        ({"flags": "--a 'b"}, "never closed"),
        ({"flags": "--a \0"}, "null"),
        ({"text": "a"}, "text: Unexpected"),
    ],
)
def test_bad_flags_are_explained(arguments, problem):
    with pytest.raises(ToolError, match=problem):
        program(ARGV).invoke(arguments)


def test_workdir_and_environment_are_set_and_stdin_is_empty(tmp_path):
    code = "print(os.getcwd(), os.environ['TEAM'], 'PATH' in os.environ, repr(sys.stdin.read()))"
    text = program(code, workdir=tmp_path, env={"TEAM": "blue"}).invoke()
    assert text.strip() == f"{tmp_path} blue True ''"


def test_a_failure_shows_the_status_and_both_outputs():
    with pytest.raises(ToolError, match=r"exit status 1\.\nso far\s+out of paper"):
        program("print('so far', end=''); sys.exit('out of paper')").invoke()


def test_a_program_that_cannot_start_or_has_no_help_is_named():
    with pytest.raises(ToolError, match="no-such-program cannot start") as caught:
        command_tool("no-such-program --fast")
    assert caught.value.phase == "definition"
    with pytest.raises(ToolError, match="pass description="):
        program("sys.exit(2)", description=None)
    with pytest.raises(ValueError, match="empty"):
        command_tool(" ")


def test_any_bytes_are_decoded():
    assert program(r"sys.stdout.buffer.write(b'caf\xe9')").invoke() == "caf\ufffd"


def test_huge_output_keeps_its_head_and_tail():
    text = program("print('head' + 'x' * 20_000_000 + 'tail', end='')", max_output=10).invoke()
    assert text == "headx\n[... about 19,999,998 characters cut ...]\nxtail"


@pytest.mark.slow
def test_a_timeout_kills_the_process_group(tmp_path, is_gone, eventually):
    with pytest.raises(ToolError, match="timed out after 2 s.*possibly done") as caught:
        command_tool(FAMILY, description="", workdir=tmp_path, timeout=2).invoke()
    pids = (tmp_path / "pids").read_text()
    assert pids.strip() in str(caught.value)
    eventually(lambda: all(map(is_gone, pids.split())))


async def test_cancellation_kills_the_process_group(tmp_path, is_gone, eventually):
    task = asyncio.create_task(command_tool(FAMILY, description="", workdir=tmp_path).ainvoke())
    await asyncio.to_thread(eventually, (tmp_path / "pids").exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    eventually(lambda: all(map(is_gone, (tmp_path / "pids").read_text().split())))


def test_a_path_is_one_word(tmp_path):
    program = tmp_path / "my python"
    program.symlink_to(sys.executable)
    assert command_tool(program, description="").invoke({"flags": "-V"}).startswith("Python 3")
