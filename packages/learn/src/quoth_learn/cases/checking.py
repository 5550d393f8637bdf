"""Checks cases against a function's signature, before any of them is run."""

from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from quoth_core import InputError
from quoth_core._records import DeclaredType, Inputs, Subject

from .files import Cases, Record, read_records

_RESOURCES = ("provider", "session")


@dataclass(frozen=True)
class Case:
    """A case whose arguments and `expected` have the types that the function declares."""

    place: str
    arguments: dict[str, Any]
    expected: Any


def case_arguments(inputs: Inputs, record: Record) -> dict[str, Any]:
    """Return a record's arguments, each as its type. Raise if they do not make a call."""
    arguments: dict[str, Any] = {}
    for key, value in record.values.items():
        if key == "expected":
            continue
        name = inputs.name_for(key)
        if name in arguments:
            raise InputError(f"{record.place}: {name!r} is given twice.")
        if name in inputs.parameters:
            kind, parameter = inputs.types[name], inputs.parameters[name]
            if value != "" or kind.is_text or parameter.default is Parameter.empty:
                arguments[name] = converted(record, name, kind, value)
        elif inputs.extras and name not in _RESOURCES:
            arguments[name] = value
        else:
            raise InputError(
                f"{record.place}: {inputs.name}() has no argument {key!r:.60}. A case has "
                f"{', '.join([*inputs.parameters, 'expected'])}."
            )
    for name, parameter in inputs.parameters.items():
        if name not in arguments and parameter.default is Parameter.empty:
            raise InputError(f"{record.place}: the argument {name!r} is missing.")
    return arguments


def converted(record: Record, name: str, kind: DeclaredType, value: Any) -> Any:
    """Convert one value of a record, or raise an error with the record's place."""
    try:
        return kind.convert(value, record.folder)
    except InputError as error:
        raise InputError(f"{record.place}, {name}: {error}.") from None


def checked_cases(subject: Subject, cases: Cases, expected: DeclaredType | None) -> list[Case]:
    """Read and check all cases. `expected` is that value's type, or None if none is needed."""
    checked = []
    for record in read_records(cases, needs_expected=expected is not None):
        arguments, value = case_arguments(subject, record), record.values.get("expected")
        if expected is not None:
            if "expected" not in record.values:
                raise InputError(f"{record.place}: 'expected' is missing.")
            value = converted(record, "expected", expected, value)
        checked.append(Case(record.place, arguments, value))
    if not checked:
        raise InputError("There are no cases. Give at least one.")
    return checked
