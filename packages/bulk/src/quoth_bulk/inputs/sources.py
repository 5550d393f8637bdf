"""Chooses how an input is read, by its kind."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

from quoth_core import InputError
from quoth_core._records import RecordFile

from .folders import list_documents, read_document
from .rows import MAX_ROW_LENGTH, Row, named_header
from .workbooks import read_workbook

DOCUMENT = "document"
"""The column that holds the content of a folder's file. It is an argument, and is not written."""

_KINDS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}


class Source:
    """A table or a folder of documents."""

    def __init__(self, path: Path, sheet: str | None = None) -> None:
        self.path = path
        self.is_folder = path.is_dir()
        self.folder = path if self.is_folder else path.parent
        """What the paths in its cells are relative to."""
        self._kind = "folder" if self.is_folder else _KINDS.get(path.suffix.lower())
        self._sheet = sheet
        if not path.exists():
            raise InputError(f"There is no file or folder at {path}.")
        if self._kind is None:
            raise InputError(
                f"The input is a .csv, .tsv, .jsonl or .xlsx file or a folder, and {path} is none. "
                "Save it as one of those."
            )
        if sheet is not None and self._kind != "xlsx":
            raise InputError(f"Only an .xlsx file has sheets, and {path} is none.")

    def rows(self) -> Generator[Row, None, None]:
        """Yield the rows, or raise an error that names the first broken one."""
        if self._kind == "folder":
            yield from list_documents(self.path)
        elif self._kind == "xlsx":
            yield from read_workbook(self.path, self._sheet)
        elif self._kind == "csv":
            for number, cells in RecordFile(self.path, MAX_ROW_LENGTH).read_csv(named_header):
                yield Row(f"{self.path}, line {number}", cells)
        else:
            for number, value in RecordFile(self.path, MAX_ROW_LENGTH).read_jsonl():
                if not isinstance(value, dict):
                    raise InputError(
                        f"{self.path}, line {number}: a row is one JSON object, such as "
                        f'{{"text": "..."}}, not {value!r:.60}.'
                    )
                yield Row(f"{self.path}, line {number}", value)

    def values(self, row: Row) -> dict[str, Any]:
        """Return what a row offers as arguments. A table's text loses the spaces around it."""
        if self._kind == "folder":
            return {**row.cells, DOCUMENT: read_document(self.path / row.cells["file"])}
        if self._kind == "jsonl":
            return row.cells
        return {
            name: "" if cell is None else cell.strip() if isinstance(cell, str) else cell
            for name, cell in row.cells.items()
        }
