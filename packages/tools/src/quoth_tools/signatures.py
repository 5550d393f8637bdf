"""From a function's signature to the schema that a model sees and the check of what it sends."""

import inspect
import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from quoth_core import ToolError, ToolSpec
from quoth_core._internal import as_function, describe

_PROBLEMS_SHOWN = 10


def inspect_function(
    function: Callable[..., Any], name: str | None, description: str | None
) -> tuple[ToolSpec, Callable[[dict[str, Any]], dict[str, Any]]]:
    """A function's description, and what converts its arguments without calling it."""
    stand_in = _stand_in(function)
    spec = describe(stand_in, name, description)
    adapter: TypeAdapter[dict[str, Any]] = TypeAdapter(stand_in)
    containers = {
        name: parameter.default
        for name, parameter in inspect.signature(stand_in).parameters.items()
        if isinstance(parameter.default, list | dict | set)
    }

    def convert(arguments: dict[str, Any]) -> dict[str, Any]:
        checked = validate(arguments)
        # pydantic copies such a default, and the function's changes to it would be lost.
        for name in containers.keys() - arguments.keys():
            if checked[name] == containers[name]:
                checked[name] = containers[name]
        return checked

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        # Only from JSON does a strict model accept a date as text or a tuple as a list.
        try:
            text = json.dumps(arguments)
        except TypeError:
            return adapter.validate_python(arguments)
        return adapter.validate_json(text)

    return spec, convert


def _stand_in(function: Callable[..., Any]) -> Any:
    """A function that returns its arguments, with the parameters that a model may set."""
    origin, fixed = function, set[str]()
    if isinstance(function, partial):
        origin, fixed = function.func, set(function.keywords)
    name = getattr(origin, "__name__", type(origin).__name__)
    try:
        parameters = list(inspect.signature(as_function(function)).parameters.values())
    except ValueError as error:
        raise ToolError(name, "definition", "it has no signature. Wrap it in a def.") from error
    if inspect.isfunction(function) and parameters and parameters[0].name == "self":
        del parameters[0]  # `@tool` on a method, which is bound later.
    parameters = [parameter for parameter in parameters if parameter.name not in fixed]

    def collect(**arguments: Any) -> dict[str, Any]:
        return arguments

    collect.__name__, collect.__doc__ = name, inspect.getdoc(origin)
    collect.__module__ = origin.__module__  # Where annotations in quotes are looked up.
    collect.__annotations__ = {
        each.name: each.annotation for each in parameters if each.annotation is not each.empty
    }
    vars(collect)["__signature__"] = inspect.Signature(parameters)
    return collect


def list_problems(problems: Sequence[tuple[Iterable[Any], str]]) -> str:
    """What a model is told about its arguments, from the path and the text of each problem."""
    return "it did not run. Correct these arguments and call it again:" + "".join(
        f"\n- {'.'.join(map(str, path)) or 'arguments'}: {text}"
        for path, text in problems[:_PROBLEMS_SHOWN]
    )
