"""`quoth chat` and `quoth optimize` as users run them, on real models."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from quoth import Profile

ROOT = Path(__file__).parents[2]


@pytest.fixture
def quoth(tmp_path):
    """Runs the command in a new process and an empty folder, with no key and no setting."""
    env = {k: v for k, v in os.environ.items() if not re.search("^QUOTH_|_API_KEY$", k)}

    def run(*arguments, stdin=""):
        command = [sys.executable, "-m", "quoth", *map(str, arguments)]
        done = subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", cwd=tmp_path, env=env
        )
        print(stdin, done.stderr, done.stdout, sep="\n")
        assert done.returncode == 0
        return done

    return run


@pytest.fixture
def served(ollama):
    return ["--provider", "ollama", "--model", ollama.model, "--api-base", ollama.url]


def test_with_no_key_and_no_server_it_remembers_after_a_restart(quoth, local_model):
    pytest.importorskip("mistralrs")  # Without it, the choice would fall on a server.
    first = quoth("chat", "--model", local_model, stdin="Remember the code is PURPLE-42.")
    assert "Using local" in first.stderr and "sorry" not in first.stdout.lower()
    second = quoth("chat", "--model", local_model, stdin="What is the code?")
    assert "PURPLE-42" in second.stdout.upper()


def test_the_sample_script_runs(quoth, served):
    script = ROOT / "tests/fixtures/sample_conversation.txt"
    done = quoth("chat", *served, "--script", script, "--embedder", "none")
    assert done.stdout.strip() and "History: 10 messages sent" in done.stderr


def test_optimize_scores_the_sample_dataset(quoth, served, tmp_path):
    lines = (ROOT / "examples/cases.jsonl").read_text("utf-8").splitlines()
    (tmp_path / "few.jsonl").write_text("\n".join(s for s in lines if '"mandatory"' not in s))
    options = ["--dataset", "few.jsonl", "--task", "converse", "--out", "p.json", "--rounds", 1]
    before = re.search(r"held out +5 +([\d.]+)", quoth("optimize", *served, *options).stdout)
    assert float(before[1]) > 0 and Profile.load(tmp_path / "p.json").converse.demos
