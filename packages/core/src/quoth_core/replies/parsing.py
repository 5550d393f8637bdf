"""Parses a reply's text into a typed value."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar, overload

from pydantic import ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError, from_json

from ..adapters import adapter_for, per_type
from ..errors import ParseError, RefusedError, TruncatedError
from ..messages import Reply
from .choosing import CORRECTION, choose, is_schema
from .patterns import lazy_pattern
from .reader import ReplyReader
from .scalars import bare_value
from .schemas import Schema, load_json
from .strays import Location, is_flat_with_fields, stray_objects

T = TypeVar("T")

_FRACTION = lazy_pattern(r"\d[.eE][-+\d]")
_ONLY_OBJECT = lazy_pattern(r"(```(?:json)?\s++)?(?P<object>\{.*\})(?(1)\s*+```)", re.DOTALL)
_NOT_FINITE = ("NaN", "Inf", '"nan"', 'inf"', 'infinity"')
_SCHEMA_KEYWORDS = {"title", "description", "type", "required", "items"}


@overload
def parse(text: str, output_type: None = None) -> str: ...
@overload
def parse(text: str, output_type: type[T]) -> T: ...
@overload
def parse(text: str, output_type: Any) -> Any: ...
def parse(text: str, output_type: Any = None) -> Any:
    """Validate bare JSON as `output_type`, or raise `pydantic.ValidationError`.

    With no type, or `str`, the text is returned as it is. Nothing is repaired.
    """
    return text if _is_text(output_type) else adapter_for(output_type).validate_json(text)


def format_instructions(schema: dict[str, Any]) -> str:
    """Return the text that asks a model for a value of this schema."""
    return (
        "# Output Format\n"
        "Reply with one JSON value and nothing else. It must be valid under this JSON Schema:\n"
        + json.dumps(schema, ensure_ascii=False)
    )


class Output:
    """An output type with its JSON Schema, its format instructions and its validator."""

    def __init__(self, output_type: Any, schema: dict[str, Any] | None = None) -> None:
        adapter = adapter_for(output_type)
        self.type = output_type
        self.schema = adapter.json_schema() if schema is None else schema
        self.instructions = format_instructions(self.schema)
        self._adapter = adapter

    @staticmethod
    def of(output_type: Any) -> "Output | None":
        """Return the shared `Output` of a type, or None if the type stands for plain text."""
        return _output_for(output_type)

    @cached_property
    def expected(self) -> Schema:
        """What the type itself allows, or the schema if the type allows anything."""
        of_type = Schema.of(self._adapter)
        return of_type if of_type.root else Schema(self.schema)

    @cached_property
    def _accepts_strays(self) -> bool:
        """Whether an object that is no attempt at the type, or at a part of it, could be valid."""
        root = self.expected.root
        return any(
            set(part.get("required", ())) <= _SCHEMA_KEYWORDS
            for part in (root, *root.get("anyOf", ()), *self.expected.definitions.values())
            if isinstance(part, dict) and part.get("type") == "object"
        )

    def read(self, text: str) -> Any:
        """Find the model's last answer in a reply and validate it, or raise `ValidationError`."""
        if not text.startswith(("<", "`")):  # No JSON does, and a failed validation is slow.
            try:
                return self._validate(text)
            except ValidationError as error:
                if not _is_syntax(error):
                    if (bare := bare_value(text, self.expected)) is None:
                        raise
                    return self._validate(bare)
        answer = ReplyReader.split(text, calls=True).answer.strip("\ufeff \t\r\n")
        if only_object := _ONLY_OBJECT.fullmatch(answer):  # As most are, so it needs no search.
            with suppress(ValidationError):
                return self._validate(only_object["object"])
        if (bare := bare_value(answer, self.expected)) is not None:
            return self._validate(bare)
        return self._read_among_prose(answer)

    def _read_among_prose(self, answer: str) -> Any:
        if answer.startswith('"'):  # Brackets inside a bare string are its text.
            with suppress(ValidationError):
                return self._validate(answer)
        found, doubt = choose(answer, self.expected)
        if found is None or found.is_member:
            return self._validate(answer)
        value = self._validate(answer[found.start : found.end].strip())
        if found.language is not None and CORRECTION.search(answer, found.end):
            doubt = "The reply goes on to correct its value."
        if doubt:
            raise self._error("ambiguous", doubt, (), answer)
        return value

    def _validate(self, text: str) -> Any:
        if self.expected.has_decimals and _FRACTION.search(text):
            with suppress(ValueError):  # Validation then says what is wrong.
                text = json.dumps(self.expected.with_digits(load_json(text)))
        try:
            value = self._adapter.validate_json(text)
        except ValidationError as error:
            if _is_syntax(error) or (decoded := self._with_nested_decoded(text)) is None:
                raise
            with suppress(ValidationError):
                return self._validate(decoded)
            raise
        if self._accepts_strays and not is_flat_with_fields(value, text):
            self._refuse_strays(value, from_json(text))
        if self.expected.has_floats and any(word in text for word in _NOT_FINITE):
            for location in self.expected.non_finite_numbers(from_json(text)):
                raise self._error("finite_number", "A number must be finite.", location, text)
        return value

    def _refuse_strays(self, value: Any, data: Any) -> None:
        if is_schema(data, self.expected):
            raise self._error("schema_echoed", "This is the schema, not a value of it.", (), data)
        for location in stray_objects(value, data):
            problem = "The object has none of the fields that the schema names."
            raise self._error("no_known_field", problem, location, data)

    def _with_nested_decoded(self, text: str) -> str | None:
        """Return the JSON with the lists and objects decoded that came as text, if any did."""
        if '"{' not in text and '"[' not in text:
            return None
        data = from_json(text)
        decoded = self.expected.decode_nested(data)
        return None if json.dumps(decoded) == json.dumps(data) else json.dumps(decoded)

    def _error(self, kind: str, message: str, location: Location, given: Any) -> ValidationError:
        error = PydanticCustomError(kind, message)
        problem = InitErrorDetails(type=error, loc=location, input=given)
        return ValidationError.from_exception_data(self._adapter.validator.title, [problem])


