"""The tool loop: model, tools, model, until there is an answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from quoth_core import Decision, InputError, Message, Provider, Reply, Request, ToolRequest
from quoth_core._internal import (
    CallSettings,
    Driver,
    Layout,
    ReplyReader,
    Task,
    as_provider,
    current_journal,
    exchange,
)

from .approving import Approvals
from .calling import SaveCall, ToolCaller
from .conversation import Conversation
from .entries import Asked, Imported, Spent
from .errors import CheckError, HistoryRepeatedError, SessionError, TurnLimitError
from .events import OnEvent, TextDelta
from .log import BRIDGE
from .prompts import RESUME
from .window import fit

_WRAP_UP = Layout.mark_generated(
    Message("user", "Answer now with what you have. Do not use any more tools.")
)


@dataclass(frozen=True, kw_only=True)
class LoopOptions:
    """What the caller of one run may add to the loop."""

    on_event: OnEvent | None = None
    """Gets each event but `RunFinished`. With it, replies are streamed."""
    save_call: SaveCall | None = None
    """A tool runs only after this has returned, so a saved call with no result is possibly done."""
    wrap_up: bool = False
    """Offer no tools in the last of `max_turns` model calls, so that the run ends in an answer."""
    history: Imported | None = None
    """The messages that a client sent before its question."""
    decisions: Sequence[Decision] = ()
    """The caller's decisions on the calls that wait."""


