"""Describes what decides a provider's replies, so that a kept reply goes only to its like."""

import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any

from ..messages import Request, as_matched
from ..providers.base import Provider, given_as
from .values import as_data, digest

_ALWAYS_DESCRIBED = (
    "model",
    "structured",
    "base_url",
    "api_base",
    "temperature",
    "options",
    "wrapped",
    "__quoth_adds_from__",  # A wrapper that adds to a request says here where it takes that from.
)
_NEVER_DESCRIBED = ("api_key", "timeout", "max_retries")


class ReplyKeys:
    """The keys under which the replies of one case or row are stored."""

    def __init__(self) -> None:
        self._asked = Counter[str]()

    def next_key(self, identity: object, request: Request) -> str:
        """Return the key of a request to the provider that has this identity."""
        # A function that asks the same thing again, as for a vote, wants another reply.
        self._asked[asked := digest([identity, as_matched(request).digest()])] += 1
        return f"{asked}:{self._asked[asked]}"

    @classmethod
    def identity_of(cls, value: Any, visit: Callable[[Any], None] = lambda _: None) -> Any:
        """Describe a provider by its class and by the arguments of its constructor that it keeps.

        `visit` is called with it, and with each provider inside it. Stored keys are made from the
        result, so a change to it makes users pay again.
        """
        if isinstance(value, list | tuple):
            return [cls.identity_of(item, visit) for item in value]
        if not isinstance(value, Provider):
            return as_data(value) if isinstance(value, str | int | float | dict) else None
        visit(target := given_as(value))
        kind = type(target)
        names = {*inspect.signature(kind).parameters, *_ALWAYS_DESCRIBED} - {*_NEVER_DESCRIBED}
        shown = {
            name: cls.identity_of(getattr(target, name, getattr(target, f"_{name}", None)), visit)
            for name in names
        }
        return [kind.__qualname__, {name: shown[name] for name in shown if shown[name] is not None}]
