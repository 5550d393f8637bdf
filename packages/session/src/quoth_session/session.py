"""`Session`: what users call. The loop is in loop.py, and the state in log.py."""

import threading
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, Literal, Self, TypeVar, overload

from quoth_core import (
    ApprovalRequest,
    Approver,
    ArgumentError,
    AsyncStream,
    InputError,
    Message,
    Provider,
    Stream,
    ToolRequest,
    ToolResult,
    Usage,
    UsageLimits,
)
from quoth_core._internal import (
    ASYNC,
    SYNC,
    Driver,
    Output,
    SingleCall,
    Task,
    Tools,
    as_provider,
    compose,
    emit,
    exchange,
    run_sync,
)
from quoth_tools import Tool, prepare_tools

from . import snapshots
from .calling import ToolCaller
from .conversation import Conversation
from .delegating import Delegate, current_tab
from .entries import Asked
from .errors import ApprovalPendingError, CheckError
from .events import RunEvent, RunFinished, RunPaused
from .log import Log, ToolCall
from .loop import LoopOptions, ToolLoop
from .operation import Operation, announce_change
from .prompts import RESUME, Question, read_prompt
from .roles import HandOver, Role
from .settings import Check, Prepare, Settings, Trusted
from .transcript import transcript
from .window import Window

T = TypeVar("T")


