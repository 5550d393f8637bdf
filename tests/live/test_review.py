"""A script drafts with a real model, is killed while it waits, and finishes after a reply."""

import json
import subprocess
import sys
import time
from pathlib import Path

from quoth import Inbox
from quoth_store.testing import location, postgres_location  # noqa: F401


def test_a_killed_script_finishes_without_asking_the_model_again(ollama, location):  # noqa: F811
    def quoth(*arguments):
        command = [sys.executable, "-m", "quoth", *arguments, "--db", location, "--json"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    program = Path(__file__).with_name("review_program.py")
    script = [sys.executable, program, location, ollama.url, ollama.model]
    with Inbox(location) as inbox, subprocess.Popen(script) as first:
        deadline = time.monotonic() + 300
        while not inbox.pending() and first.poll() is None and time.monotonic() < deadline:
            time.sleep(0.1)
        first.kill()

    [request] = json.loads(quoth("inbox", "list").stdout)
    assert request["message"].strip()
    assert "ok" in quoth("inbox", "reply", request["channel"], '{"okay": true}').stderr
    assert quoth("inbox", "reply", request["channel"], '{"ok": true}').returncode == 0

    output = subprocess.check_output(script, text=True, timeout=60)
    assert output == f"Approved: {request['message']}\nModel calls: 0\n"
    run = json.loads(quoth("runs", "show", "advert").stdout)
    [call] = [step for step in run["steps"] if step["kind"] == "model"]
    assert run["status"] == "done"
    assert run["output_tokens"] == call["output_tokens"] > 0
