"""Writes examples as the earlier turns of a call.

What is the same for every call comes first, and only once: the format instructions, and the
template's text before its first variable. So a prefix cache can keep it.
"""

import re
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import lru_cache
from inspect import Parameter
from typing import Any, NamedTuple

from quoth_core import ArgumentError, Message, Provider
from quoth_core._internal import (
    Layout,
    Output,
    PromptRunner,
    SchemaRewriter,
    Task,
)
from quoth_core._records import DeclaredType, Inputs, as_data, as_json

from ..cases.checking import case_arguments, converted
from ..cases.files import Record
from .embedding import text_of

# About one token each, in the tokenizers that spend most on numbers and on other scripts.
_PIECE = re.compile(r"[A-Za-z]{1,7}|\S|\n")
_TOKENS_OF_A_PAIR = 10
_TOKENS_OF_AN_ATTACHMENT = 800
_ENOUGH_TO_SHOW_THE_FORMAT = 3
_HEADING = "# Output Format\n"
_SUGGESTING = "Likely answer, to be corrected if it is wrong:"
_EMPTY: tuple[Any, ...] = (None, "", [], {})


class Shown(NamedTuple):
    """An example in the function's types: the template's variables, and the answer."""

    variables: dict[str, Any]
    answer: Any


class Turns:
    """Renders one call's examples with its function's template."""

    def __init__(self, runner: PromptRunner, task: Task) -> None:
        self._runner = runner
        self.inputs = _inputs_of(runner.declaration)
        self._task = task
        self.answer_type = DeclaredType.of(task.output.type if task.output else str)

    def typed(self, place: str, arguments: dict[str, Any], expected: Any) -> Shown:
        """Convert a stored example, or raise an `InputError` if it does not fit the function."""
        record = Record(place, arguments)
        given = case_arguments(self.inputs, record)
        defaults = {
            name: parameter.default
            for name, parameter in self.inputs.parameters.items()
            if parameter.default is not Parameter.empty
        }
        receiver = {k: v for k, v in self._task.arguments.items() if k in ("instance", "cls")}
        variables = {**receiver, **defaults, **given}
        if extras := self.inputs.extras:
            variables[extras] = {k: v for k, v in given.items() if k not in self.inputs.parameters}
        return Shown(variables, converted(record, "expected", self.answer_type, expected))

    def arguments(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Return a call's arguments as an example holds them: as JSON data, without defaults."""
        own = dict(variables[self.inputs.extras]) if self.inputs.extras else {}
        for name, parameter in self.inputs.parameters.items():
            value, default = variables[name], parameter.default
            if default is Parameter.empty or as_data(value) != as_data(default):
                own[name] = value
        return {name: as_data(value) for name, value in own.items()}

    def tokens(self, example: Shown) -> int:
        """Estimate what showing an example costs."""
        question = self._later_turn(example.variables)
        pieces = len(_PIECE.findall(question.text)) + len(_PIECE.findall(self._reply(example).text))
        return pieces + _TOKENS_OF_A_PAIR + _TOKENS_OF_AN_ATTACHMENT * len(question.media)

    def task(
        self, examples: list[Shown], labels: list[Any] | None, suggestion: Any, provider: Provider
    ) -> Task:
        """Return the call's task with these examples before it, offering only these labels.

        A weak model follows the `suggestion`, which beats its own guess. A strong one improves it.
        """
        task, output = self._task, self._task.output
        opening = output
        if output and labels:
            output = Output(output.type, _only(labels))
            opening = _worded(output, "Reply with one label as JSON, and nothing else.")
        elif output and len(examples) >= _ENOUGH_TO_SHOW_THE_FORMAT:
            opening = output = _with_nulls_optional(output)
            if provider.structured == "native":
                opening = _briefly(output)
        if output and suggestion and not labels:
            output = _requiring(output, suggestion)
        first = examples[0].variables if examples else task.arguments
        turns = [self._runner.compose_turn(first, opening, instruct=True)]
        for number, example in enumerate(examples, 1):
            following = examples[number].variables if examples[number:] else task.arguments
            turns += [self._reply(example), self._later_turn(following)]
        *earlier, message = turns
        text = message.text
        if labels:
            text = f"{text}\n\nChoose one of: {', '.join(map(as_json, labels))}"
        if suggestion is not None:
            text = f"{text}\n\n{_SUGGESTING} {as_json(suggestion)}"
        message = replace(message, text=text, media=task.message.media)
        return replace(
            task, message=message, earlier=tuple(map(Layout.mark_one_off, earlier)), output=output
        )

    def _later_turn(self, variables: Any) -> Message:
        unformatted = {**variables, "output_format": ""}
        message = self._runner.compose_turn(unformatted, self._task.output, instruct=False)
        layout = Layout.of(message)
        text = message.text[layout.repeats[0] if layout and layout.repeats else 0 :].strip()
        if not text:  # The arguments are all in the system message.
            text = text_of(self.arguments(variables))
        return Message("user", text, message.media)

    def _reply(self, example: Shown) -> Message:
        if self._task.output is None:
            return Message("assistant", example.answer)
        return Message("assistant", as_json(self.as_data(example.answer, brief=True)))

    def as_data(self, answer: Any, *, brief: bool = False) -> Any:
        """Return an answer as JSON data. If `brief`, without fields that are empty by default."""
        if (adapter := self.answer_type.adapter) is None:
            return as_data(answer)
        options: dict[str, Any] = {"mode": "json", "by_alias": True, "round_trip": True}
        data = adapter.dump_python(answer, **options)
        if not brief:
            return data
        return _without_empty(data, adapter.dump_python(answer, **options, exclude_defaults=True))


def _without_empty(data: Any, needed: Any) -> Any:
    """Drop the empty fields that `needed`, the same data without defaults, does not have."""
    if isinstance(data, dict) and isinstance(needed, dict):
        kept = (key for key in data if key in needed or data[key] not in _EMPTY)
        return {key: _without_empty(data[key], needed.get(key)) for key in kept}
    if isinstance(data, list) and isinstance(needed, list):
        return list(map(_without_empty, data, needed))
    return data


@lru_cache(maxsize=256)
def _inputs_of(declaration: Any) -> Inputs:
    name = declaration.name.rpartition(".")[2]
    parameters = [
        p for p in declaration.inputs.parameters.values() if p.name not in ("self", "cls")
    ]
    if any(parameter.kind is Parameter.VAR_POSITIONAL for parameter in parameters):
        raise ArgumentError(f"An example names its arguments, so {name}() cannot take *args.")

    def type_of(parameter: str) -> DeclaredType:
        try:
            return DeclaredType.of(declaration.hint(parameter) or Any)
        except ArgumentError:  # A name that only type checkers import.
            return DeclaredType.of(Any)

    return Inputs(name, parameters, type_of)


def _only(labels: list[Any]) -> dict[str, Any]:
    kind = {"type": "string"} if all(isinstance(label, str) for label in labels) else {}
    return {"enum": labels, **kind}


def _worded(output: Output, words: str) -> Output:
    reworded = copy(output)
    reworded.instructions = _HEADING + words
    return reworded


@lru_cache(maxsize=256)
def _with_nulls_optional(output: Output) -> Output:
    """Let the model leave out empty fields, as the examples do.

    A grammar otherwise demands each field whose default is null. A small model that has seen no
    null in the examples then makes up a value.
    """

    def without_null_default(node: dict[str, Any]) -> dict[str, Any]:
        return {key: part for key, part in node.items() if key != "default" or part is not None}

    return Output(output.type, SchemaRewriter(output.schema).mapped(without_null_default))


def _requiring(output: Output, fields: Iterable[str]) -> Output:
    """Have the model name these fields, if only as null. A small one would pass over some."""
    required = {*output.schema.get("required", ()), *fields}
    names = [name for name in output.schema["properties"] if name in required]
    return Output(output.type, {**output.schema, "required": names})


def _briefly(output: Output) -> Output:
    """Name a flat object's fields in place of its schema, unless that explains or limits them."""
    fields = output.schema.get("properties")
    if not fields or re.search(r'"(description|enum|format|\$ref)":', output.instructions):
        return output
    return _worded(output, f"Reply with a JSON object. Its fields are: {', '.join(fields)}.")
