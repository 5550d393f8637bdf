"""Between command-line flags and a tool's arguments, by the tool's JSON Schema."""

import json
from collections import deque
from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

from quoth_core import ToolSpec
from quoth_core._internal import InputError

HELP = {"--help": True}
"""The arguments that stand for `--help`. No parameter of a function can have this name."""

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_KINDS = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
    type(None): "null",
}


class _Parameter:
    """One property of a schema, with its references followed and its unions spread out."""

    def __init__(self, schema: Any, root: dict[str, Any]) -> None:
        self.schema: dict[str, Any] = schema if isinstance(schema, dict) else {}
        self._root = root
        self._options: list[dict[str, Any]] = []
        waiting = [schema]
        while waiting:
            option = waiting.pop(0)
            if isinstance(option, dict) and option not in self._options:
                self._options.append(option)
                waiting += [*option.get("anyOf", ()), *option.get("oneOf", ())]
                waiting.append(_definitions(root).get(option.get("$ref", "").split("/")[-1]))
        self.choices = [value for option in self._options for value in option.get("enum", ())]
        self.kinds = {_KINDS[type(value)] for value in self.choices}
        for option in self._options:
            kind = option.get("type", [])
            self.kinds.update([kind] if isinstance(kind, str) else kind)

    def is_only(self, kind: str) -> bool:
        return self.kinds - {"null"} == {kind}

    @property
    def item(self) -> "_Parameter":
        items = [option["items"] for option in self._options if "items" in option]
        return _Parameter({"anyOf": items}, self._root)

    def read(self, text: str) -> Any:
        """Text stays text wherever it may, so that `007` and `null` can be said."""
        if "string" in self.kinds:
            return text
        try:
            # Unlike json.loads, it refuses what is too deep, or too broken, to be saved again.
            value = from_json(text.encode())
            json.dumps(value, allow_nan=False)
        except ValueError:
            return text
        return value

    @property
    def placeholder(self) -> str:
        if self.is_only("boolean"):
            return ""
        if self.is_only("array"):
            return f"{self.item.placeholder or ' <boolean>'}..."
        kinds = sorted(self.kinds - {"null"})
        return f" <{'|'.join(map(str, self.choices or kinds)) or 'value'}>"


def _definitions(root: dict[str, Any]) -> dict[str, Any]:
    return root.get("$defs") or root.get("definitions") or {}  # The second is draft 7's.


def _parameters(spec: ToolSpec) -> dict[str, _Parameter]:
    properties = spec.parameters.get("properties") or {}
    return {name: _Parameter(schema, spec.parameters) for name, schema in properties.items()}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def parse_flags(spec: ToolSpec, flags: list[str]) -> dict[str, Any]:
    """The arguments that `flags` stand for, or an `InputError` that a model can act on."""
    parameters = _parameters(spec)
    names = {_flag(name): name for name in parameters}
    arguments: dict[str, Any] = {}
    words = deque(flags)

    def mistake(problem: str) -> InputError:
        return InputError(f"{problem} Usage: {usage(spec)}")

    while words:
        word = words.popleft()
        written, equals, attached = word.partition("=")
        flag = written.replace("_", "-")
        if flag in ("--help", "-h") and flag not in names:
            return dict(HELP)
        if not flag.startswith("--"):
            raise mistake(f"{word!r:.80} has no flag. Put quotes around a value with spaces.")
        name, opposite = names.get(flag), names.get(flag.replace("--no-", "--", 1))
        if name is None and opposite and parameters[opposite].is_only("boolean") and not equals:
            arguments[opposite] = False
            continue
        if name is None and not spec.parameters.get("additionalProperties"):
            raise mistake(f"There is no flag {written:.80}.")
        name = name or written[2:].replace("-", "_")
        parameter = parameters.get(name) or _Parameter({}, {})
        if equals:
            words.appendleft(attached)
        if name in arguments and not parameter.is_only("array"):
            raise mistake(f"{flag} is given twice.")
        if parameter.is_only("boolean"):
            given = equals or (words and words[0].lower() in _TRUTH)
            value = words.popleft() if given else "true"
            arguments[name] = _TRUTH.get(value.lower(), value)
        elif not words or (not equals and words[0] in names):
            raise mistake(f"{flag} needs a value.")
        elif parameter.is_only("array"):
            arguments.setdefault(name, []).extend(_take_items(parameter, words))
        else:
            arguments[name] = parameter.read(words.popleft())
    return arguments


def _take_items(parameter: _Parameter, words: deque[str]) -> list[Any]:
    values = [words.popleft()]
    while words and not words[0].startswith("--"):
        values.append(words.popleft())
    if len(values) == 1 and isinstance(whole := parameter.read(values[0]), list):
        return whole
    return list(map(parameter.item.read, values))


def convert_text(spec: ToolSpec, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments with `"50"` as `50`, wherever the schema has a type that is not text."""
    typed = {name: each for name, each in _parameters(spec).items() if each.kinds}
    return {
        name: typed[name].read(value) if name in typed and isinstance(value, str) else value
        for name, value in arguments.items()
    }


def write_flags(arguments: Mapping[str, Any]) -> list[str]:
    """The reverse of `parse_flags`."""
    if arguments == HELP:
        return ["--help"]
    flags: list[str] = []
    for name, value in arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        flags += [f"{_flag(name)}={text}"] if text.startswith("--") else [_flag(name), text]
    return flags


def usage(spec: ToolSpec) -> str:
    """How to call a tool, in one line."""
    required = spec.parameters.get("required", ())
    parts = [spec.name]
    for name, parameter in _parameters(spec).items():
        part = f"{_flag(name)}{parameter.placeholder}"
        parts.append(part if name in required else f"[{part}]")
    return " ".join(parts)


def help_text(spec: ToolSpec) -> str:
    """What `--help` prints."""
    lines = [f"Usage: {usage(spec)}", spec.description]
    for name, parameter in _parameters(spec).items():
        rest = {key: value for key, value in parameter.schema.items() if key != "title"}
        text = rest.pop("description", "")
        lines.append(f"  {_flag(name)}  {text} {json.dumps(rest, ensure_ascii=False)}")
    if definitions := _definitions(spec.parameters):
        lines.append(f"Give an object as JSON: {json.dumps(definitions, ensure_ascii=False)}")
    return "\n".join(filter(None, lines))
