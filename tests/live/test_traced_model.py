"""A real model's call, as the command reports it."""

import json
import os
import re
import subprocess
import sys


def test_the_command_traces_the_tokens_that_it_reports(ollama):
    env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    options = ["--usage", "--provider", "ollama", "--model", ollama.model, "--api-base", ollama.url]
    done = subprocess.run(
        [sys.executable, "-m", "quoth", "call", "Capital of Norway? One word.", *options],
        env=env | {"OTEL_TRACES_EXPORTER": "console"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    chat, prompt = map(json.loads, re.findall(r"(?ms)^\{$.*?^\}$", done.stderr))
    assert (chat["name"], chat["parent_id"]) == (
        f"chat {ollama.model}",
        prompt["context"]["span_id"],
    )
    assert chat["attributes"]["gen_ai.provider.name"] == "ollama"
    sent, received = (chat["attributes"][f"gen_ai.usage.{s}_tokens"] for s in ("input", "output"))
    assert f"{sent} tokens in, {received} out." in done.stderr
    assert "Norway" not in done.stderr
