"""Converts a value from a record to its declared type, as people write it in files."""

import json
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from ..adapters import adapter_for, per_type
from ..errors import InputError
from ..media import Media
from ..replies.parsing import Output
from .names import name_for
from .values import as_data, as_text, folded, shortened

_ALL_VALUES: dict[str, list[Any]] = {"boolean": [True, False], "null": [None]}
_POINT_OR_THOUSANDS = re.compile(r"\s*[+-]?[1-9]\d{0,2}\.000\s*")
_SHORT_NUMBER = re.compile(r"\s*\d{1,8}(\.\d+)?\s*")


class DeclaredType:
    """An annotation, with what its JSON Schema says about the values that it takes."""

    def __init__(self, annotation: Any) -> None:
        self._output = annotation if isinstance(annotation, Output) else None
        self.annotation = self._output.type if self._output else annotation

    @staticmethod
    def of(annotation: Any) -> "DeclaredType":
        """Return the one that is kept for an annotation, so that its schema is built once."""
        return _declared_type(annotation)

    @cached_property
    def adapter(self) -> TypeAdapter[Any] | None:
        """The validator, or None for a class that Pydantic does not know."""
        try:
            return adapter_for(self.annotation)
        except PydanticUserError:
            return None

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema, which is empty if there is none."""
        with suppress(PydanticUserError):
            return self.adapter.json_schema() if self.adapter else {}
        return {}

    @cached_property
    def _branches(self) -> list[dict[str, Any]]:
        return self._alternatives(self.schema)

    def _alternatives(self, schema: dict[str, Any]) -> list[dict[str, Any]]:
        if name := schema.get("$ref", "").rpartition("/")[2]:
            return self._alternatives(self.schema.get("$defs", {}).get(name, {}))
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return [branch for option in options for branch in self._alternatives(option)]
        return [schema]

    @cached_property
    def labels(self) -> list[Any]:
        """Every value of a `Literal`, an `Enum` or a `bool`, as JSON data. Otherwise empty."""
        return _labels(self._branches)

    @cached_property
    def json_types(self) -> set[str]:
        """The JSON types of its values, without null."""
        return {str(branch.get("type", "any")) for branch in self._branches} - {"null"}

    @cached_property
    def is_text(self) -> bool:
        """Whether it is free text, and not a label, a date or a number."""
        return self.json_types == {"string"} and any(map(_is_free_text, self._branches))

    @cached_property
    def labels_by_spelling(self) -> dict[str, Any]:
        """The labels by their `spelling`. Empty if two of them have the same."""
        spellings = {spelling(label): label for label in self.labels}
        return spellings if len(spellings) == len(self.labels) else {}

    def convert(self, value: Any, folder: Path = Path()) -> Any:
        """Return the value as this type, or raise an `InputError` that says why it is not one."""
        if self.adapter is None:
            return value
        if isinstance(value, str) and Media in (self.annotation, *get_args(self.annotation)):
            with suppress(OSError):
                return Media.from_url(value) if "://" in value else Media.from_path(folder / value)
            raise InputError(f"the file {folder / value} cannot be read")
        try:
            value = self._as_declared(value, self._branches)
        except RecursionError:
            raise InputError("it is nested too deeply") from None
        try:
            return self.adapter.validate_python(value)
        except ValidationError as error:
            problem = error.errors()[0]
        with suppress(ValueError):  # A strict type takes a date or a tuple only from JSON.
            return self.adapter.validate_json(json.dumps(as_data(value)))
        where = ".".join(map(str, problem["loc"]))
        raise InputError(
            f"{shortened(repr(value), 60)} does not fit its type"
            f"{f' at {where}' if where else ''}: {shortened(problem['msg'], 300)}"
        )

    def _as_declared(self, value: Any, branches: list[dict[str, Any]]) -> Any:
        """Spell a value, and the values within it, as the type with these alternatives does."""
        if _is_mistaken_date(value, branches):
            raise InputError(f"{value!r} would be read as seconds since 1970")
        if isinstance(value, str):
            value = _from_text(value, branches)
        kinds = [branch for branch in branches if branch.get("type") != "null"]
        if len(kinds) != 1:
            return value
        if isinstance(value, dict) and kinds[0].get("properties"):
            return self._with_declared_fields(value, kinds[0])
        if isinstance(value, list) and isinstance(items := kinds[0].get("items"), dict):
            return [self._as_declared(item, self._alternatives(items)) for item in value]
        return value

    def _with_declared_fields(self, given: dict[Any, Any], model: dict[str, Any]) -> dict[Any, Any]:
        """Refuse a field that validation would drop, since a misspelt one would lower a score."""
        fields = model["properties"]
        values, seen = {}, set()
        for key, value in given.items():
            name = name_for(key, fields) if isinstance(key, str) else key
            if name not in fields and not model.get("additionalProperties"):
                raise InputError(f"it has no field {key!r}. Its fields are {', '.join(fields)}")
            if name in seen:
                raise InputError(f"the field {name!r} is given twice")
            seen.add(name)
            branches = self._alternatives(fields.get(name, {}))
            takes_empty = {"type": "null"} in branches or all(map(_is_free_text, branches))
            if value != "" or takes_empty or name in model.get("required", ()):
                values[name] = self._as_declared(value, branches)
        return values


def _labels(branches: list[dict[str, Any]]) -> list[Any]:
    found: list[Any] = []
    for branch in branches:
        values = [branch["const"]] if "const" in branch else branch.get("enum")
        values = values or _ALL_VALUES.get(str(branch.get("type")))
        if values is None:
            return []
        found += values
    return found


def _from_text(text: str, branches: list[dict[str, Any]]) -> Any:
    """Read what a cell of a CSV file stands for."""
    labels = _labels(branches)
    if text in labels:
        return text
    if not text and {"type": "null"} in branches:
        return None
    if labels:
        alike = [label for label in labels if spelling(label) == spelling(text)]
        return alike[0] if len(alike) == 1 else text
    types = {branch.get("type") for branch in branches} - {"null"}
    if types <= {"object", "array"}:
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    if types == {"integer"} and _POINT_OR_THOUSANDS.fullmatch(text):
        raise InputError(f"{text!r} may mean thousands, so write it without the point")
    if types == {"number"} and text.strip().casefold() == "nan":
        raise InputError(f"{text!r} is no number. Leave the cell empty if it has no value")
    return text


def _is_mistaken_date(value: Any, branches: list[dict[str, Any]]) -> bool:
    """Return whether a date is given as a spreadsheet's number of days, or as in 20250331."""
    formats = {branch.get("format") for branch in branches if branch.get("type") != "null"}
    is_date = bool(formats) and formats <= {"date", "date-time"}
    return (
        is_date and type(value) in (str, int, float) and bool(_SHORT_NUMBER.fullmatch(str(value)))
    )


def _is_free_text(branch: dict[str, Any]) -> bool:
    return branch.get("type") == "string" and not branch.keys() & {"format", "enum", "const"}


_declared_type = per_type(DeclaredType)


def spelling(label: Any) -> str:
    """Return the form in which a label is the same from JSON and from a cell, in any case."""
    return "" if label is None else folded(as_text(label))
