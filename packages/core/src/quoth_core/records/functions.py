"""Finds out which arguments any function takes, and calls it from sync or async code."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from inspect import Parameter
from types import SimpleNamespace
from typing import Any, get_type_hints

from ..errors import ArgumentError
from ..prompting.runner import PromptRunner
from ..runtime.drivers import ASYNC, SYNC, Driver
from .conversion import DeclaredType
from .names import name_for

_RESOURCES = ("provider", "session")


class Inputs:
    """The parameters of a function, which a record's values must fit."""

    def __init__(
        self, name: str, declared: Iterable[Parameter], type_of: Callable[[str], DeclaredType]
    ) -> None:
        self.name = name
        self.parameters: dict[str, Parameter] = {}
        self.extras: str | None = None
        """The name of the parameter that takes any further keywords."""
        for parameter in declared:
            if parameter.kind is Parameter.VAR_KEYWORD:
                self.extras = parameter.name
            elif (
                parameter.kind is not Parameter.VAR_POSITIONAL and parameter.name not in _RESOURCES
            ):
                self.parameters[parameter.name] = parameter
        self.types = {name: type_of(name) for name in self.parameters}

    def name_for(self, column: str) -> str:
        """Return the parameter that a column stands for. If there is none, return the column."""
        return name_for(column, self.parameters)


class Subject(Inputs):
    """Any function that records are run through."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise ArgumentError(f"This takes a function, not {function!r:.60}.")
        self.function = function
        self._origin = function.func if isinstance(function, partial) else function
        if not inspect.isroutine(self._origin) and not inspect.isclass(self._origin):
            self._origin = self._origin.__call__  # type: ignore[operator]
        self.runner = PromptRunner.of(self._origin)
        self.driver = ASYNC if inspect.iscoroutinefunction(self._origin) else SYNC
        self._signature = inspect.signature(function)
        self.takes_provider = self.runner is not None or "provider" in self._signature.parameters
        name = getattr(function, "__name__", None) or self._origin.__name__
        super().__init__(name, self._signature.parameters.values(), self.type_of)

    @property
    def needs_provider(self) -> bool:
        """Whether a call fails unless it is given `provider=`."""
        given = self._signature.parameters.get("provider")
        if self.runner and not self.runner.options.is_bound:
            return not isinstance(self.function, partial) or not self.function.keywords.keys() & {
                *_RESOURCES
            }
        return given is not None and given.default is Parameter.empty

    def type_of(self, name: str) -> DeclaredType:
        """Return the type of a parameter, or of the result for `return`. `Any` if it has none."""
        try:
            if self.runner and name == "return":
                return DeclaredType.of(self.runner.declaration.result_type())
            if self.runner:
                return DeclaredType.of(self.runner.declaration.hint(name) or Any)
            annotations = getattr(self._origin, "__annotations__", {})
            holder = SimpleNamespace(__annotations__={name: annotations.get(name, Any)})
            names = getattr(inspect.unwrap(self._origin), "__globals__", {})
            return DeclaredType.of(get_type_hints(holder, names, include_extras=True)[name])
        except (NameError, ArgumentError):  # A name that only type checkers import.
            if self.runner and name == "return":
                raise
            return DeclaredType.of(Any)

    async def call(self, driver: Driver, arguments: dict[str, Any], provider: Any = None) -> Any:
        """Call the function, whether or not it is of the driver's kind."""
        named = dict(arguments) if provider is None else {**arguments, "provider": provider}
        positional = [
            named.pop(name, parameter.default)
            for name, parameter in self.parameters.items()
            if parameter.kind is Parameter.POSITIONAL_ONLY
        ]
        call = partial(self.function, *positional, **named)
        result = call() if self.driver.is_async else await driver.blocking(call)
        if not inspect.iscoroutine(result):
            return result
        return await result if driver.is_async else ASYNC.run(result)