class Session:
    """A conversation in which a model works with tools. It does one operation at a time.

    Args:
        provider: Assign `session.provider` to move the conversation to another.
        tools: Functions and tools, as a list or a mapping.
        system: The system message.
        tool_calls: `"blocks"` has the model write run blocks, in place of its tool API.
        parallel: How many tool calls of one reply may run at once.
        approve: Decides on calls that need approval. Without it, they do not run.
        prepare: Gets each `Request`, and returns the one to send.
        limits: No model call starts once the session's totals reach one of these.
        retries: How often a run asks again, with the error, when its answer is not valid.
        tool_choice: "required", "none" or a tool's name, for the first reply to each question.
        stream_reasoning: Whether streams also hold `ReasoningDelta`s.
        wait_for_approval: With False, a call that has no decision yet ends the run: a stream with
            `RunPaused`, and `run` with `ApprovalPendingError`.
        inject: The values of the tools' `Injected` parameters, by name.
        trust: What a run takes from a list of messages besides the user's and the assistant's
            words: "system" for system messages, and "tool" for tool calls and their results.
        window: A `Trim` or a `Summarize`, which keeps a long conversation within its tokens.
        in_thread: Run every sync tool, check, `prepare` and approver in a thread, so that none
            blocks an async run's event loop.
        check_input: Gets each message of the user's as text, before it is stored or sent. A string
            that it returns is a problem, and stops the run with a `CheckError`.
        check_output: Gets the answer. A problem goes back to the model, as often as `retries`
            allows, and then is a `CheckError`.
    """

    def __init__(
        self,
        provider: Any = None,
        tools: Tools | None = None,
        *,
        system: str | None = None,
        tool_calls: Literal["native", "blocks"] = "native",
        parallel: int = 1,
        approve: Approver | None = None,
        prepare: Prepare | None = None,
        limits: UsageLimits | None = None,
        retries: int = 0,
        tool_choice: str | None = None,
        stream_reasoning: bool = False,
        wait_for_approval: bool = True,
        inject: Mapping[str, Any] | None = None,
        trust: Trusted = (),
        window: Window | None = None,
        in_thread: bool = False,
        check_input: Check | None = None,
        check_output: Check | None = None,
    ) -> None:
        self.provider = provider
        self._settings = Settings(
            system=system,
            tool_calls=tool_calls,
            parallel=parallel,
            approve=approve,
            prepare=prepare,
            limits=limits,
            retries=retries,
            tool_choice=tool_choice,
            stream_reasoning=stream_reasoning,
            wait_for_approval=wait_for_approval,
            inject=inject,
            trust=trust,
            window=window,
            in_thread=in_thread,
            check_input=check_input,
            check_output=check_output,
        )
        self._conversation = Conversation(prepare_tools(tools), self._settings)
        self._busy = threading.Lock()
        announce_change(self, is_new=True)

    def with_options(self, **options: Any) -> "Session":
        """Return a session with no conversation yet, and this one's options except for these."""
        tools = self._conversation.first_role.toolbox.tools
        return Session(
            **{"provider": self.provider, "tools": tools, **vars(self._settings), **options}
        )

    def as_tool(self, name: str, description: str, *, hand_over: bool = False) -> Tool:
        """Return a tool through which another session's model uses this session's options.

        Each call takes a task to its answer in a new conversation, and adds to the caller's usage.
        With `hand_over`, a call gives the caller's conversation to this session's provider, system
        message and tools instead, until its model calls `hand_back`.
        """
        if hand_over:
            if self._settings.check_input or self._settings.check_output:
                raise InputError("After a hand-over the first session's checks apply. Move them.")
            role = Role(self._conversation.first_role.toolbox.tools, self._settings, self.provider)
            return HandOver(name, description, role).as_tool()
        if not self._settings.wait_for_approval:
            raise InputError(
                "A session cannot pause inside a tool call. Use hand_over=True, or leave out "
                "wait_for_approval=False."
            )
        return Delegate(name, description, self._run_as_tool, self.tools).as_tool()

    async def _run_as_tool(self, driver: Driver, task: str, in_thread: bool) -> Any:
        session = self.with_options(in_thread=in_thread or self._settings.in_thread)
        tab = session._conversation.tab = current_tab.get()
        try:
            return await session._run(driver, False, task)
        finally:
            if tab:
                tab.calls += session._log.model_calls
                tab.usage += session._log.usage

    @property
    def _log(self) -> Log:
        return self._conversation.latest_log()

    @property
    def limits(self) -> UsageLimits | None:
        """The limits on the session's totals. They can be assigned at any time."""
        return self._settings.limits

    @limits.setter
    def limits(self, limits: UsageLimits | None) -> None:
        self._settings.limits = limits

    @property
    def tools(self) -> list[Tool]:
        """The tools, in a new list."""
        return list(self._conversation.first_role.toolbox.tools.values())

    @property
    def history(self) -> list[dict[str, Any]]:
        """A copy of each exchange: its `context`, the reply's `text`, and its tool `work`."""
        return deepcopy(self._log.history())

    @property
    def messages(self) -> list[Message]:
        """What the user, the model and the tools have said, as a client would show or hold it."""
        return deepcopy(list(transcript(self._log.entries)))

    @property
    def pending_approvals(self) -> list[ApprovalRequest]:
        """The calls that a run has left waiting for a `Decision`."""
        return deepcopy(self._log.approvals)

    @property
    def pending_requests(self) -> list[ToolRequest]:
        """The calls that have no result yet."""
        return deepcopy([call.request for call in self._log.pending])

    @property
    def ready_results(self) -> list[ToolResult]:
        """The results that wait for the next successful model call."""
        return deepcopy(self._log.ready)

    @property
    def usage(self) -> Usage:
        """The tokens of all the session's model calls."""
        return self._log.usage

    @overload
    def run(self, prompt: Question = None, /, *, output_type: type[T], **options: Any) -> T: ...
    @overload
    def run(self, prompt: Question = None, /, **options: Any) -> Any: ...
    def run(self, prompt: Question = None, /, **options: Any) -> Any:
        """Ask, run the tools that the model calls, and return its final text or value.

        `prompt` is text, a `Prompt`, or a list of messages that ends with the user's. With none, or
        with a `Decision` or a list of those, the run that stopped goes on. The options are
        `output_type=None`, `max_turns=20` (model calls), `provider=None` (for this run only), and
        the template's variables.
        """
        return run_sync(self._run(SYNC, False, prompt, **options))

    @overload
    async def arun(
        self, prompt: Question = None, /, *, output_type: type[T], **options: Any
    ) -> T: ...
    @overload
    async def arun(self, prompt: Question = None, /, **options: Any) -> Any: ...
    async def arun(self, prompt: Question = None, /, **options: Any) -> Any:
        """The async form of `run`."""
        return await self._run(ASYNC, False, prompt, **options)

    def stream(self, prompt: Question = None, /, **options: Any) -> Stream[RunEvent, Any]:
        """Do what `run` does, as a stream of events. A run that is closed early can be resumed."""
        return Stream(lambda: self._run(SYNC, True, prompt, **options))

    def astream(self, prompt: Question = None, /, **options: Any) -> AsyncStream[RunEvent, Any]:
        """The async form of `stream`."""
        return AsyncStream(lambda: self._run(ASYNC, True, prompt, **options))

    async def acall(self, context: str, *, provider: Any = None) -> tuple[str, list[ToolRequest]]:
        """Make one model call with `context` and the ready results, and no history."""
        if not isinstance(context, str):
            raise ArgumentError(
                f"acall() takes text, not a {type(context).__name__}. See aprompt()."
            )
        return await self._call_once(ASYNC, Message("user", context), None, provider)

    def prompt(
        self,
        template: Callable[..., str],
        /,
        *,
        output_type: Any = None,
        provider: Any = None,
        **variables: Any,
    ) -> tuple[Any, list[ToolRequest]]:
        """Render a `Prompt`, make one model call as `acall` does, and parse the reply."""
        output = Output.of(output_type)
        return run_sync(
            self._call_once(SYNC, compose(template, variables, output), output, provider)
        )

    async def aprompt(
        self,
        template: Callable[..., str],
        /,
        *,
        output_type: Any = None,
        provider: Any = None,
        **variables: Any,
    ) -> tuple[Any, list[ToolRequest]]:
        """The async form of `prompt`."""
        output = Output.of(output_type)
        return await self._call_once(ASYNC, compose(template, variables, output), output, provider)

    async def resolve(self, request: ToolRequest) -> ToolResult:
        """Run one call of the latest reply, or give the result that it already has."""
        async with self._operation(ASYNC) as log:
            for call in log.calls:
                if call.request == request:
                    return (await self._resolve([call]))[0]
        raise InputError(f"The latest reply has no call {request!r:.200}. See pending_requests.")

    async def resolve_pending(self) -> list[ToolResult]:
        """Run the calls that have no result, and return their results in order."""
        async with self._operation(ASYNC) as log:
            return await self._resolve(log.pending)

    def cancel_pending(self, reason: str = "stopped") -> list[ToolResult]:
        """Give each pending call an error result that holds `reason`, and run none."""
        return run_sync(self._cancel_pending(SYNC, reason))

    async def acancel_pending(self, reason: str = "stopped") -> list[ToolResult]:
        """The async form of `cancel_pending`, for a session that has a database or an inbox."""
        return await self._cancel_pending(ASYNC, reason)

    async def _cancel_pending(self, driver: Driver, reason: str) -> list[ToolResult]:
        async with self._operation(driver) as log:
            calls = log.pending
            await ToolCaller(driver, self._conversation).cancel(reason)
            return _results(calls)

    def to_dict(self) -> dict[str, Any]:
        """Return a JSON-ready snapshot of the conversation, its `system` and its `tool_calls`."""
        return snapshots.write(self._log, self._settings)

    @classmethod
    def from_dict(cls, snapshot: Mapping[str, Any], /, **options: Any) -> Self:
        """Go on from a snapshot. The options, such as `provider` and `tools`, are `Session`'s."""
        session = cls(**(snapshots.saved_options(snapshot) | options))
        session.__quoth_apply_changes__(snapshot.get("entries"))
        return session

    async def _run(
        self,
        driver: Driver,
        streaming: bool,
        prompt: Question,
        /,
        *,
        output_type: Any = None,
        max_turns: int = 20,
        provider: Any = None,
        **variables: Any,
    ) -> Any:
        output = Output.of(output_type)
        question, history, decisions = read_prompt(prompt, variables, output, self._settings.trust)
        system = history.system if history else None
        task = Task(question, system, output, max_turns=max_turns)
        options = LoopOptions(
            on_event=emit if streaming else None, history=history, decisions=decisions
        )
        try:
            value = await self.__quoth_answer__(driver, task, options, provider)
        except ApprovalPendingError as error:
            if not streaming:
                raise
            await emit(paused := RunPaused(error.approvals))
            return paused
        if streaming:
            await emit(RunFinished(value))
        return value

    async def __quoth_answer__(
        self, driver: Driver, task: Task, options: LoopOptions | None = None, provider: Any = None
    ) -> Any:
        """Take a task through the tool loop and return its value, for a prompt or an agent."""
        chosen = self._provider_for(provider)
        options, question = (
            options or LoopOptions(),
            None if task.message is RESUME else task.message,
        )
        loop = ToolLoop(driver, self._conversation, chosen, task, options)
        if check := self._settings.check_input:
            earlier = options.history.messages if options.history else ()
            asked = [each.text for each in (*earlier, question) if each and each.role == "user"]
            for text in asked:
                if problem := await self._conversation.problem_with(driver, check, text):
                    raise CheckError(problem, is_input=True)
        async with self._operation(driver, question):
            return await loop.run()

    async def _call_once(
        self, driver: Driver, message: Message, output: Output | None, provider: Any
    ) -> tuple[Any, list[ToolRequest]]:
        if self._settings.check_input or self._settings.check_output:
            raise InputError("Checks apply to runs, and not to single calls. Use run() or arun().")
        async with self._operation(driver) as log:
            self._conversation.require_no_pending()
            messages = [*self._conversation.system_messages(), message]
            call = SingleCall(messages, self.tools, deepcopy(log.ready), output)
            request = call.request
            if self._settings.tool_choice and not log.ready:
                request = replace(request, tool_choice=self._settings.tool_choice)
            chosen = self._provider_for(provider)
            request = await self._conversation.prepared(driver, request, chosen)
            reply = await exchange(driver, chosen, request)
            log.add(Asked("asked", message))
            self._conversation.add_reply(reply)
            return await call.read(driver, reply), self.pending_requests

    async def _resolve(self, calls: list[ToolCall]) -> list[ToolResult]:
        pending = [call for call in calls if call.result is None]
        await ToolCaller(ASYNC, self._conversation).resolve(pending)
        return _results(calls)

    def _operation(self, driver: Driver, question: Message | None = None) -> Operation:
        return Operation(self, self._conversation, self._busy, driver, question)

    def _provider_for(self, provider: Any) -> Provider:
        if provider is None and self.provider is None:
            raise ArgumentError("The session has no provider. Pass provider=.")
        return as_provider(self.provider if provider is None else provider)

    def __quoth_mark__(self) -> int:
        return len(self._log.entries)

    def __quoth_changes_since__(self, mark: int) -> list[dict[str, Any]]:
        return self._log.dump(mark)

    def __quoth_apply_changes__(self, changes: Any) -> None:
        announce_change(self)
        self._log.load(changes)


def _results(calls: list[ToolCall]) -> list[ToolResult]:
    return deepcopy([call.result for call in calls if call.result])
