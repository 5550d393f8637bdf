"""A step's result as JSON, and back. What would not come back the same is refused at once."""

import dataclasses
import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter

from quoth_core._internal import per_type

from .errors import UnstorableError

_SCALARS = frozenset({str, int, float, bool, type(None)})
_SURROGATE = re.compile("[\ud800-\udfff]")
_LOSSLESS = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings")

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Frozen(NamedTuple):
    """A result as `text`, and the `value` that it gives back."""

    text: str
    value: Any
    typed: bool = False
    """Whether it was written by the annotation, and needs one to be read."""
    unset: list[Any] | None = None
    """For each model in it with fields that were left at their default: its path, and theirs."""


def freeze(value: Any, hint: Any) -> Frozen:
    """Store `value` by its annotation, or else as the plain JSON that it may be."""
    if type(value) in _SCALARS and (hint is Any or hint is type(value)):
        return Frozen(to_json(value), value, hint is not Any)
    problem = f"it is a {type(value).__name__} with no return annotation that resolves at run time"
    if hint is not Any:
        try:
            adapter = _adapter(hint)
            text = adapter.dump_json(
                value, by_alias=False, round_trip=True, warnings=False
            ).decode()
            unset = list(_unset(value, [])) or None
            restored = thaw(text, hint, unset)
            if (problem := differs(value, restored)) == "":
                return Frozen(text, restored, True, unset)
        except Exception as error:  # Validators and serializers are the user's own code.
            problem = f"it does not fit its annotation, {name_of(hint)}: {error}"
    with suppress(TypeError, ValueError, RecursionError):
        text = to_json(value)
        if not differs(value, restored := json.loads(text)):
            return Frozen(text, restored)
    raise UnstorableError(problem)


def thaw(text: str, hint: Any, unset: list[Any] | None = None) -> Any:
    """The value of a text that was written by its annotation."""
    if hint is str or hint is int or hint is float:
        value = json.loads(text)
        if type(value) is hint:
            return value
    adapter = _adapter(hint)
    if _SURROGATE.search(text):  # Pydantic's own reader refuses half a character.
        value = adapter.validate_python(json.loads(text), by_alias=False, by_name=True)
    else:
        value = adapter.validate_json(text, by_alias=False, by_name=True)
    # Validation marks every field as set, and `model_dump(exclude_unset=True)` would show it.
    for path, names in unset or ():
        with suppress(LookupError, AttributeError):  # The class has lost that field since.
            model = value
            for key in path:
                model = _parts(model)[key] if isinstance(key, str) else model[key]
            model.model_fields_set.difference_update(names)
    return value


def name_of(hint: Any) -> str:
    """An annotation as it is written."""
    return hint.__name__ if isinstance(hint, type) else str(hint)


@per_type
def _adapter(hint: Any) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(hint, config=_LOSSLESS)
    except PydanticUserError:  # A model or a dataclass has a configuration of its own.
        return TypeAdapter(hint)


def _parts(value: Any) -> Any:
    """What a container holds, by key or index. None for anything else."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple | deque):
        return dict(enumerate(value))
    if isinstance(value, BaseModel):
        return dict(iter(value)) | (value.__pydantic_private__ or {})
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _unset(value: Any, path: list[Any]) -> Iterator[list[Any]]:
    if isinstance(value, BaseModel) and (
        names := [name for name in type(value).model_fields if name not in value.model_fields_set]
    ):
        yield [path, names]
    for key, part in (_parts(value) or {}).items():
        if type(part) not in _SCALARS and type(key) in (str, int):
            yield from _unset(part, [*path, key])


def differs(value: Any, restored: Any, where: str = "result") -> str:
    """How `restored` is not `value`, or ''. Equality is not enough: (1,) must stay a tuple."""
    kind = type(value)
    if kind is not type(restored):
        if {kind, type(restored)} == {int, float} and value == restored and where != "result":
            return ""  # Such as `price: float = 0`.
        return f"{where} is a {kind.__name__}, and would come back as a {type(restored).__name__}"
    if kind in _SCALARS or (parts := _parts(value)) is None:
        same = value == restored or (kind is float and repr(value) == repr(restored))
        if isinstance(value, datetime):
            same = same and value.utcoffset() == restored.utcoffset()
        return "" if same else f"{where}, a {kind.__name__}, would come back with another value"
    others = _parts(restored)
    if parts.keys() != others.keys():
        return f"{where} would come back with other keys or another length"
    for key, part in parts.items():
        other = others[key]
        if type(part) in _SCALARS and type(part) is type(other) and part == other:
            continue
        inner = f"{where}.{key}" if isinstance(key, str) else f"{where}[{key!r}]"
        if problem := differs(part, other, inner):
            return problem
    return ""