class ToolLoop:
    """Takes one task to its value."""

    def __init__(
        self,
        driver: Driver,
        conversation: Conversation,
        provider: Provider,
        task: Task,
        options: LoopOptions,
    ) -> None:
        if task.max_turns < 1:
            raise InputError(f"max_turns must be 1 or more, not {task.max_turns}.")
        conversation.first_role.check_tools(driver)
        if options.on_event:
            wanted = conversation.settings.stream_reasoning
            task = _reporting(task, options.on_event, with_reasoning=wanted)
        self._driver, self._first_provider = driver, provider
        self._conversation, self._task, self._options = conversation, task, options
        self._caller = ToolCaller(driver, conversation, options.on_event, options.save_call)
        self._model_calls = 0
        self._questions = 0
        self._question_at: int | None = None
        self._formats_last = False

    @property
    def _provider(self) -> Provider:
        provider = self._conversation.role.provider
        return self._first_provider if provider is None else as_provider(provider)

    async def run(self) -> Any:
        """Run to the end, and return the task's value."""
        conversation, options = self._conversation, self._options
        if options.history:
            self._import(options.history)
        if options.decisions:
            await Approvals(self._driver, conversation).accept(options.decisions)
        # Servers that enforce a schema mostly cannot while tools are on offer, and a schema would
        # forbid a run block. So the answer may need one more call, with a schema and no tools.
        self._formats_last = bool(
            self._task.output
            and conversation.toolbox.tools
            and self._provider.structured == "native"
        )
        retries = max(self._task.retries, conversation.settings.retries)
        task, check = self._task, conversation.settings.check_output
        while True:
            task = replace(task, retries=retries + self._formats_last - self._questions)
            value = await task.answer(self._driver, self._ask)
            if not (problem := await conversation.problem_with(self._driver, check, value)):
                return value
            if self._questions > retries + self._formats_last:
                raise CheckError(problem)
            again = Layout.mark_generated(Message("user", f"{problem}\nAnswer again."))
            task = replace(task, message=again)

    def _import(self, history: Imported) -> None:
        if history.messages and self._conversation.log.entries:
            raise HistoryRepeatedError(
                "This session has a conversation already, which those messages would repeat. Pass "
                "only the new message, or run them on session.with_options()."
            )
        if history.messages:
            self._conversation.log.add(history)

    async def _add_question(self, message: Message) -> None:
        conversation, log = self._conversation, self._conversation.log
        # In a chat, the user may write again at any time, and need not know that a call is pending.
        if conversation.record or not conversation.settings.wait_for_approval:
            await self._caller.cancel("the user sent a new message first", run_decided=True)
        conversation.require_no_pending()
        is_retry = self._questions > 1
        if conversation.record and not is_retry:
            conversation.record.add_unasked(log)
        system = log.system if is_retry else self._task.system
        log.add(Asked("asked", message, system, Layout.of(message), is_retry))
        conversation.unasked = None

    async def _ask(self, message: Message) -> Reply:
        log = self._conversation.log
        self._questions += 1
        if message is not RESUME:
            await self._add_question(message)
        elif self._conversation.record and not (log.pending or self._options.decisions):
            self._conversation.record.add_unasked(log)
        if not log.entries:
            raise SessionError("There is nothing to resume. Pass a prompt.")
        if self._question_at is None:
            self._question_at = log.turn_starts[-1] if log.turn_starts else 0
        while log.answer is None:
            if self._model_calls >= self._task.max_turns:
                raise TurnLimitError(
                    f"No answer after max_turns={self._model_calls} model calls. To go on, call "
                    "run() or arun() with no prompt and the same output_type; to give up, "
                    "cancel_pending()."
                )
            if pending := log.pending:
                await self._caller.resolve(pending)
            self._conversation.hand_over_if_asked()
            reply = await self._call_model()
            if reply.finish in ("truncated", "refused"):
                return reply
        return log.answer

    async def _call_model(self) -> Reply:
        self._model_calls += 1
        conversation, task = self._conversation, self._task
        role = conversation.role
        tools = tuple(role.toolbox.tools.values())
        in_blocks = bool(tools) and conversation.settings.uses_run_blocks
        wraps_up = bool(tools) and self._options.wrap_up and self._model_calls == task.max_turns
        offered = bool(tools) and not wraps_up and not (self._formats_last and self._questions > 1)
        # The instructions stay when tools are withheld, so that the server's prefix cache holds.
        instructions = role.run_blocks.instructions() if in_blocks else None
        system = conversation.system_messages(instructions, conversation.log.system)
        schema = task.output.schema if task.output else None
        request = Request(
            tuple(system),
            tools if offered and not in_blocks else (),
            None if offered and in_blocks else schema,
        )
        settings = task.settings
        if choice := settings.tool_choice or role.settings.tool_choice:
            choice = None if wraps_up else self._choice_for_this_call(choice)
            settings = replace(settings, tool_choice=choice)
        reply = await self._send(request, (BRIDGE, _WRAP_UP) if wraps_up else (), settings)
        block_calls: Sequence[ToolRequest] = ()
        if reply.tool_requests and (reply.finish != "tools" or (tools and not offered)):
            # Cut off, refused or not on offer. The native blocks hold these calls too.
            finish = "complete" if reply.finish == "tools" else reply.finish
            reply = replace(reply, tool_requests=(), native=None, finish=finish)
        elif offered and reply.finish == "complete":
            block_calls = role.run_blocks.find_calls(reply.text) if in_blocks else ()
            block_calls = block_calls or self._written_calls(reply.text)
        conversation.add_reply(reply, block_calls)
        return reply

    async def _send(self, fixed: Request, last: Sequence[Message], settings: CallSettings) -> Reply:
        """Get the reply. If it is stopped, or fails after it began to show, keep what there is."""
        conversation, provider = self._conversation, self._provider
        shown: list[str] = []
        try:
            request = replace(
                fixed, messages=(*fixed.messages, *await self._messages(fixed), *last)
            )
            request = settings.apply(request, provider)
            request = await conversation.prepared(self._driver, request, provider)
            return await self._task.send(self._driver, provider, request, shown)
        except BaseException as error:
            # A workflow's replay could not stop at the same word, and must send the same requests.
            # So there the question is kept, and none of the text.
            conversation.keep_stopped_turn(error, shown if current_journal.get() is None else [])
            raise

    async def _messages(self, fixed: Request) -> list[Message]:
        """Return as much of the conversation as is to be sent, once all of it is stored."""
        conversation, log = self._conversation, self._conversation.log
        await conversation.save(self._driver)
        if (window := conversation.settings.window) is None:
            return log.messages()
        messages = await fit(window, log, fixed, self._question_at or 0, self._ask_aside)
        await conversation.save(self._driver)
        return messages

    async def _ask_aside(self, provider: Any, request: Request) -> Reply:
        """Make a model call that is no turn of the conversation, and counts towards its usage."""
        chosen = self._provider if provider is None else as_provider(provider)
        self._conversation.check_limits(chosen)
        reply = await exchange(self._driver, chosen, request)
        self._conversation.log.add(Spent("spent", 1, reply.usage))
        return reply

    def _written_calls(self, text: str) -> list[ToolRequest]:
        """Return the calls that the model wrote in its own format, and the server left as text."""
        tools = self._conversation.toolbox.tools.values()
        # A typed answer may itself describe a call.
        calls = ReplyReader.split(text, calls=True).tool_requests(tools, bare=not self._task.output)
        return [{**call, "id": f"run{at}"} for at, call in enumerate(calls, 1)]

    def _choice_for_this_call(self, choice: str) -> str | None:
        """Return the tool choice for a question's first reply, and None for later ones."""
        conversation = self._conversation
        if conversation.settings.uses_run_blocks:
            raise InputError("tool_choice needs tool_calls='native'. Leave out one of the two.")
        is_first = self._questions == 1 and conversation.log.awaits_first_reply
        return choice if is_first else None


def _reporting(task: Task, on_event: OnEvent, *, with_reasoning: bool) -> Task:
    """Return a task whose text, and reasoning if that is wanted, is reported as events."""

    async def on_text(text: str) -> None:
        await on_event(TextDelta(text))

    return replace(
        task,
        listen=task.listen or (lambda: on_text),
        on_reasoning=task.on_reasoning or (on_event if with_reasoning else None),
    )
