"""Turns a reply's JSON Schema into the fields of a form."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias
from urllib.parse import quote

from quoth_inbox._internal import ReplySchema

from .wording import json_text, label

Kind: TypeAlias = Literal["choice", "choices", "integer", "number", "text", "group", "rows", "json"]
Path: TypeAlias = tuple[str | int, ...]

RowCounts: TypeAlias = Callable[[Path], int]
"""Gives the number of rows for the list at a path, or 0 to have it edited as JSON."""

ABSENT: Any = object()
"""Marks a missing value, since None stands for JSON's null."""

_MAX_FIELDS = 200
_MAX_DEPTH = 5
_NULL = {"type": "null"}


@dataclass
class Field:
    """A field of a reply's form. One that has no control of its own has the kind `json`."""

    path: Path
    schema: dict[str, Any]
    required: bool
    nullable: bool
    label: str
    kind: Kind = "json"
    options: dict[str, str] = field(default_factory=dict)
    """The label of each value that may be chosen, by its JSON."""
    children: list["Field"] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The field's name in the HTML form, such as `reply.address.city`."""
        return name_of(self.path)

    @property
    def default(self) -> Any:
        """The value that the form starts with."""
        return self.schema.get("default", self.schema.get("const", ABSENT))

    @property
    def optional(self) -> bool:
        """Whether leaving it blank means that it has no value."""
        return self.nullable or not (self.required or "default" in self.schema)

    @property
    def has_hidden_default(self) -> bool:
        """Whether the program fills it in if it is left blank, with a value that is not known."""
        return ReplySchema(self.schema).has_hidden_default

    @property
    def unsigned(self) -> bool:
        """Whether the field takes only integers that are not negative."""
        least = self.schema.get("minimum", self.schema.get("exclusiveMinimum"))
        return self.kind == "integer" and isinstance(least, int | float) and least >= 0

    @property
    def hint(self) -> str:
        """The limits that its schema sets, in words."""
        if self.schema.get("format") == "uri":  # Pydantic limits every link to 2,083 characters.
            return ""
        is_decimal = self.schema.get("format") == "decimal"
        limits = self.schema | ReplySchema(self.schema).rules if is_decimal else self.schema
        return ", ".join(words.format(limits[key]) for key, words in _LIMITS if key in limits)

    def walk(self) -> Iterator["Field"]:
        """Yield this field, and every field inside it."""
        yield self
        for child in self.children:
            yield from child.walk()


def name_of(path: Path) -> str:
    """Return the name in the HTML form of the field at a path."""
    keys = (quote(str(key), safe="", errors="backslashreplace") for key in path)
    return ".".join(["reply", *(key.replace(".", "%2E") for key in keys)])


_LIMITS = [
    ("minimum", "at least {}"),
    ("exclusiveMinimum", "over {}"),
    ("maximum", "at most {}"),
    ("exclusiveMaximum", "under {}"),
    ("ge", "at least {}"),
    ("gt", "over {}"),
    ("le", "at most {}"),
    ("lt", "under {}"),
    ("multipleOf", "in steps of {}"),
    ("multiple_of", "in steps of {}"),
    ("maxLength", "up to {} characters"),
]


def fields_of(schema: dict[str, Any], row_counts: RowCounts) -> Field:
    """Build the root field, with its children, from a reply's schema."""
    try:
        return _FieldBuilder(schema, row_counts).build(schema, (), True, ())
    except (AttributeError, TypeError):
        # `json_schema_extra` can put anything anywhere. One such request must not hide the rest.
        return Field((), schema, required=True, nullable=False, label="Reply")


def schema_like(value: Any) -> dict[str, Any]:
    """Return a schema with which a value can be edited where its real type is not known."""
    if isinstance(value, dict) and value:
        properties = {name: schema_like(item) for name, item in value.items()}
        return {"type": "object", "properties": properties, "required": list(value)}
    kinds = {bool: "boolean", int: "number", float: "number", str: "string"}
    return {"type": kinds[type(value)]} if type(value) in kinds else {}


class _FieldBuilder:
    def __init__(self, root: dict[str, Any], row_counts: RowCounts) -> None:
        self._row_counts = row_counts
        self._definitions = {f"#/$defs/{name}": s for name, s in root.get("$defs", {}).items()}
        self._count = 0

    def _resolve(self, schema: Any) -> dict[str, Any]:
        if not isinstance(schema, dict):  # `true` is a schema too.
            return {}
        # The title of a definition names its class, and says less than the field's own name.
        return {**self._definitions.get(schema.get("$ref", ""), {}), "title": None, **schema}

    def build(self, given: Any, path: Path, required: bool, around: tuple[Any, ...]) -> Field:
        schema = self._resolve(given)
        nullable = _NULL in schema.get("anyOf", ())
        others = [choice for choice in schema.get("anyOf", ()) if choice != _NULL]
        if len(others) == 1:
            others = (inner := self._resolve(others[0])).get("anyOf", [])
            schema = inner | schema
        key = str(path[-1]) if path else "reply"
        title = schema.get("title") if path else None
        # Pydantic makes "Due Date" of any name. Only a title that someone wrote is better.
        written = title and title != key.title().replace("_", " ")
        result = Field(path, schema, required, nullable, str(title) if written else label(key))
        kind, reference = schema.get("type"), schema.get("$ref")
        if options := self._options(schema):
            result.kind, result.options = "choice", options
            result.nullable |= options.pop("null", None) is not None
        elif kind == "array" and (options := self._options(self._resolve(schema.get("items")))):
            result.kind, result.options = "choices", options
        elif kind == "array" and (rows := self._rows(schema, path, around)):
            result.kind, result.children = "rows", rows
        elif kind in ("integer", "number"):
            result.kind = kind
        elif kind == "string":
            result.kind = "text"
        elif [self._resolve(choice).get("type") for choice in others] == ["number", "string"]:
            # A `Decimal` or a `Fraction`, which is sent as text so that it stays exact.
            shape = self._resolve(others[1]).get("format", "decimal")
            result.kind, result.schema = "text", schema | {"format": shape}
        elif (
            (properties := schema.get("properties"))
            and not (reference and reference in around)
            and len(path) < _MAX_DEPTH
            and self._count + len(properties) <= _MAX_FIELDS
        ):
            self._count += len(properties)
            result.kind, needed = "group", schema.get("required", ())
            result.children = [
                self.build(inner, (*path, name), name in needed, (*around, reference))
                for name, inner in properties.items()
            ]
        return result

    def _rows(self, schema: dict[str, Any], path: Path, around: tuple[Any, ...]) -> list[Field]:
        """Return an optional field for each item of a list, if they all fit into the form."""
        count, items = self._row_counts(path), self._resolve(schema.get("items"))
        size = count * (len(items.get("properties", ())) + 1)
        is_plain = "prefixItems" not in schema and items.get("type") not in (None, "array")
        if not is_plain or len(path) >= _MAX_DEPTH or self._count + size > _MAX_FIELDS:
            return []
        self._count += count
        rows = [self.build(schema["items"], (*path, n), False, around) for n in range(count)]
        for number, row in enumerate(rows, 1):
            row.label = f"Item {number}"
        return rows

    def _options(self, schema: dict[str, Any]) -> dict[str, str]:
        values = [schema["const"]] if "const" in schema else schema.get("enum", ())
        if not values and schema.get("type") == "boolean":
            values = [True, False]
        return {json_text(value): _option_label(value) for value in values}


def _option_label(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return value if isinstance(value, str) and value else json_text(value)
