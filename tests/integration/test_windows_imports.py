"""Every module imports without what only POSIX has. Nothing here runs on Windows itself."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

SOURCES = sorted(Path(__file__).parents[2].glob("packages/*/src/*"))
MODULES = {"fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "termios", "tty"}

# Dependencies choose for themselves by platform, so they load first and stay. Ours load again.
PROGRAM = """
import importlib, os, pkgutil, select, signal, socket, sys

def load():
    for name in sys.argv[1:]:
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)

load()
for name in [name for name in sys.modules if name.partition(".")[0] in sys.argv[1:]]:
    del sys.modules[name]
for module, names in {
    os: "O_CLOEXEC O_NONBLOCK fork geteuid getpgid getuid killpg mkfifo register_at_fork setsid",
    select: "poll",
    signal: "SIGALRM SIGCHLD SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGWINCH",
    socket: "AF_UNIX",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
load()
"""


def test_no_posix_module_is_imported_unconditionally():
    imported = {
        name.partition(".")[0]
        for source in SOURCES
        for path in source.rglob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in (
            [node.module or ""] if hasattr(node, "module") else [a.name for a in node.names]
        )
    }
    assert "asyncio" in imported
    assert not imported & MODULES


@pytest.mark.slow
def test_no_posix_name_is_used_on_import():
    subprocess.run([sys.executable, "-c", PROGRAM, *(path.name for path in SOURCES)], check=True)
