"""What changed between two snapshots of a workspace."""

from collections.abc import Iterator, Mapping
from difflib import unified_diff
from io import StringIO


def diff(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """A unified diff, to be read by a person."""
    changed = (name for name in sorted({*before, *after}) if before.get(name) != after.get(name))
    return "\n".join(
        line for name in changed for line in _lines(name, before.get(name), after.get(name))
    )


def _lines(name: str, old: str | None, new: str | None) -> Iterator[str]:
    yield "--- /dev/null" if old is None else f"--- a/{name}"
    yield "+++ /dev/null" if new is None else f"+++ b/{name}"
    # The headers are written above, since difflib has none for an empty file that came or went.
    for line in list(unified_diff(list(StringIO(old)), list(StringIO(new))))[2:]:
        yield line.rstrip("\r\n")
