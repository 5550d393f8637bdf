import json
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from ipaddress import IPv4Address
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import pydantic
import pytest
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from quoth_inbox import InvalidReplyError
from quoth_inbox.schemas import schema_of
from quoth_inbox.validation import check_against_schema


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(le=9)


class Dog(BaseModel, extra="forbid"):
    kind: Literal["dog"]


def limited(kind, **limits):
    return Annotated[kind, Field(**limits)]


Trimmed = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=2)]


@pytest.mark.parametrize(
    ("kind", "good", "bad", "words"),
    [
        (Decimal, "12.5", "12,5x", "enter a number, such as"),
        (Decimal | None, None, "NaN", "enter a number, such as"),
        (limited(Decimal, ge=0), "0", "-0.01", "enter 0 or more"),
        (limited(Decimal, decimal_places=2), "1.25", "1.255", "2 digits after the point"),
        (limited(Decimal, multiple_of=Decimal("0.05")), "19.95", "19.99", "multiple of 0.05"),
        (limited(Decimal, multiple_of=Decimal("0.01")), 19.99, "1e999999", "Nothing was sent"),
        (limited(float, multiple_of=0.01), 19.99, 19.991, "enter a multiple of 0.01"),
        (limited(float, multiple_of=0.1), 0.3, 0.35, "enter a multiple of 0.1"),
        (limited(int, multiple_of=3), 3 * 10**30, 3 * 10**30 + 1, "enter a multiple of 3"),
        (limited(int, gt=0) | None, 1, 0, "enter more than 0"),
        (int | None, 1, "x", "enter a whole number"),
        (int | list[int], 1, "x", "as a whole number or as a list"),
        (pydantic.AnyUrl, "ftp://example.com", "not a link", "enter a whole link"),
        (pydantic.HttpUrl, "https://example.com", "ftp://example.com", "begins with 'http'"),
        (pydantic.PostgresDsn, "postgres://u@h/db", "h/db", "enter a whole link"),
        (IPv4Address, "192.0.2.1", "192.0.2", "network address"),
        (pydantic.UUID4, "9f1c2a3e-5b7d-4c11-8a22-0123456789ab", "9f1c", "whole identifier"),
        (pydantic.AwareDatetime, "2030-01-31 09:30Z", "2030-01-31 09:30", "add the time zone"),
        (pydantic.PastDate, "2000-01-01", "2999-01-01", "in the past"),
        (limited(date, gt=date(2030, 1, 1)), "2030-01-02", "2030-01-01", "after 2030-01-01"),
        (date, "2030-01-31", "31/01/2030", "year-month-day"),
        (limited(timedelta, le=timedelta(hours=2)), "01:30:00", "03:00:00", "2 hours or less"),
        (Fraction, "3/4", "three", "such as 3/4"),
        (complex, "1+2j", "one", "complex number"),
        (ZoneInfo, "UTC", "Mars/Olympus", "time zone"),
        (pydantic.Json[int], "1", "{", "enter JSON"),
        (Trimmed, " ab ", " a ", "not counting spaces"),
        (dict[int, str], {"1": "a"}, {"one": "a"}, "whole number"),
        (limited(set[int], min_length=1), [1], [], "give at least 1 item."),
        (Literal["s", "m"], "s", "l", "choose one of “s”, “m”"),
        (limited(str, pattern=r"^\d{5}$"), "12345", "12345\n", "enter 5 digits."),
        (limited(str, pattern=r"^\p{L}+$"), "é", "1", "one or more letters"),
        (
            limited(str, pattern=r"^[A-Z]{2,3}-\d$"),
            "AB-1",
            "ab1",
            "2 to 3 capital letters, then “-”, then 1 digit.",
        ),
        (limited(str, pattern="^(a|b)c?$", examples=["ac"]), "a", "c", "asked for, such as “ac”"),
        (Cat | Dog, {"kind": "dog"}, {"kind": "cat", "lives": 10}, "lives: enter 9 or less"),
        (Dog, {"kind": "dog"}, {"kind": "dog", "age": 1}, "age: there is no such field"),
    ],
)
def test_a_sender_is_told_plainly_what_the_requester_would_refuse(kind, good, bad, words):
    schema, adapter = json.loads(schema_of(kind)), TypeAdapter(kind)
    adapter.validate_json(json.dumps(good))
    check_against_schema(good, schema, "a")
    with pytest.raises((ValidationError, ArithmeticError)):
        adapter.validate_json(json.dumps(bad))
    with pytest.raises(InvalidReplyError) as caught:
        check_against_schema(bad, schema, "a")
    assert words in str(caught.value) and len(caught.value.problems) == 1


@pytest.mark.parametrize(
    ("name", "bad"),
    [("uri", "not a link"), ("email", "ada@"), ("fraction", "1/0"), ("fraction", "1e999999999")],
)
def test_a_format_is_checked_in_a_schema_that_has_no_rules(name, bad):
    with pytest.raises(InvalidReplyError, match="such as"):
        check_against_schema(bad, {"type": "string", "format": name}, "a")
