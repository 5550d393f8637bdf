"""Takes pending tool calls through approval and execution to their results."""

import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from quoth_core import ApprovalRequest, ToolError, ToolRequest, ToolResult
from quoth_core._internal import (
    Approver,
    Driver,
    Step,
    current_journal,
    denial,
    emit,
    recorded,
    span,
    step_key,
)
from quoth_tools import Tool
from quoth_tools._internal import POSSIBLY_DONE, capped

from .events import ToolFinished, ToolStarted
from .log import Call, Entry, Finished, Log, Started

Save: TypeAlias = Callable[[Driver, str, ToolRequest, ToolResult | None], Awaitable[None]]
"""Commits a call under its key: with no result before it runs, and again with its result."""

INTERRUPTED = f"The tool was interrupted. {POSSIBLY_DONE}"

_MAX_MESSAGE = 2_000


@dataclass
class Work:
    """A session's log, with what acts on it."""

    log: Log
    tools: Mapping[str, Tool]
    approver: Approver | None
    parallel: int
    save: Save | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, entry: Entry) -> None:
        """Change the session. Parallel calls do so from their threads."""
        with self._lock:
            self.log.add(entry)

    def stop(self, call: Call, reason: str) -> None:
        """Give a call a result without running it."""
        content = INTERRUPTED if call.started else f"The tool did not run: {reason}"
        self.add(Finished("finished", call.position, content, True))

    async def resolve(self, driver: Driver, calls: Sequence[Call], *, events: bool = False) -> None:
        """Give each of `calls` its result."""
        threaded = self.parallel > 1 and len(calls) > 1
        for batch in [calls] if threaded else [[call] for call in calls]:
            # All are cleared first, so that stopping while a person decides interrupts no tool.
            for call in batch:
                if events:
                    await emit(ToolStarted(deepcopy(call.request)))
                await self._clear(driver, call)
            if threaded:
                await self._run_together(driver, batch, events)
            else:
                await self._run(driver, batch[0], threaded=False)
                await _report(batch[0], events)

    async def _run_together(self, driver: Driver, calls: Sequence[Call], events: bool) -> None:
        run = partial(self._run, driver, threaded=driver.is_async)
        async with driver.pool(self.parallel) as start:
            jobs = [start(partial(run, call)) for call in calls]
            for call, job in zip(calls, jobs, strict=True):
                await driver.join(job)
                await _report(call, events)

    async def _clear(self, driver: Driver, call: Call) -> None:
        """Finish a call that must not run."""
        tool = self.tools.get(call.request["name"])
        refusal: str | None = None
        if call.started and current_journal.get() is None:
            refusal = INTERRUPTED
        elif tool is None:
            known = f"The tools are: {', '.join(self.tools)}." if self.tools else "There are none."
            refusal = f"Unknown tool {call.request['name']!r:.80}. {known}"
        elif problem := call.request.get("argument_error"):
            refusal = capped(f"The tool did not run. Its arguments: {problem}", _MAX_MESSAGE)
        elif tool._needs_approval:
            step = self._step("approval", call, str | None)
            refusal = await recorded(driver, step, partial(self._ask, driver, tool, call))
        if refusal is not None:
            await self._finish(driver, call, refusal, is_error=True)

    async def _ask(self, driver: Driver, tool: Tool, call: Call) -> str | None:
        try:
            if not tool._asks_first(deepcopy(call.request["arguments"])):
                return None
        except ToolError as error:
            return str(error)
        arguments = deepcopy(call.request["arguments"]) or {}
        # A workflow's replay builds the session anew, so there the journal holds the call's key.
        request = ApprovalRequest(key=step_key() or call.key, name=tool.name, arguments=arguments)
        reason = await denial(driver, self.approver, request)
        return None if reason is None else f"The call was denied, and did not run: {reason}"

    async def _run(self, driver: Driver, call: Call, *, threaded: bool) -> None:
        if call.result:
            return
        await self._commit(driver, call)
        self.add(Started("started", call.position))
        invoke = partial(self._invoke, driver, call, threaded)
        try:
            outcome = await recorded(driver, self._step("tool", call, dict[str, Any]), invoke)
        except BaseException:
            if current_journal.get() is None:  # In a workflow it stays pending, to run again.
                self.stop(call, "interrupted")
            raise
        await self._finish(driver, call, **outcome)

    async def _finish(self, driver: Driver, call: Call, content: str, is_error: bool) -> None:
        self.add(Finished("finished", call.position, content, is_error))
        await self._commit(driver, call)

    async def _commit(self, driver: Driver, call: Call) -> None:
        if self.save:
            await self.save(driver, call.key, call.request, call.result)

    async def _invoke(self, driver: Driver, call: Call, threaded: bool) -> dict[str, Any]:
        tool, arguments = self.tools[call.request["name"]], deepcopy(call.request["arguments"])
        try:
            with span("tool", tool.name, request=call.request, tool=tool) as data:
                content = await tool._invoke(driver, arguments, threaded=threaded)
                data["result"] = ToolResult(request=call.request, content=content, is_error=False)
        except ToolError as error:
            return {"content": str(error), "is_error": True}
        return {"content": content, "is_error": False}

    def _step(self, kind: str, call: Call, result_type: Any) -> Step:
        # The position tells equal calls apart, in whatever order parallel ones begin.
        arguments = {"arguments": call.request["arguments"], "call": call.position}
        return Step(kind, call.request["name"], arguments, result_type)


async def _report(call: Call, events: bool) -> None:
    if events and call.result:
        await emit(ToolFinished(deepcopy(call.result)))
