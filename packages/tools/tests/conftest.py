import time
from pathlib import Path

import pytest


@pytest.fixture
def eventually():
    """Waits for something that another process does."""

    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)

    return wait


@pytest.fixture
def is_gone():
    if not Path("/proc/self").exists():
        pytest.skip("needs /proc")

    def check(pid):
        try:
            return ") Z " in Path(f"/proc/{int(pid)}/stat").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return True

    return check
