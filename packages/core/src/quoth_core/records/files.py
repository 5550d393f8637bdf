"""Reads CSV and JSONL files one record at a time, each with the number of its first line."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from ..errors import InputError

CheckHeader: TypeAlias = Callable[[list[str]], list[str]]
"""Returns the names to use for a header's cells, or raises an `InputError`."""


class _Lines:
    """The lines of a UTF-8 file. A record that is too long is refused before it is read whole."""

    def __init__(self, path: Path, file: TextIO, max_length: int) -> None:
        self._path, self._file, self._max_length = path, file, max_length
        self._number = self._length = 0
        self.record_start = 1

    def end_record(self) -> None:
        self.record_start, self._length = self._number + 1, 0

    def __iter__(self) -> Iterator[str]:
        while line := self._file.readline(self._max_length + 2 - self._length):
            self._number += 1
            self._length += len(line)
            try:
                line.encode()
            except UnicodeEncodeError:
                raise InputError(
                    f"{self._path}, line {self._number}: it is not UTF-8 text. "
                    "Save the file with the UTF-8 encoding."
                ) from None
            if self._length - line.endswith("\n") > self._max_length:
                raise InputError(
                    f"{self._path}, line {self.record_start}: the row is over "
                    f"{self._max_length:,} characters. Shorten it, or close its open quote."
                )
            yield line


def _open(path: Path) -> TextIO:
    # Bad bytes are let through, so that `_Lines` can say on which line they stand.
    return path.open(encoding="utf-8-sig", errors="surrogateescape")


@dataclass(frozen=True)
class RecordFile:
    """A UTF-8 file of records, of which none may be over `max_length` characters."""

    path: Path
    max_length: int

    def read_jsonl(self) -> Iterator[tuple[int, Any]]:
        """Yield the value on each line that is not blank."""
        with _open(self.path) as file:
            lines = _Lines(self.path, file, self.max_length)
            for line in lines:
                if line.strip():
                    try:
                        yield lines.record_start, json.loads(line)
                    except (ValueError, RecursionError) as error:
                        raise InputError(
                            f"{self.path}, line {lines.record_start}: it is not JSON "
                            f"({getattr(error, 'msg', error)}). "
                            "Write one whole object on each line."
                        ) from None
                lines.end_record()

    def read_csv(self, check_header: CheckHeader) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row's cells by name. Commas, semicolons, tabs or bars may separate them."""
        rows = _csv_rows(self.path, self.max_length)
        return with_header(f"{self.path}, line", rows, check_header)


def _csv_rows(path: Path, max_length: int) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), max_length))
    with _open(path) as file:
        lines = _Lines(path, file, max_length)
        remaining = iter(lines)
        for first in remaining:
            if first.strip() and not re.fullmatch(r"sep=.\n", first):  # Excel's own first line.
                break
            lines.end_record()
        else:
            return
        # The header holds only names, so whichever of these it has most of separates them.
        delimiter = max(",;\t|", key=re.sub(r'"[^"]*"', "", first).count)
        if path.suffix.lower() == ".tsv" and ("\t" in first or delimiter not in first):
            delimiter = "\t"
        rows = csv.reader(
            chain([first], remaining), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            for row in rows:
                if delimiter == "\t" and _may_be_several_rows(row):
                    raise csv.Error("a quote joins lines that each look like a row")
                yield lines.record_start, row
                lines.end_record()
        except csv.Error as error:
            raise InputError(
                f"{path}, line {lines.record_start}: it is not CSV ({error}). "
                "Check its quotes, or use JSONL."
            ) from None


def _may_be_several_rows(cells: list[str]) -> bool:
    """Return whether each line of a row is a whole row, as in a TSV file that quotes nothing."""
    tabs = [line.count("\t") for line in "\t".join(cells).split("\n")]
    return len(tabs) > 1 and set(tabs) == {len(cells) - 1} != {0}


def with_header(
    where: str, rows: Iterable[tuple[int, list[Any]]], check_header: CheckHeader
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Name the cells of numbered rows after the first row, and skip the rows that are blank.

    `where` goes before a row's number in an error.
    """
    header: list[str] = []
    for number, cells in rows:
        if all(map(_is_blank, cells)):
            continue
        try:
            if header:
                yield number, _named_cells(header, cells)
            else:
                header = check_header(["" if c is None else str(c).strip() for c in cells])
                _refuse_repeats(header)
        except InputError as error:
            raise InputError(f"{where} {number}: {error}") from None


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _refuse_repeats(names: list[str]) -> None:
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise InputError(f"two columns are called {name!r:.60}. Rename one.")
        seen.add(name)


def _named_cells(header: list[str], cells: list[Any]) -> dict[str, Any]:
    if not all(map(_is_blank, cells[len(header) :])) or any(header[len(cells) :]):
        raise InputError(
            f"it has {len(cells)} cells, and the header has {len(header)}. The header must be the "
            "first row, and text that holds the separator goes in quotes."
        )
    named = dict(zip(header, cells, strict=False))
    if "" in named:
        if not all(name or _is_blank(cell) for name, cell in zip(header, cells, strict=False)):
            raise InputError(
                "it has a value in a column that the header does not name. The header must be "
                "the first row, and name every column."
            )
        del named[""]
    return named
