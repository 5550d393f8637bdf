"""The tool loop: model, tools, model, until there is an answer."""

import inspect
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from quoth_core import Message, Provider, Reply, Request, ToolRequest
from quoth_core._internal import (
    ArgumentError,
    Driver,
    InputError,
    OnText,
    Task,
    answer,
    check_limits,
    emit,
    exchange,
)
from quoth_tools._internal import find_calls, instructions

from .errors import SessionError, TurnLimitError
from .events import RunFinished, TextDelta
from .log import BRIDGE, Asked, Replied

if TYPE_CHECKING:
    from .session import Session

Prepare: TypeAlias = Callable[[Request], Request | Awaitable[Request]]

RESUME = Message("user")
"""As a task's message: add no turn, and go on from where the session stopped."""

_WRAP_UP = Message("user", "Answer now with what you have. Do not use any more tools.")


@dataclass
class Run:
    """One `task`, taken to its value on a session.

    With `events`, it emits `RunEvent`s, so it must be stepped by a stream. With `wrap_up`, the
    last of `max_turns` calls is offered no tools, so that the run ends in an answer.
    """

    driver: Driver
    session: "Session"
    task: Task
    provider: Any = None
    events: bool = False
    wrap_up: bool = False

    def __post_init__(self) -> None:
        self._provider = self.session._choose(self.provider)
        self._work = self.session._work
        self._log = self._work.log
        self._turns = 0
        self._asks = 0
        # Servers that enforce a schema mostly cannot while tools are on offer, and a schema would
        # forbid a run block. So the answer may need one more call, with a schema and no tools.
        self._formats_last = bool(
            self.task.output and self._work.tools and self._provider.structured == "native"
        )

    async def value(self) -> Any:
        """Run to the end."""
        if self.task.max_turns < 1:
            raise InputError(f"max_turns must be 1 or more, not {self.task.max_turns}.")
        for tool in self._work.tools.values():
            tool._require_mode(self.driver)
        retries = max(self.task.retries, self.session._retries) + self._formats_last
        with self.session._operation():
            value = await answer(self.driver, replace(self.task, retries=retries), self._ask)
        if self.events:
            await emit(RunFinished(value))
        return value

    async def _ask(self, message: Message) -> Reply:
        log = self._log
        self._asks += 1
        if message is not RESUME:
            require_settled(self.session)
            system = self.task.system if self._asks == 1 else log.system
            self._work.add(Asked("asked", message, system))
        elif not log.entries:
            raise SessionError("There is nothing to resume. Pass a prompt.")
        while log.answer is None:
            if self._turns >= self.task.max_turns:
                raise TurnLimitError(
                    f"No answer after max_turns={self._turns} model calls. To go on, call run() "
                    "or arun() with no prompt; to give up, cancel_pending()."
                )
            await self._work.resolve(self.driver, log.pending, events=self.events)
            reply = await self._turn()
            if reply.finish in ("truncated", "refused"):
                return reply
        return log.answer

    async def _turn(self) -> Reply:
        self._turns += 1
        tools, blocks = self._work.tools, self.session._run_blocks
        last = self.wrap_up and self._turns == self.task.max_turns and bool(tools)
        usable = bool(tools) and not last and not (self._formats_last and self._asks > 1)
        # The lesson stays when tools are withheld, so that the server's prefix cache holds.
        system = system_message(self.session._system, self._lesson(), self._log.system)
        schema = self.task.output.schema if self.task.output else None
        request = Request(
            (*system, *self._log.messages(), *([BRIDGE, _WRAP_UP] if last else ())),
            tuple(tools.values()) if usable and not blocks else (),
            None if usable and blocks else schema,
        )
        reply = await send(self.driver, self.session, self._provider, request, self._listener())
        calls: Sequence[ToolRequest] = ()
        if reply.tool_requests and (reply.finish != "tools" or (tools and not usable)):
            # Cut off, refused or not on offer. The native blocks hold these calls too.
            finish = "complete" if reply.finish == "tools" else reply.finish
            reply = replace(reply, tool_requests=(), native=None, finish=finish)
        elif usable and blocks and reply.finish == "complete":
            calls = find_calls(reply.text, tools)
        keep(self.session, reply, calls)
        return reply

    def _lesson(self) -> str | None:
        tools = self._work.tools
        return instructions(tools.values()) if tools and self.session._run_blocks else None

    def _listener(self) -> OnText | None:
        if self.task.listen:
            return self.task.listen()
        return (lambda text: emit(TextDelta(text))) if self.events else None


def system_message(*parts: str | None) -> list[Message]:
    """One system message, since many chat templates take no more, or none."""
    text = "\n\n".join(filter(None, parts))
    return [Message("system", text)] if text else []


def require_settled(session: "Session") -> None:
    """Raise if a call has no result, because no server accepts such a conversation."""
    if pending := session._work.log.pending:
        raise SessionError(
            f"The call to {pending[0].request['name']!r} is still pending. First resume with run() "
            "or arun() and no prompt, or call resolve_pending() or cancel_pending()."
        )


async def send(
    driver: Driver,
    session: "Session",
    provider: Provider,
    request: Request,
    on_text: OnText | None = None,
) -> Reply:
    """Make a model call within the session's limits, through its `prepare` hook."""
    log = session._work.log
    check_limits(session.limits, len(log.exchanges), log.usage)
    if session._prepare:
        prepared = session._prepare(request)
        if inspect.isawaitable(prepared):
            prepared = await prepared
        if not isinstance(prepared, Request):
            raise ArgumentError(f"prepare= must return a Request, not {prepared!r:.80}.")
        request = prepared
    return await exchange(driver, provider, request, on_text)


def keep(session: "Session", reply: Reply, blocks: Sequence[ToolRequest] = ()) -> None:
    """Add a reply to the session, with a nonce that no other reply anywhere has."""
    nonce = os.urandom(12).hex() if blocks or reply.tool_requests else ""
    session._work.add(Replied("replied", reply, tuple(blocks), nonce))
