"""Pydantic adapters, built once per type: building one costs more than a model call's own CPU."""

from collections.abc import Callable, Mapping
from functools import lru_cache, wraps
from typing import Any, Self, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")


def per_type(build: Callable[[Any], T]) -> Callable[[Any], T]:
    """Cache `build` by annotation. Annotations that cannot be hashed are built each time."""
    cached = lru_cache(maxsize=512)(build)

    @wraps(build)
    def get(annotation: Any) -> T:
        try:
            hash(annotation)
        except TypeError:
            return build(annotation)
        return cached(annotation)

    return get


@per_type
def adapter_for(annotation: Any) -> TypeAdapter[Any]:
    """The validator and serializer of a type."""
    return TypeAdapter(annotation)


class PlainData:
    """Gives a dataclass its JSON form."""

    def to_dict(self) -> dict[str, Any]:
        """A copy as JSON-ready data, without the fields that have their default."""
        data: dict[str, Any] = adapter_for(type(self)).dump_python(
            self, mode="json", exclude_defaults=True
        )
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`."""
        value: Self = adapter_for(cls).validate_python(data)
        return value
