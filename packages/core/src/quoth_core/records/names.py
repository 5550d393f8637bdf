"""Compares the names of arguments and fields with those of columns, as people write those."""

import unicodedata
from collections.abc import Collection
from functools import lru_cache


@lru_cache(maxsize=4096)  # Each row of a table asks again.
def bare_name(name: str) -> str:
    """Return a name without its differences of letter case, spaces and punctuation."""
    # Marks are kept, since they are the vowels of scripts such as Devanagari and Thai.
    letters = unicodedata.normalize("NFKC", name).lower()
    return "".join(letter for letter in letters if unicodedata.category(letter)[0] in "LMN")


def name_for(column: str, names: Collection[str]) -> str:
    """Return the one name that a column stands for. If there is no such name, return the column."""
    if column in names:
        return column
    alike = [name for name in names if bare_name(name) == bare_name(column)]
    return alike[0] if len(alike) == 1 else column
