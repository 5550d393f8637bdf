"""Finds the tools that the options name."""

import asyncio
import os
import re
import sys
from collections.abc import Collection, Iterable
from contextlib import ExitStack, redirect_stdout
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from quoth_core import InputError
from quoth_tools import MCPTools, Tool, builtin_tools, prepare_tools, tool
from quoth_tools._internal import Toolbox


def open_tools(
    resources: ExitStack, names: Iterable[str], servers: Iterable[str], confirm: Iterable[str]
) -> dict[str, Tool]:
    """Load the tools by name. `resources` keeps their servers and their event loop open."""
    sources = [*map(_load_tool_source, _split_names(names)), *map(_mcp_server, servers)]
    runner = resources.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop))
    tools: dict[str, Tool] = {}
    for source in sources:
        found = resources.enter_context(source) if isinstance(source, MCPTools) else source
        for name, each in Toolbox(prepare_tools(found)).as_sync(runner.run).items():
            if name in tools:
                raise InputError(
                    f"Two tools are called {name!r}. Name a server, as in --mcp wiki=SERVER, or "
                    "rename a tool with tool(function, name=...). --confirm takes the new names."
                )
            tools[name] = each
    asked = select_tools(tools, confirm, "--confirm")
    return tools | {name: tool(tools[name], needs_approval=True) for name in asked}


def select_tools(tools: Collection[str], options: Iterable[str], flag: str) -> set[str]:
    """Return the tools that an option names. A typo is refused, as it could skip an approval."""
    names = _split_names(options)
    if unknown := [name for name in names if name != "all" and name not in tools]:
        known = ", ".join(tools) or "none"
        raise InputError(f"{flag} names {unknown[0]!r}, which is not among the tools: {known}.")
    return set(tools if "all" in names else names)


def _split_names(options: Iterable[str]) -> list[str]:
    names = (name.strip() for option in options for name in option.split(","))
    return list(dict.fromkeys(filter(None, names)))


def _mcp_server(option: str) -> MCPTools:
    """Read `--mcp`. In `NAME=SERVER`, the name goes before those of the server's tools."""
    if named := re.fullmatch(r"([A-Za-z][A-Za-z0-9_-]*)=(.+)", option, re.DOTALL):
        return MCPTools(named[2], prefix=f"{named[1]}_")
    return MCPTools(option)


def _load_tool_source(name: str) -> Any:
    where, _, attribute = name.rpartition(":")
    if not where or not attribute.replace(".", "").isidentifier():
        if name.lower() not in (known := builtin_tools()):
            raise InputError(
                f"There is no tool {name!r}. Use {', '.join(known)}, or name your own as "
                "MODULE:NAME or FILE.py:NAME."
            )
        return [known[name.lower()]]
    module = _import_module(where)
    try:
        found = attrgetter(attribute)(module)
    except AttributeError:
        raise InputError(f"{where} has nothing called {attribute!r}.") from None
    if callable(found):
        return [found]
    if isinstance(found, str) or not isinstance(found, Iterable | MCPTools):
        raise InputError(f"{name} is not a function, a tool, a list of them or an MCPTools.")
    return found


def _import_module(where: str) -> ModuleType:
    file = Path(where).expanduser().absolute() if where.endswith(".py") else None
    name, folder = (file.stem, str(file.parent)) if file else (where, os.getcwd())
    missing = InputError(f"There is no module {where!r}. Run this in its folder, or give its path.")
    if not (file.is_file() if file else all(map(str.isidentifier, name.split(".")))):
        raise missing
    # Last, so that a stray file there cannot stand in for a library that is imported later.
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        with redirect_stdout(sys.stderr):
            module = import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise missing from None
        raise
    if file and not file.samefile(getattr(module, "__file__", None) or folder):
        raise InputError(f"Another module is already called {name!r}. Rename {where}.")
    return module
