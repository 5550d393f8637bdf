"""One tool of an MCP server: its arguments on the way there, and its result on the way back."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic_core import to_json

from quoth_core._internal import Driver, require

from .base import Limits, Tool
from .flags import convert_text
from .signatures import list_problems


class RemoteTool(Tool):
    """A tool as the server `listed` it. `start` sends a call over the connection."""

    def __init__(
        self, name: str, listed: Any, start: Callable[[dict[str, Any]], Future[Any]], limits: Limits
    ) -> None:
        def call(**arguments: Any) -> str:
            return self.invoke(arguments)

        super().__init__(call, name, listed.description or "", **limits)
        # OpenAI refuses an object schema that has no properties.
        self.parameters = {"properties": {}, **listed.input_schema}
        self._start = start

    def _check(self, arguments: Any) -> dict[str, Any]:
        """Checked here too, so that a rule for approval sees what the server would act on."""
        checked = convert_text(self, super()._check(arguments))
        kind = require("jsonschema", "mcp").validators.validator_for(self.parameters)
        # With an empty registry, a `$ref` never makes it fetch an address.
        validator = kind(self.parameters, registry=require("referencing", "mcp").Registry())
        problems = []
        with suppress(Exception):  # A schema that cannot be applied is left to its server.
            problems = [(each.path, each.message) for each in validator.iter_errors(checked)]
        if problems:
            raise self._failure(list_problems(problems))
        return checked

    async def _execute(self, driver: Driver, arguments: dict[str, Any], threaded: bool) -> str:
        import asyncio

        job = self._start(arguments)
        if driver.is_async:
            result = await self._awaited(partial(asyncio.wrap_future, job), in_thread=False)
        else:
            result = self._waited(job)
        text = "\n".join(map(_as_text, result.content))
        if not text and result.structured_content is not None:
            text = to_json(result.structured_content).decode()
        if result.is_error:
            raise self._failure(text)
        return text


def _as_text(block: Any) -> str:
    part = getattr(block, "resource", block)
    if isinstance(text := getattr(part, "text", None), str):
        return text
    return f"[{block.type}, not shown: {getattr(part, 'uri', None) or part.mime_type}]"
