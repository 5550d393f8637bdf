"""`python -m examples.coding_harness`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from examples.coding_harness.__main__ import main


def test_the_dry_run_repairs_the_sample():
    flags = ["--dry-run", "--headless", "--task", "Fix total"]
    done = subprocess.run(
        [sys.executable, "-m", "examples.coding_harness", *flags],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    in_order = [
        "scripted replies",
        "assert 14 == 22",
        "1 failed",
        "1 passed",
        "-    return sum(price + quantity",
        "+    return sum(price * quantity",
    ]
    assert re.search(".*".join(map(re.escape, in_order)), done.stdout, re.DOTALL)
    assert not Path(re.search("Workspace: (.+)", done.stdout)[1]).exists()


@pytest.fixture
def run(monkeypatch, tmp_path):
    def run(*flags):
        monkeypatch.setattr(sys, "argv", ["harness", "--headless", *flags])
        return main()

    monkeypatch.chdir(tmp_path)
    return run


def test_failing_tests_are_a_failing_status(run):
    assert run("--test", f'"{sys.executable}" -S -c 1/0', "--attempts", "1") == 3
    assert run("--test", "./absent") == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--dry-run --provider ollama", "drop --provider"),
        ("--dry-run --workspace .", "drop --provider and --workspace"),
        ("--workspace . --task x", "fit only the sample"),
        ("--workspace .", "pass --task"),
        ("--provider ollama --model m --workspace absent --task x", "not a folder"),
        ("--max-turns 0", "--max-turns: invalid"),
    ],
)
def test_bad_flags_are_named(run, flags, cause, capsys):
    with pytest.raises(SystemExit) as stop:
        run(*flags.split())
    assert cause in f"{stop.value} {capsys.readouterr().err}"


@pytest.mark.parametrize("content", [b"notes", b"{}", b'{"version": 1, "entries": [1]}', b"\xff"])
def test_a_file_that_is_no_conversation_is_left_alone(run, content):
    Path("chat.json").write_bytes(content)
    with pytest.raises(SystemExit, match="chat.json is not a saved conversation"):
        run("--session", "chat.json")
    assert Path("chat.json").read_bytes() == content
