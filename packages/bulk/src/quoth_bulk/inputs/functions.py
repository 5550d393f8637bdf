"""Makes a function's arguments from a row, each converted to its declared type."""

import os
import re
from collections.abc import Callable
from datetime import date, datetime
from functools import lru_cache
from inspect import Parameter
from pathlib import Path
from typing import Any, get_args

from quoth_core import InputError, Media
from quoth_core._internal import is_attachment
from quoth_core._records import DeclaredType, Subject, as_text

from .columns import as_identifier, match_columns, match_document, missing_column
from .folders import read_attachment
from .sources import Source


class RowFunction:
    """A function that is called once for each row, with columns as its arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.subject = Subject(function)
        self.files: list[Path] = []
        """The files that it was made from, which the output must not replace."""
        self._matched = lru_cache(maxsize=64)(self._match)

    def result_fields(self, found: list[str]) -> list[str]:
        """Return the result's columns, given the fields that the results have."""
        return found or list(self.subject.type_of("return").schema.get("properties", ()))

    def check(self, values: dict[str, Any], source: Source) -> None:
        """Raise an `InputError` unless a row's values make a call."""
        self.arguments(values, source)

    def arguments(self, values: dict[str, Any], source: Source) -> dict[str, Any]:
        """Return the arguments of a row's call."""
        arguments = {}
        for name, column in self._matched(tuple(values), source.is_folder).items():
            value, kind = values[column], self.subject.types.get(name)
            if kind is None:
                arguments[name] = value
                continue
            has_default = self.subject.parameters[name].default is not Parameter.empty
            if has_default and (value is None or (value == "" and not kind.is_text)):
                continue
            try:
                arguments[name] = _convert(value, kind, source.folder)
            except InputError as error:
                problem = f"in the column {column!r}, {str(error).rstrip('.')}."
                raise InputError(f"{problem} {_advice(value, kind)}".rstrip()) from None
        return arguments

    def _match(self, columns: tuple[str, ...], is_folder: bool) -> dict[str, str]:
        name, parameters = self.subject.name, self.subject.parameters
        required = [p.name for p in parameters.values() if p.default is Parameter.empty]
        matched = match_columns(parameters, columns)
        if is_folder:
            matched = match_document(matched, required or parameters)
        for argument in required:
            if argument not in matched:
                problem = f"there is no column for the argument {argument!r} of {name}()"
                raise missing_column(problem, columns)
        if self.subject.extras:
            others = [column for column in columns if column not in matched.values()]
            names = [n if n.isidentifier() else as_identifier(n) for n in others]
            free = [n for n in names if n not in ("provider", "session", *parameters)]
            matched |= match_columns(free, others)
        if not matched:
            raise missing_column(f"{name}() takes none of the columns", columns)
        return matched


def _convert(value: Any, kind: DeclaredType, folder: Path) -> Any:
    if kind.annotation is Any or (isinstance(value, Media) and kind.is_text):
        return value  # A template prints an attachment's name in place of the text.
    if value is None:
        value = ""
    elif isinstance(value, int | float) and kind.json_types == {"string"}:
        value = as_text(value)
    if value and isinstance(value, str):
        options = (kind.annotation, *get_args(kind.annotation))
        if Media in options:
            if is_attachment(value) and os.path.isfile(folder / value):
                return read_attachment(folder / value)
            if str in options:
                return value
            if not re.fullmatch(r"\w+://\S+", value):
                raise InputError(f"{value!r:.60} names no image or PDF in {folder.absolute()}")
        if Path in options:
            return folder / value
    return kind.convert(value, folder)


def _is_date(kind: DeclaredType) -> bool:
    return any(
        option in (date, datetime) for option in (kind.annotation, *get_args(kind.annotation))
    )


def _advice(value: Any, kind: DeclaredType) -> str:
    if value is None or value == "":
        return "Fill the cell in, or give the argument a default."
    if _is_date(kind):
        return "Write a date as in 2025-03-31, or declare the argument as str."
    if kind.json_types & {"integer", "number"}:
        return "Write a number as in 1234 or 1234.5, or declare the argument as str."
    return ""
