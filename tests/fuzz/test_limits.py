"""What is past a stated limit is refused before it has cost much memory or time."""

import re
import sys

import pytest

from quoth_store.testing import PRELOADED, spawn
from tests.fuzz.limits import REFUSALS

__all__ = ["spawn"]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are those of Linux")
PRELOADED.append("tests.fuzz.limits")

# Both caps are on top of what the imports have taken. At the second, the kernel ends the process.
CAPPED = """
import math, os, re, resource, sys, time
from pathlib import Path
from quoth import QuothError
from tests.fuzz.limits import REFUSALS

held = int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
for kind, cap in [
    (resource.RLIMIT_DATA, held + 400_000_000),
    (resource.RLIMIT_CPU, math.ceil(time.process_time()) + 5),
]:
    resource.setrlimit(kind, (cap, cap))
os.chdir(sys.argv[1])
"""
REFUSE = """
    try:
        print(REFUSALS[sys.argv[2]][0]())
    except QuothError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", REFUSALS)
def test_it_is_refused_within_the_caps(spawn, tmp_path, name):
    child = spawn(REFUSE, tmp_path, name, prelude=CAPPED)
    refusal = child.stdout.read()
    assert child.wait() == 0
    assert re.search(REFUSALS[name][1], refusal) and len(refusal) < 1000, refusal[:1000]


def test_the_cap_on_memory_holds(spawn, tmp_path):
    script = "try:\n    bytearray(500_000_000)\nexcept MemoryError:\n    print('capped')"
    assert spawn(script, tmp_path, prelude=CAPPED).stdout.read() == "capped\n"
