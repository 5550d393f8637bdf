"""The examples' Jinja templates."""

from pathlib import Path

from quoth import Prompt


def template(name: str) -> Prompt:
    """A template of this folder, whatever the working directory and `TEMPLATE_ROOT` are."""
    return Prompt(name, root=Path(__file__).parent)
