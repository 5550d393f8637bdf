import io
import sys
from types import SimpleNamespace

import pytest

from quoth.cli.main import main


@pytest.fixture
def quoth(capsys, monkeypatch):
    """Runs the command in this process. Gives its `status`, `out` and `err`."""
    for name in ("PROVIDER", "MODEL", "API_BASE", "DEBUG"):
        monkeypatch.delenv(f"QUOTH_{name}", raising=False)

    def run(*arguments, stdin=b""):
        piped = stdin.encode() if isinstance(stdin, str) else stdin
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
