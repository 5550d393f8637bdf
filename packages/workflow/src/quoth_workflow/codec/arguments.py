"""What a call's arguments are known by: their plain data, as a short text that people can read."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from quoth_core import Message, Request
from quoth_core._internal import FromDocstring, Layout, as_matched

from .calls import RECEIVERS, Callee, behind

_PREVIEW = 100
_OBJECT = "<object>"
_SCALARS = frozenset({str, int, bool, type(None)})
_TEXTUAL = (date, time, timedelta, Decimal, UUID, PurePath)

_canonical = json.JSONEncoder(ensure_ascii=False, sort_keys=True).encode
_quoted = json.encoder.encode_basestring


def digest(text: str) -> str:
    """Return a short hash of a text."""
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=10).hexdigest()


class Arguments:
    """Reads named values. Only plain data counts: a client or a lock differs after each restart.

    `text` has a line for each argument. A long one is cut, and ends with the digest of the whole.
    """

    _name: Any = ""

    def __init__(self, named: Mapping[Any, Any], receivers: Sequence[str] = RECEIVERS) -> None:
        self.coroutines: list[Any] = []
        self.objects: list[tuple[Any, Any]] = []
        """What is not plain data, each with the name of the argument that holds it."""
        lines = []
        for name, value in named.items():
            self._name = name
            if name in receivers:
                self._object(value)
                continue
            if type(name) is not str or not name.isidentifier():
                name = _quoted(str(name)).replace("=", r"\u003d")
            if type(value) is str:
                text = _quoted(value)
            elif type(value) is int:
                text = repr(value)
            elif (text := self._text(value)) is None:
                continue
            if len(text) > _PREVIEW:
                text = f"{text[:_PREVIEW]}… #{digest(text)}"
            lines.append(f"{name}={text}")
        lines.sort()
        self.text = "\n".join(lines)

    def _text(self, value: Any) -> Any:
        try:
            data = self._plain(value)
        except RecursionError:
            data = self._object(value)
        return None if data is _OBJECT else _canonical(data)

    def _plain(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if isinstance(value, Enum):
            return self._plain(value.value)
        if isinstance(value, float):
            return int(value) if value.is_integer() else value
        if isinstance(value, str | int):
            return value
        if isinstance(value, list | tuple):
            return [self._plain(item) for item in value]
        if isinstance(value, dict):
            return {
                key if type(key) is str else _canonical(self._plain(key)): self._plain(item)
                for key, item in value.items()
                if not isinstance(item, FromDocstring)
            }
        if isinstance(value, set | frozenset):
            return sorted((self._plain(item) for item in value), key=_canonical)
        if isinstance(value, bytes | bytearray):
            return f"{len(value)} bytes #{digest(value.hex())}"
        if isinstance(value, range):
            return repr(value)
        if isinstance(value, _TEXTUAL):
            return str(value) if isinstance(value, PurePath) else to_jsonable_python(value)
        if isinstance(value, SecretStr | SecretBytes):
            return "<secret>"
        return self._structure(value)

    def _structure(self, value: Any) -> Any:
        kind = type(value)
        if hasattr(kind, "acall") or hasattr(kind, "call") or hasattr(kind, "__quoth_mark__"):
            return self._object(value)
        if isinstance(value, BaseModel):
            defaults = {name: field.default for name, field in type(value).model_fields.items()}
            made = {n for n, field in type(value).model_fields.items() if field.default_factory}
            return self._fields(dict(iter(value)), defaults, made)
        if dataclasses.is_dataclass(kind):
            value = Layout.as_matched(value) if kind is Message else value
            value = as_matched(value) if kind is Request else value
            fields, before = dataclasses.fields(value), len(self.objects)
            data = self._fields(
                {field.name: getattr(value, field.name, None) for field in fields},
                {field.name: field.default for field in fields},
                {f.name for f in fields if f.default_factory is not dataclasses.MISSING},
            )
            # One that holds a client is a service, and its other fields are state, not data.
            return data if len(self.objects) == before else _OBJECT
        if call := behind(value):
            self.coroutines.append(value)
            return {call.callee.name: self._plain(call.named(call.callee))}
        return self._object(value)

    def _fields(self, values: dict[str, Any], defaults: dict[str, Any], made: set[str]) -> Any:
        """Without those at their default, so that a class may gain an optional field."""
        data = {}
        for name, value in values.items():
            plain = self._plain(value)
            if plain not in ([], {}) if name in made else plain != self._default(defaults, name):
                data[name] = plain
        return data

    @staticmethod
    def _default(defaults: dict[str, Any], name: str) -> Any:
        return Arguments({})._plain(defaults[name]) if name in defaults else _OBJECT

    def _object(self, value: Any) -> str:
        self.objects.append((self._name, value))
        return _OBJECT


def text_of_scalars(callee: Callee, args: tuple[Any, ...]) -> str | None:
    """Return quickly the text of `Arguments` that are all short texts or integers, or else None."""
    if not callee.is_undecorated or callee.defaults or len(args) != len(callee.positional):
        return None
    lines = []
    for name, value in zip(callee.positional, args):  # noqa: B905
        text = repr(value) if type(value) is int else _quoted(value) if type(value) is str else ""
        if not 0 < len(text) <= _PREVIEW or name in RECEIVERS:
            return None
        lines.append(f"{name}={text}")
    lines.sort()
    return "\n".join(lines)


def previews(text: str) -> dict[str, str]:
    """Return the preview of each argument, by name, from the text of `Arguments`."""
    return dict(line.partition("=")[::2] for line in text.split("\n") if line)


def difference(recorded: str, given: str) -> str:
    """Name the first argument in which two texts of `Arguments` differ."""
    old, new = previews(recorded), previews(given)
    name = next(name for name in old | new if old.get(name) != new.get(name))
    return f"{name} was {old.get(name, 'not given')} and is now {new.get(name, 'not given')}"
