"""`quoth doctor`: what is here. It imports no SDK, runs no program and opens no connection."""

import os
import shutil
from importlib.metadata import entry_points
from importlib.util import find_spec

import typer

from quoth_core import QuothError
from quoth_core._internal import choose_provider

from .terminal import say, say_table

app = typer.Typer(add_completion=False)

# The modules by which each extra is recognised.
EXTRAS = {
    "openai": ["openai"],
    "anthropic": ["anthropic"],
    "litellm": ["litellm"],
    "ollama": ["httpx"],
    "local": ["mistralrs"],
    "mcp": ["mcp"],
    "inbox": ["quoth_inbox"],
    "workflow": ["quoth_workflow"],
    "memory": ["quoth_memory", "onnxruntime"],
}
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OPENROUTER_API_KEY")
_PROGRAMS = ("codex", "claude", "opencode")


@app.command()
def doctor() -> None:
    """Show which extras, keys and coding CLIs are present, and which model would be chosen."""
    rows = []
    for extra, modules in EXTRAS.items():
        present = all(find_spec(module) for module in modules)
        rows.append(("extra", extra, "installed" if present else f"missing: quoth[{extra}]"))
    rows += [("key", key, "set" if os.environ.get(key) else "not set") for key in _KEYS]
    rows += [("cli", name, shutil.which(name) or "not on PATH") for name in _PROGRAMS]
    say_table(("Kind", "Name", "State"), rows)
    say(f"\nProviders: {', '.join(sorted(entry_points(group='quoth.providers').names))}")
    choice = choose_provider()
    try:
        model = choice.load().model or "its default model"
    except QuothError as error:
        say(f"Default: {choice.provider} ({choice.reason}), which cannot be used. {error}")
        raise typer.Exit(1) from error
    say(f"Default: {choice.provider}, {model} ({choice.reason}).")
