"""What the commands that open a database have in common."""

import re
from datetime import datetime
from typing import Annotated

import typer

from quoth_core._internal import InputError

Db = Annotated[
    str, typer.Option("--db", envvar="QUOTH_DB", help="A SQLite file or a postgresql:// URL.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def seconds(age: str) -> float:
    """An age such as `30d`. The unit is required, since a wrong guess would delete too much."""
    if not (found := re.fullmatch(r"\s*(\d+(?:\.\d+)?) ?([smhdw])\s*", age)):
        raise InputError(f"{age!r} is not an age. Write a number and s, m, h, d or w, as in 30d.")
    return float(found[1]) * _UNITS[found[2]]


def local_time(moment: datetime) -> str:
    """A moment in the user's time zone."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"
