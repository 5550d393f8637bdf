import json
import sys
from pathlib import Path

import pytest

from quoth_providers_cli import ClaudeCLI, CodexCLI, OpenCodeCLI

FIXTURES = Path(__file__).parent / "fixtures"
PROVIDERS = {"codex": CodexCLI, "claude": ClaudeCLI, "opencode": OpenCodeCLI}

# Notes how it was called, then prints what a real CLI once printed.
PLAYER = """
import json, sys, time
recording, seen, *args = sys.argv[1:]
call = {"args": args, "stdin": sys.stdin.buffer.read().decode()}
if "--output-schema" in args:
    call["schema"] = json.load(open(args[args.index("--output-schema") + 1]))
if "--json-schema" in args:
    call["schema"] = json.loads(args[args.index("--json-schema") + 1])
with open(seen, "w") as file:
    json.dump(call, file)
printed = json.load(open(recording))
for pipe in ("stdout", "stderr"):
    getattr(sys, pipe).buffer.write("\\n".join(printed[pipe]).encode())
    getattr(sys, pipe).flush()
time.sleep(printed.get("sleep", 0))
sys.exit(printed["returncode"])
"""


@pytest.fixture(autouse=True)
def _no_real_cli(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))


@pytest.fixture
def replay(tmp_path):
    """Makes a provider whose program plays a fixture, after `edit` has changed it."""

    def make(case, edit=lambda printed: {}, **options):
        printed = json.loads((FIXTURES / f"{case}.json").read_text())
        (tmp_path / "recording").write_text(json.dumps(printed | edit(printed)))
        command = [sys.executable, "-S", "-c", PLAYER, tmp_path / "recording", tmp_path / "seen"]
        return PROVIDERS[case.partition("-")[0]](command=command, **options)

    return make


@pytest.fixture
def seen(tmp_path):
    """Gives the `args`, `stdin` and `schema` of the last replayed call."""
    return lambda: json.loads((tmp_path / "seen").read_text())
