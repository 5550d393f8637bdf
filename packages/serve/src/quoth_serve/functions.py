"""A prompt function as a chat model and as an MCP tool. Neither stores anything."""

import inspect
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, wraps
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool

from quoth_core import (
    ArgumentError,
    AsyncStream,
    Decision,
    Message,
    ProviderLike,
    ReasoningDelta,
    UnsupportedModeError,
)
from quoth_core._internal import PromptRunner
from quoth_session import TextDelta
from quoth_session._internal import ChatState
from quoth_tools._internal import CheckedFunction

from .failures import bad_request, without_secrets
from .pacing import Pacer
from .turns import OnEvent, Outcome


class ServedFunction:
    """Checks a client's arguments against a prompt function's annotations, and calls it."""

    def __init__(
        self, function: Callable[..., Any], runner: PromptRunner, provider: ProviderLike | None
    ) -> None:
        self.name = function.__name__
        if runner.options.session is not None:
            raise ArgumentError(
                f"{self.name} is bound to one session, which all clients would share. Serve a "
                "function that makes a session."
            )
        if provider is None and runner.options.provider is None:
            raise ArgumentError(
                f"{self.name} has no provider. Pass provider=, or bind one with with_options()."
            )
        self._runner = runner
        self._resources = {} if runner.options.provider is not None else {"provider": provider}
        self._function = CheckedFunction(function)
        self.spec = self._function.spec
        # A decorator around the function, or the object of a method, must not be bypassed.
        is_bare = inspect.isfunction(function) and vars(function)["__wrapped__"] is runner.function
        self._async_runner = _as_async(runner) if is_bare else None
        # A body may change the model's text, and then only its result is the answer.
        self._streams_text = runner.declaration.is_empty and self.result_type is str

    @cached_property
    def result_type(self) -> Any:
        """The type of the function's result."""
        return self._runner.declaration.result_type()

    @cached_property
    def result_adapter(self) -> TypeAdapter[Any] | None:
        """Describes and encodes a typed result. It is None for text, and for an unknown type."""
        if self.result_type not in (str, Any):
            with suppress(PydanticUserError):
                return TypeAdapter(self.result_type)
        return None

    @cached_property
    def result_schema(self) -> dict[str, Any] | None:
        """The JSON Schema of a typed result."""
        return self.result_adapter and self.result_adapter.json_schema(mode="serialization")

    async def call(self, arguments: dict[str, Any], on_event: OnEvent | None = None) -> Any:
        """Return the function's result. `on_event` gets the text and reasoning as they come."""
        checked = self._function.check(arguments, self._refusal) | self._resources
        if self._async_runner:
            try:
                return await self._run(self._async_runner, checked, on_event)
            except UnsupportedModeError:
                if self._runner.driver.is_async:
                    raise
                self._async_runner = None  # Its provider has only sync methods.
        return await self._function.call(checked)

    def _refusal(self, problem: str) -> Exception:
        return bad_request(without_secrets(f"{self.name}: {problem:.1000}"))

    async def _run(
        self, runner: PromptRunner, arguments: dict[str, Any], on_event: OnEvent | None
    ) -> Any:
        if on_event is None or not (self._streams_text or runner.options.stream_reasoning):
            return await runner.run((), dict(arguments))
        stream: AsyncStream[Any, Any] = runner.stream(**arguments)
        pacer = Pacer()
        async with stream:
            async for item in stream:
                if isinstance(item, ReasoningDelta):
                    on_event(item)
                elif self._streams_text:
                    on_event(TextDelta(item))
                await pacer.after_piece()
        return stream.result

    async def state(self) -> ChatState:
        """Return that the conversation has not begun, as each call stands alone."""
        return ChatState()

    async def problem_with(self, question: str) -> str | None:
        """Return None, since only a session has a check."""
        return None

    async def ask(
        self, question: Message, history: Sequence[Message], on_event: OnEvent
    ) -> Outcome:
        """Call the function with the arguments that the question holds."""
        if question.media:
            raise bad_request(f"{self.name} takes no attachments.")
        return Outcome(await self.call(self._arguments_in(question.text), on_event))

    async def go_on(
        self, decisions: Sequence[Decision], history: Sequence[Message], on_event: OnEvent
    ) -> Outcome:
        """Refuse, since there is never a turn to go on with."""
        raise bad_request("The last message must be the user's, and say something.")

    async def messages(self) -> list[Message]:
        """Return no messages, since none are kept."""
        return []

    def _arguments_in(self, text: str) -> dict[str, Any]:
        """Read a JSON object of arguments, or take the text as the one argument that is needed."""
        properties = self.spec.parameters.get("properties", {})
        needed = self.spec.parameters.get("required") or list(properties)[:1]
        try:
            value = from_json(text)
        except ValueError:
            value = text
        if isinstance(value, dict) and set(needed) <= value.keys() <= properties.keys():
            return value
        if len(needed) > 1:
            example = json.dumps(dict.fromkeys(needed, "..."))
            raise bad_request(f"Send the arguments of {self.name} as a JSON object: {example}")
        return dict.fromkeys(needed, text)


def _as_async(runner: PromptRunner) -> PromptRunner:
    """Return a runner whose model calls can be cancelled, and whose body blocks no event loop."""
    if runner.driver.is_async:
        return runner

    @wraps(runner.function)
    async def body(*args: Any, **kwargs: Any) -> Any:
        if runner.declaration.is_empty:
            return None
        return await run_in_threadpool(runner.function, *args, **kwargs)

    return PromptRunner(body, runner.declaration, runner.options)
