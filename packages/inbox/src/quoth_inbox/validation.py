"""Checks a reply for a sender, who has the request's JSON Schema and not its Python type.

Wherever JSON Schema and Pydantic could disagree, Pydantic judges, as it will for the requester.
"""

import ipaddress
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from typing import Annotated, Any
from uuid import UUID
from zoneinfo import ZoneInfo

import jsonschema
import pydantic
from pydantic import ValidationError
from pydantic.types import UuidVersion
from pydantic_core import MultiHostUrl, SchemaError, SchemaValidator
from referencing import Registry
from referencing.exceptions import Unresolvable

from quoth_core._internal import adapter_for

from .errors import InvalidReplyError
from .problems import describe_failure, describe_keyword, describe_shape
from .schemas import RULES

_MAX_PROBLEMS = 50
_NULL = {"type": "null"}
_FORMATS: dict[str, Any] = {
    "date": date,
    "date-time": datetime,
    "time": time,
    "duration": timedelta,
    "uuid": UUID,
    **{f"uuid{n}": Annotated[UUID, UuidVersion(n)] for n in (1, 3, 4, 5, 6, 7, 8)},
    "uri": pydantic.AnyUrl,
    "multi-host-uri": MultiHostUrl,
    "email": pydantic.EmailStr,
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "ipv4network": ipaddress.IPv4Network,
    "ipv6network": ipaddress.IPv6Network,
    "ipv4interface": ipaddress.IPv4Interface,
    "ipv6interface": ipaddress.IPv6Interface,
    "ipvanyaddress": pydantic.IPvAnyAddress,
    "ipvanynetwork": pydantic.IPvAnyNetwork,
    "ipvanyinterface": pydantic.IPvAnyInterface,
    "fraction": Fraction,
    "zoneinfo": ZoneInfo,
    "regex": re.Pattern,
    "base64": pydantic.Base64Bytes,
    "base64url": pydantic.Base64UrlBytes,
}
# `Fraction` would work out the whole of 1e999999999.
_HUGE_EXPONENT = re.compile(r"[eE][+-]?[\d_]{5}")
_Standard = jsonschema.Draft202012Validator


class _Problem(jsonschema.ValidationError):
    """A fault whose message is in plain words already."""


def check_against_schema(reply: Any, schema: dict[str, Any], channel: str) -> None:
    """Raise `InvalidReplyError` if the schema rules the reply out."""
    # The registry is empty, so that no reference is ever downloaded.
    validator = _Validator(schema, registry=Registry())
    problems: dict[tuple[str | int, ...], str] = {}
    # `json_schema_extra` can malform a schema. The requester validates what this cannot.
    with suppress(Unresolvable, TypeError, AttributeError, jsonschema.exceptions.UnknownType):
        for error in islice(_root_causes(validator.iter_errors(reply)), _MAX_PROBLEMS):
            path = tuple(error.absolute_path)
            if path not in problems or error.validator == RULES:  # Those say the most.
                problems[path] = _describe(error)
    if problems:
        listing = "; ".join(
            f"{'.'.join(map(str, path)):.200}: {text}" if path else text
            for path, text in islice(problems.items(), 5)
        )
        raise InvalidReplyError(
            f"The reply does not fit the schema of request {channel}: {listing}. "
            "Nothing was sent, so correct it and reply again.",
            list(problems.items()),
        )


def _describe(error: Any) -> str:
    if isinstance(error, _Problem):
        return error.message
    return describe_keyword(error.validator, error.validator_value, error.schema)


def _root_causes(errors: Any) -> Iterator[jsonschema.ValidationError]:
    """Flatten errors, so that a union reports those of the one choice that was meant."""
    for error in errors:
        meant = {e.relative_schema_path[0] for e in error.context}
        if len(meant) > 1:
            meant -= {e.relative_schema_path[0] for e in error.context if _is_other_choice(e)}
        if not meant:  # Then an optional value has the wrong type.
            meant = {e.relative_schema_path[0] for e in error.context if e.schema != _NULL}
        if len(meant) == 1:
            yield from _root_causes(e for e in error.context if e.relative_schema_path[0] in meant)
        else:
            yield error


