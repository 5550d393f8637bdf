"""Reads the schema that is stored with a request, for whoever shows or checks a reply."""

import json
from typing import Any

from .payloads import encode
from .schemas import HAS_DEFAULT, RULES


class ReplySchema:
    """The JSON Schema of a reply or of one of its fields. None allows anything."""

    def __init__(self, schema: dict[str, Any] | None) -> None:
        self._schema = schema

    @property
    def has_hidden_default(self) -> bool:
        """Whether a default is made anew each time, and so cannot be shown."""
        return HAS_DEFAULT in (self._schema or {})

    @property
    def rules(self) -> dict[str, Any]:
        """The limits that JSON Schema has no keyword for, by Pydantic's names."""
        return dict((self._schema or {}).get(RULES, {}))

    def check(self, reply: Any, channel: str = "") -> None:
        """Raise `InvalidReplyError` if the schema rules the reply out."""
        if self._schema is not None:
            from .validation import check_against_schema  # jsonschema is slow to import.

            check_against_schema(json.loads(encode(reply)), self._schema, channel)
