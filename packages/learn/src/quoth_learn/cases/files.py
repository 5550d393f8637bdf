"""Reads cases from a list, a JSONL file or a CSV file, each with the place that it came from."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from quoth_core import ArgumentError, InputError
from quoth_core._records import RecordFile

Cases: TypeAlias = Iterable[Mapping[str, Any]] | str | os.PathLike[str]
"""Mappings of a function's arguments plus `expected`, or the path of a file of them."""

MAX_BYTES = 200_000_000


class Record(NamedTuple):
    """A case as it was given, not yet checked against a function."""

    place: str
    """Where it stands, such as `cases.csv, line 4`."""
    values: dict[str, Any]
    folder: Path = Path()
    """What the path of an attachment is relative to."""


def read_records(cases: Cases, *, needs_expected: bool = True) -> list[Record]:
    """Read all cases, or raise an error that names the first faulty one."""
    if isinstance(cases, str | os.PathLike):
        records = _read_file(Path(cases).expanduser(), needs_expected)
    elif isinstance(cases, Mapping) or not isinstance(cases, Iterable):
        raise ArgumentError(f"Cases are a list or a file, not one {type(cases).__name__}.")
    else:
        records = (_record(f"Case {number}", case) for number, case in enumerate(cases, 1))
    return list(records)


def _record(place: str, case: Any, folder: Path = Path()) -> Record:
    if not isinstance(case, Mapping) or not all(isinstance(name, str) for name in case):
        raise InputError(
            f"{place}: a case is an object with the function's arguments and 'expected', "
            f"not {case!r:.60}."
        )
    values: dict[str, Any] = {}
    fields: dict[str, Any] = {}
    for given, value in case.items():
        name, dot, field = given.strip().partition(".")
        if name.casefold() != "expected":
            holder, name = values, given.strip()
        else:
            holder, name = (fields, field) if dot else (values, "expected")
        if name in holder or (fields and "expected" in values):
            raise InputError(f"{place}: {given!r} is given twice.")
        holder[name] = value
    if fields and values.setdefault("expected", fields) is not fields:
        raise InputError(f"{place}: 'expected' is given twice, whole and by field.")
    return Record(place, values, folder)


def _read_file(path: Path, needs_expected: bool) -> Iterator[Record]:
    is_table = path.suffix.lower() in (".csv", ".tsv")
    if not (is_table or path.suffix.lower() in (".jsonl", ".ndjson")):
        raise InputError(f"Cases are read from .jsonl, .csv or .tsv files, and {path} is none.")
    if not path.is_file():
        raise InputError(f"There is no file of cases at {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES:,} bytes. Split it, or use a sample of it.")
    file = RecordFile(path, MAX_BYTES)
    cases = _read_csv(file, needs_expected) if is_table else file.read_jsonl()
    for number, case in cases:
        yield _record(f"{path}, line {number}", case, path.parent)


def _read_csv(file: RecordFile, needs_expected: bool) -> Iterator[tuple[int, Any]]:
    for number, cells in file.read_csv(_checked_header if needs_expected else list):
        yield number, {name: cell.strip() for name, cell in cells.items()}


def _checked_header(names: list[str]) -> list[str]:
    if not any(name.partition(".")[0].strip().casefold() == "expected" for name in names):
        raise InputError(
            "the first row must name the arguments and 'expected', or fields such as "
            "'expected.total'. Remove what stands above the header, or rename a column."
        )
    return names