@per_type
def _output_for(output_type: Any) -> Output | None:
    if isinstance(output_type, Output):
        return output_type
    return None if _is_text(output_type) else Output(output_type)


def require_complete(replies: Sequence[Reply]) -> None:
    """Raise unless the last of `replies` came to a proper end."""
    reply = replies[-1]
    if reply.finish == "refused":
        why = f". {reply.refusal}" if reply.refusal else ""
        raise RefusedError(f"The model declined to answer: {reply.text[:200]!r}{why}", replies)
    if reply.finish == "truncated":
        advice = reply.truncation or "Raise the provider's max_output_tokens, or ask for less."
        raise TruncatedError(
            f"The reply was cut off after {len(reply.text)} characters. {advice}", replies
        )
    if reply.finish == "paused":
        raise TruncatedError("The model paused. Pass session= to let it go on.", replies)


def read_value(output: Output | None, replies: Sequence[Reply]) -> Any:
    """Read the answer in the last of `replies`, or raise a `ReplyError` that holds them all."""
    if output is None:
        parts = ReplyReader.split(replies[-1].text)
        if parts.unfinished and not parts.answer and not replies[-1].tool_requests:
            raise TruncatedError(
                "The reply ended inside the model's reasoning, before any answer. Raise the "
                "provider's max_output_tokens, or ask again.",
                replies,
            )
        return parts.answer
    try:
        return output.read(replies[-1].text)
    except ValidationError as error:
        raise ParseError._from(error, replies) from None


def _is_text(output_type: Any) -> bool:
    return output_type is None or output_type is str


def _is_syntax(error: ValidationError) -> bool:
    problem = error.errors(include_input=False, include_url=False)[0]
    return problem["type"] == "json_invalid" and not problem["loc"]