def _is_other_choice(error: jsonschema.ValidationError) -> bool:
    """Return whether an error shows that its choice has another type, or another tag."""
    return (error.validator, len(error.relative_path)) in (("type", 0), ("const", 1))


def _check_required(validator: Any, names: list[str], value: Any, _: Any) -> Iterator[Exception]:
    # The standard rule blames the object, and a form needs to know the field.
    if validator.is_type(value, "object"):
        for name in names:
            if name not in value:
                yield _Problem("this field is required", path=[name])


def _check_additional(validator: Any, allowed: Any, value: Any, schema: Any) -> Iterator[Exception]:
    if allowed is False and isinstance(value, dict) and "patternProperties" not in schema:
        for name in value:
            if name not in schema.get("properties", ()):
                yield _Problem("there is no such field", path=[name])
    else:
        yield from _Standard.VALIDATORS["additionalProperties"](validator, allowed, value, schema)


def _check_pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[Exception]:
    if isinstance(value, str):
        rules = {"type": "str", "pattern": pattern}
        # Only Python's engine can look around, and a model may have chosen it.
        validator = _validator_for(rules) or _validator_for(rules | {"regex_engine": "python-re"})
        if validator and not validator.isinstance_python(value):
            yield jsonschema.ValidationError("")


def _check_multiple(validator: Any, step: Any, value: Any, schema: Any) -> Iterator[Exception]:
    # In binary, 19.99 is no exact multiple of 0.01.
    if isinstance(step, float) and validator.is_type(value, "number"):
        floats = _validator_for({"type": "float", "multiple_of": step})
        if floats and not floats.isinstance_python(value):
            yield jsonschema.ValidationError("")
    elif step and validator.is_type(value, "number") and value % step:
        yield jsonschema.ValidationError("")


def _check_format(_: Any, name: str, value: Any, __: Any) -> Iterator[Exception]:
    if not (isinstance(value, str) and name in _FORMATS):
        return
    try:
        if name == "fraction" and _HUGE_EXPONENT.search(value):
            raise OverflowError
        adapter_for(_FORMATS[name]).validate_json(json.dumps(value))
    except ValidationError as error:
        yield _Problem(describe_failure(name, error))
    except (ArithmeticError, OSError, RecursionError):  # Pydantic lets these through, as for 1/0.
        yield _Problem(describe_shape(name))
    except ImportError:  # Only the requester is sure to have email-validator.
        if not re.fullmatch(r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+", value.strip()):
            yield _Problem(describe_shape(name))


def _check_rules(_: Any, rules: dict[str, Any], value: Any, __: Any) -> Iterator[Exception]:
    try:
        if validator := _validator_for(rules):
            validator.validate_json(json.dumps(value))
    except ValidationError as error:
        yield _Problem(describe_failure(rules["type"], error))
    except ArithmeticError:
        yield _Problem("this number is too large")


def _validator_for(rules: dict[str, Any]) -> SchemaValidator | None:
    return _compile(json.dumps(rules))


@lru_cache(maxsize=256)
def _compile(rules: str) -> SchemaValidator | None:
    schema = json.loads(rules)
    with suppress(SchemaError, ValidationError):
        if schema.get("type") == "timedelta":  # Pydantic 2.11 does not read its bounds from text.
            for bound in schema.keys() & {"gt", "ge", "lt", "le"}:
                schema[bound] = adapter_for(timedelta).validate_python(schema[bound])
        return SchemaValidator(schema)
    return None


_Validator = jsonschema.validators.extend(  # type: ignore[no-untyped-call]
    _Standard,
    {
        "required": _check_required,
        "additionalProperties": _check_additional,
        "pattern": _check_pattern,
        "multipleOf": _check_multiple,
        "format": _check_format,
        RULES: _check_rules,
    },
)
