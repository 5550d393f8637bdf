import asyncio
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from quoth_core._internal import ASYNC, SYNC, run_process, run_sync

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")

# Starts a child that shares its pipes, writes both ids to argv[1], then runs argv[2].
FAMILY = """
import os, signal, subprocess, sys, time
child = subprocess.Popen(["sleep", "600"], start_new_session="escape" in sys.argv)
def announce():
    with open(sys.argv[1] + ".new", "w") as file:
        file.write(f"{os.getpid()} {child.pid}")
    os.rename(sys.argv[1] + ".new", sys.argv[1])
exec(sys.argv[2])
"""
HANG = "announce(); time.sleep(600)"
DEAF = f"signal.signal(signal.SIGTERM, signal.SIG_IGN); {HANG}"


def python(code, *args):
    return [sys.executable, "-S", "-c", code, *map(str, args)]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def assert_all_end(ids):
    pids = ids.read_text().split()
    until(lambda: not any(map(running, pids)))


@pytest.fixture
def ids(tmp_path):
    return tmp_path / "ids"


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        return lambda *args, **options: run_sync(run_process(SYNC, *args, **options))
    return lambda *args, **options: asyncio.run(run_process(ASYNC, *args, **options))


def test_reports_both_outputs_and_the_status(run, tmp_path):
    code = "import os, sys; print(sys.argv[1], os.environ['WORD'], *os.listdir()); sys.exit('no')"
    (tmp_path / "here").touch()
    done = run(python(code, "$HOME; *"), cwd=tmp_path, env={**os.environ, "WORD": "word"})
    assert done.stdout.text.strip() == "$HOME; * word here"
    assert (done.returncode, done.stderr.text.strip(), done.timed_out) == (1, "no", False)


def test_large_input_and_outputs_do_not_deadlock(run):
    code = (
        "import sys\nwhile chunk := sys.stdin.buffer.read(4096):\n"
        "    sys.stdout.buffer.write(chunk); sys.stderr.buffer.write(chunk)"
    )
    text = "é0123456789" * 900_000
    done = run(python(code), stdin=text.encode())
    assert (done.stdout.text == text, done.stderr.text == text) == (True, True)


def test_input_need_not_be_read(run):
    assert run(python("pass"), stdin=b"x" * 5_000_000).returncode == 0


@pytest.mark.parametrize(
    ("max_bytes", "kept"),
    [(0, (b"", b"", 10)), (1, (b"0", b"", 9)), (5, (b"012", b"89", 5))],
)
def test_bounded_capture_keeps_both_ends(run, max_bytes, kept):
    done = run(python("print(end='0123456789')"), max_bytes=max_bytes)
    assert done.stdout == kept
    assert f"{kept[2]} bytes left out" in done.stdout.text


def test_output_at_the_bound_is_whole(run):
    done = run(python("import os; os.write(1, 'aéb'.encode())"), max_bytes=4)
    assert done.stdout.text == "aéb"


def test_a_missing_program_raises(run, tmp_path):
    with pytest.raises(FileNotFoundError):
        run([str(tmp_path / "absent")])


@pytest.mark.slow
@posix
def test_timeout_ends_the_group_and_keeps_the_output(run, ids):
    done = run(["sh", "-c", f"echo begun; sleep 600 & echo $$ $! > '{ids}'; wait"], timeout=1)
    assert (done.timed_out, done.stdout.text) == (True, "begun\n")
    assert_all_end(ids)


@posix
def test_a_child_left_holding_the_pipes_is_killed(run, ids):
    done = run(python(FAMILY, ids, "announce(); print('done')"))
    assert (done.returncode, done.stdout.text, done.timed_out) == (0, "done\n", False)
    assert_all_end(ids)


@posix
def test_a_child_outside_the_group_does_not_hold_up_the_call(run, ids, monkeypatch):
    monkeypatch.setattr("quoth_core.runtime.processes._GRACE", 0.5)
    done = run(python(FAMILY, ids, "announce(); print('done')", "escape"))
    os.kill(int(ids.read_text().split()[1]), signal.SIGKILL)
    assert done.stdout.text == "done\n"


@posix
@pytest.mark.parametrize(("code", "cancels"), [(HANG, 1), (DEAF, 1), (DEAF, 2)])
async def test_cancellation_ends_the_group(ids, code, cancels):
    task = asyncio.create_task(run_process(ASYNC, python(FAMILY, ids, code)))
    await asyncio.to_thread(until, ids.exists)
    for _ in range(cancels):
        task.cancel()
        await asyncio.sleep(0)
    with pytest.raises(asyncio.CancelledError):
        await task
    if cancels == 1:
        with pytest.raises(ProcessLookupError):  # Reaped, and not only dead.
            os.kill(int(ids.read_text().split()[0]), 0)
    assert_all_end(ids)


@posix
@pytest.mark.parametrize("platform", [sys.platform, "darwin"])
async def test_cancellation_ends_children_in_other_groups(ids, monkeypatch, platform):
    monkeypatch.setattr("quoth_core.runtime.descendants.sys", SimpleNamespace(platform=platform))
    task = asyncio.create_task(run_process(ASYNC, python(FAMILY, ids, HANG, "escape")))
    await asyncio.to_thread(until, ids.exists)
    task.cancel()
    await asyncio.wait([task])
    assert_all_end(ids)


@pytest.mark.slow
@posix
def test_timeout_ends_children_in_other_groups(run, ids):
    assert run(python(FAMILY, ids, HANG, "escape"), timeout=1.5).timed_out
    assert_all_end(ids)


@posix
async def test_a_program_may_clean_up_first(ids):
    code = f"signal.signal(signal.SIGTERM, lambda *_: sys.exit(os.remove(sys.argv[1]))); {HANG}"
    task = asyncio.create_task(run_process(ASYNC, python(FAMILY, ids, code)))
    await asyncio.to_thread(until, ids.exists)
    task.cancel()
    await asyncio.wait([task])
    assert not ids.exists()


@posix
@pytest.mark.parametrize(
    "call",
    [
        "run_sync(run_process(SYNC, argv))",
        "asyncio.run(run_process(ASYNC, argv))",
        "Thread(target=run_sync, args=[run_process(SYNC, argv)], daemon=True).start(); input()",
    ],
)
def test_ctrl_c_ends_the_group(ids, call):
    code = (
        "import asyncio, signal, sys; from threading import Thread\n"
        "from quoth_core._internal import *\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"argv = sys.argv[1:]; {call}"
    )
    argv = [sys.executable, "-c", code, *python(FAMILY, ids, HANG)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as caller:
        until(ids.exists)
        caller.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in caller.stderr.read()
    assert_all_end(ids)
