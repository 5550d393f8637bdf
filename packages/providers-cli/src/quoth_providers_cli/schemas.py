"""Fits an answer's JSON Schema to what a CLI's schema flag accepts.

The answer is validated against its real type afterwards, so a constraint that is left out here is
still checked.
"""

import json
from dataclasses import replace
from typing import Any

from .command import ExecutionResult

_WRAPPER = "value"

# Claude Code refuses to start on a keyword that it does not know, such as `discriminator`.
_KEPT = {
    *("type", "title", "description", "enum", "const", "required", "minItems", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_FORMATS = {"date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"}
_UNSUPPORTED = {"allOf", "patternProperties", "prefixItems"}


class _InexpressibleError(Exception):
    pass


def fit(schema: dict[str, Any] | None, *, strict: bool) -> str | None:
    """`schema` as JSON with an object at its root, or None if the flag cannot express it.

    `strict` is OpenAI's mode, in which every object is closed and requires all its properties.
    """
    if schema is None:
        return None
    root = dict(schema)
    definitions = root.pop("$defs", {})
    if root.get("type") != "object":
        root = {"type": "object", "properties": {_WRAPPER: root}, "required": [_WRAPPER]}
    try:
        fitted = _fit(root, strict)
        if definitions:
            fitted["$defs"] = {name: _fit(node, strict) for name, node in definitions.items()}
    except _InexpressibleError:
        return None
    return json.dumps(fitted)


def unwrap(result: ExecutionResult, schema: dict[str, Any] | None) -> ExecutionResult:
    """Take the answer out of the object that `fit` put around `schema`, if it is in one."""
    if schema is None or schema.get("type") == "object":
        return result
    try:
        answer = json.loads(result.text)
    except ValueError:
        return result
    if isinstance(answer, dict) and list(answer) == [_WRAPPER]:
        return replace(result, text=json.dumps(answer[_WRAPPER], ensure_ascii=False))
    return result


def _fit(node: Any, strict: bool) -> dict[str, Any]:
    if not isinstance(node, dict) or _UNSUPPORTED & node.keys():
        raise _InexpressibleError
    if reference := node.get("$ref"):
        if not reference.startswith("#/$defs/"):
            raise _InexpressibleError
        return {"$ref": reference}  # Strict mode allows nothing beside it.
    fitted = {key: value for key, value in node.items() if key in _KEPT}
    if node.get("format") in _FORMATS:
        fitted["format"] = node["format"]
    if choices := node.get("anyOf") or node.get("oneOf"):
        fitted["anyOf"] = [_fit(choice, strict) for choice in choices]
    if "items" in node or node.get("type") == "array":
        fitted["items"] = _fit(node.get("items", {}), strict)
    if "properties" in node:
        fitted["properties"] = {
            name: _fit(value, strict) for name, value in node["properties"].items()
        }
    others = node.get("additionalProperties")
    if others is not None:
        fitted["additionalProperties"] = (
            others if isinstance(others, bool) else _fit(others, strict)
        )
    if strict and not fitted.keys() & {"type", "anyOf"}:
        raise _InexpressibleError
    if strict and node.get("type") == "object":
        if "properties" not in node or others not in (None, False):
            raise _InexpressibleError  # Closing a mapping would leave only the empty one.
        fitted |= {"required": list(node["properties"]), "additionalProperties": False}
    return fitted
