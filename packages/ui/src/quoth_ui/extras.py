"""Finds out which of the optional packages that the page can show are installed."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any

from quoth_core import MissingExtraError

# A package of ours is not enough, because the wheel that is built from the checkout holds them all.
MODULES_OF_EXTRA = {
    "workflow": ["quoth_workflow"],
    "memory": ["quoth_memory", "lancedb"],
    "learn": ["quoth_learn", "sklearn"],
}


def installed(extra: str) -> bool:
    """Return whether an extra is installed, without importing it."""
    return all(map(find_spec, MODULES_OF_EXTRA[extra]))


def need(extra: str, what: str) -> None:
    """Raise an ImportError that names the extra, unless it is installed."""
    if not installed(extra):
        raise MissingExtraError(
            f"{what} is not installed. "
            f"Install Quoth with the {extra!r} extra: /path/to/quoth[{extra}]."
        )


@cache
def tool_call_readers() -> list[Callable[..., dict[int, list[Any]]]]:
    """Load the functions that packages which store tool calls register under `quoth.tool_calls`.

    Each takes a database's location, a scope and ids of questions, and returns their calls by id.
    """
    readers = []
    for point in entry_points(group="quoth.tool_calls"):
        with suppress(ModuleNotFoundError):  # The checkout's wheel has it without what it needs.
            readers.append(point.load())
    return readers
