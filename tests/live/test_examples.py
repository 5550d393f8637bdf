"""Each example once, on a real model. Add `-s` to read what they print.

A small model fails at some of the tasks. An example that says so is an expected failure, with its
reason; one that crashes, or that the server refuses, fails the test.
"""

import subprocess
import sys
from pathlib import Path

import pytest

# The most tokens of a reply, further arguments, and words that show that it came to its end.
EXAMPLES = {
    "core": (150, "", "Answer:"),
    "primitives": (150, "", "In one step: ["),
    "question_answerer": (150, "", "Messages in the history: 4"),
    "session": (100, "", "Restored, and the tool gave:"),
    "few_shot": (30, "", "Answer:"),
    "chaining": (150, "", "Subject:"),
    "self_consistency": (150, "--samples 3 --temperature 0.7", "Answer:"),
    "least_to_most": (120, "", "Answer:"),
    "rag": (120, "", "Source ("),
    "self_refine": (150, "--rounds 1", "Final:"),
    "reflexion": (100, "--trials 2", "Check: Passed."),
    "react": (120, "--steps 3", "Answer:"),
    "tree_of_thoughts": (150, "2 2 10", "= 24"),
    "paper_plan": (450, "", '"done_when"'),
    "batch_extract": (100, "--out {folder}/invoices.jsonl", "Wrote 4 of 4 invoices"),
    "support_desk": (100, "", "paid back 40 of 40 euros"),
    "coding_harness": (150, "--headless --max-turns 3 --attempts 1", "passed"),
}
MODEL_FAILED = 3


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, ollama, tmp_path):
    tokens, arguments, ending = EXAMPLES[name]
    command = [
        *(sys.executable, "-m", f"examples.{name}"),
        *("--provider", "ollama", "--model", ollama.model, "--api-base", ollama.url),
        *("--max-output-tokens", str(tokens), "--temperature", "0"),
        *(argument.format(folder=tmp_path) for argument in arguments.split()),
    ]
    run = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=300
    )
    print(run.stdout, run.stderr, sep="")
    assert "Traceback (most recent call last)" not in run.stderr
    # An enforced schema leaves few_shot no way to fail, so one example at least has to finish.
    if run.returncode == MODEL_FAILED and name != "few_shot":
        reason = run.stderr.partition("The model failed at the task: ")[2]
        pytest.xfail(reason.strip() or run.stdout.splitlines()[-1])
    assert run.returncode == 0
    assert ending in run.stdout
