"""Matches the names of arguments to the names of columns, as people write those."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from quoth_core import InputError
from quoth_core._records import bare_name, shortened

from .sources import DOCUMENT


def as_identifier(column: str) -> str:
    """Return the name by which code refers to a column: `unit_price` for `Unit price ($)`."""
    name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", column).lower()).strip("_")
    return f"_{name}" if name[:1].isdigit() else name


def match_columns(names: Iterable[str], columns: Collection[str]) -> dict[str, str]:
    """Return the column of each name that has one, whatever its case, spaces and punctuation."""
    by_spelling: dict[str, list[str]] = {}
    for column in columns:
        by_spelling.setdefault(bare_name(column), []).append(column)
    matched = {}
    for name in names:
        found = [name] if name in columns else by_spelling.get(bare_name(name), [])
        if len(found) > 1:
            raise InputError(
                f"{name!r} could be the column {found[0]!r:.60} or {found[1]!r:.60}. Rename one."
            )
        if found:
            matched[name] = found[0]
    return matched


def match_document(matched: dict[str, str], candidates: Iterable[str]) -> dict[str, str]:
    """Give a folder's document to the one candidate that has no column, whatever it is called."""
    unmatched = [name for name in candidates if name not in matched]
    if len(unmatched) == 1 and DOCUMENT not in matched.values():
        return {**matched, unmatched[0]: DOCUMENT}
    return matched


def missing_column(problem: str, columns: Iterable[str]) -> InputError:
    """Build the error for a missing column, which lists those that are there."""
    listed = shortened(", ".join(map(repr, columns)), 300) or "none"
    return InputError(
        f"{problem}. The columns are {listed}. Rename one, or remove what stands above the header."
    )
