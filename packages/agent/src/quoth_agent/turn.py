"""One turn: store the question, choose the skill, recall, answer with tools, store, extract."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypedDict

from quoth_core import (
    Decision,
    JournalError,
    Message,
    Request,
    Span,
    ToolRequest,
    ToolResult,
    TruncatedError,
    UsageLimitError,
    observing,
    track_usage,
)
from quoth_core._internal import Driver, Task, emit, span
from quoth_memory import ContextReceipt
from quoth_memory._internal import describe_error
from quoth_memory.types import Hit
from quoth_session import (
    ApprovalPendingError,
    RunEvent,
    RunFinished,
    Session,
    TextDelta,
    TurnLimitError,
)
from quoth_session._internal import RESUME, LoopOptions
from quoth_store import StoreError

from .extractor import ExtractionScheduler
from .parts import AgentParts
from .pauses import save_pause
from .records import (
    History,
    begin_turn,
    end_past_turn,
    end_turn,
    save_call,
    save_receipt,
    save_stack,
)
from .replies import ReplyFilter, visible_text
from .resuming import TurnKeys
from .stack import ROOT, Stack, apply_decision, read_decision
from .summaries import Summary, last_messages

CUT_OFF = "The answer was cut off at the limit of a reply"


class AgentResult(TypedDict):
    """The outcome of a turn, as plain data."""

    answer: str
    receipt: dict[str, Any]
    """The `ContextReceipt` of the call that gave the answer, as a dictionary."""
    goal: str
    stack: list[str]
    """The names of the skills. The last is the active one."""
    steps: list[ToolResult]
    usage: dict[str, int]
    """The tokens of the turn's model calls, without extraction in the background."""


@dataclass(frozen=True, kw_only=True)
class Served:
    """What a server adds to a turn, which then pauses for approval and runs tools in threads."""

    question_id: int | None = None
    """The question's id, if it is stored already."""
    snapshot: dict[str, Any] | None = None
    """The session that paused, which goes on with `decisions`."""
    decisions: Sequence[Decision] = ()
    earlier: Sequence[Message] = ()
    """What a client holds from before the conversation's first message, whose id is `first_id`."""
    first_id: int | None = None


@dataclass
class Turn:
    """Takes `message` to its answer. With `streaming`, it emits events to a stream."""

    driver: Driver
    parts: AgentParts
    extractor: ExtractionScheduler
    summary: Summary
    message: str
    streaming: bool
    served: Served | None = None
    keys: TurnKeys = field(default_factory=TurnKeys)
    prompt: Request | None = None
    _question_id: int = 0
    _is_past: bool = False
    _stack: Stack = ROOT
    _history: History = ()
    _hits: Sequence[Hit] = ()
    _prefix: Request | None = None
    _receipt: ContextReceipt | None = None
    _filter: ReplyFilter = field(init=False)
    _shown: list[str] = field(default_factory=list)
    _steps: list[ToolResult] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)

    async def result(self) -> AgentResult:
        """Run to the end. However it ends, the question and all that was done stay on record."""
        parts = self.parts
        watched = span("turn", "agent", session_id=parts.session_key.session_id, input=self.message)
        with watched as data, track_usage() as meter, self.keys.identifying():
            await self._begin()
            try:
                await self._choose_skill()
                await self._recall()
                answer = await self._answer()
                await self._store(answer, finished=bool(answer))
            except ApprovalPendingError:
                raise
            except BaseException as error:
                await self._abandon(error)
                raise
            if parts.extract == "waterfall":
                await self._extract()
            data.update(output=answer, skill=self._stack[-1].skill)
        if parts.extract == "background":
            with suppress(StoreError):  # The next turn looks again.
                await self.extractor.after_turn(self.driver, self._prefix)
        assert self._receipt
        result = AgentResult(
            answer=answer,
            receipt=self._receipt.to_dict(),
            goal=self._stack[-1].goal,
            stack=[frame.skill for frame in self._stack],
            steps=self._steps,
            usage={name: count for name, count in vars(meter.usage).items() if name != "cost"},
        )
        if self.streaming:
            await emit(RunFinished(result))
        return result

    async def _begin(self) -> None:
        session_key, served = self.parts.session_key, self.served or Served()
        begun = await self.parts.write(
            self.driver,
            "question",
            begin_turn,
            session_key,
            self.message,
            served.question_id,
            self.keys.question,
        )
        self._question_id, self._stack, self._history, in_doubt, self._is_past = begun
        # Once the conversation's own start has left the window, what precedes it has too.
        start = getattr(self._history[0], "id", None) if self._history else self._question_id
        if served.earlier and served.first_id in (None, start):
            self._history = [*served.earlier, *self._history]
        self._notes += [f"An interrupted tool is possibly done: {name}" for name in in_doubt]

    async def _choose_skill(self) -> None:
        parts, prompts, stored = self.parts, self.parts.prompts, self._stack
        start = self.keys.stack or stored
        known = tuple(frame for frame in start if frame.skill in prompts.skills)
        if start[-1].skill not in prompts.skills:
            self._notes.append(f"The active skill no longer exists: {start[-1].skill}")
            known = start[:1]
        self._stack = known if self._fits(known) else known[:1]
        await self._narrow_history()
        is_resumed = bool(self.served and self.served.snapshot)
        if (parts.control == "always" or len(prompts.skills) > 1) and not is_resumed:
            with self._noting_failure("Control failed"):
                request = prompts.control(self._stack, self.message, self._history)
                self.keys.identify(request, self._stack)
                reply = await parts.ask_model(self.driver, request)
                if not (decision := read_decision(reply.text, prompts.skills)):
                    self._notes.append(f"Control gave no usable decision: {reply.text!r:.200}")
                elif (stack := apply_decision(self._stack, decision)) == self._stack or self._fits(
                    stack
                ):
                    self._stack = stack
        if self._stack != stored and not self._is_past:
            await parts.write(
                self.driver, "stack", save_stack, parts.session_key, self._question_id, self._stack
            )

    def _fits(self, stack: Stack) -> bool:
        # If such a skill became active, the control call that could leave it would not fit either.
        if len(stack) == 1 or self.parts.prompts.fits(stack):
            return True
        self._notes.append(f"A skill is too large for the budget: {stack[-1].skill}")
        return False

    async def _narrow_history(self) -> None:
        parts, history = self.parts, self._history
        if parts.context == "summarize":
            with self._noting_failure("The summary failed"):
                await self.summary.update(self.driver, parts, self._stack, self.message, history)
            history = self.summary.after(history)
        if parts.context != "memory":
            self._history = last_messages(history, parts.max_messages)

    async def _recall(self) -> None:
        parts, prompts, config = self.parts, self.parts.prompts, self.parts.memory.retrieval
        if parts.context != "memory":
            return
        with self._noting_failure("Recall failed"):
            rewords = config.use_rewrite or config.use_hyde
            prefix = prompts.prefix(self._stack, self._history) if rewords else None
            self._hits = await parts.recall(self.driver, self.message, self._question_id, prefix)

    async def _answer(self) -> str:
        parts, style = self.parts, self.parts.prompts.profile.tool_calls
        tools = parts.prompts.tools_for(self._stack)
        blocks = bool(tools) and style == "blocks"
        skill = parts.prompts.skills[self._stack[-1].skill]
        if absent := [name for name in skill.tools or () if name not in tools]:
            self._notes.append(f"The skill names tools that the agent lacks: {', '.join(absent)}")

        def prepare(request: Request) -> Request:
            packed = self._pack(request)
            self.keys.identify(packed, self._stack, request)
            self._filter, self._shown = ReplyFilter(run_blocks=blocks), []  # For the next reply.
            return packed

        served = self.served or Served()
        session = (partial(Session.from_dict, served.snapshot) if served.snapshot else Session)(
            provider=parts.provider,
            tools=tools,
            tool_calls=style,
            approve=parts.approve,
            prepare=prepare,
            stream_reasoning=parts.stream_reasoning,
            wait_for_approval=self.served is None,
            in_thread=self.served is not None,
        )
        options = LoopOptions(
            on_event=self._on_event if self.streaming else None,
            save_call=self._save_call,
            wrap_up=True,
            decisions=served.decisions,
        )
        question, steps = Message("user", self.message), parts.max_steps
        if served.snapshot:
            question, steps = RESUME, max(steps - len(session.history), 0)
        task = Task(question, max_turns=steps + 1)
        try:
            with observing(self._calibrate_counter):
                reply = await session.__quoth_answer__(self.driver, task, options)
        except ApprovalPendingError:
            key, snapshot = parts.session_key, session.to_dict()
            await parts.write(self.driver, "pause", save_pause, key, self._question_id, snapshot)
            raise
        except TruncatedError as error:
            reply = error.replies[-1].text
            if not visible_text(reply, run_blocks=blocks):
                raise TruncatedError(
                    f"The reply used up its {parts.prompts.budget.reply} tokens and any room for "
                    "reasoning before it said anything. Raise `reply` in the agent's budget or its "
                    "profile, or the provider's max_output_tokens.",
                    error.replies,
                ) from None
            self._notes.append(CUT_OFF)
        except TurnLimitError:  # It kept calling tools where it had none.
            reply = ""
        await self._show(self._filter.finish())
        if not (answer := visible_text(reply, run_blocks=blocks)):
            self._notes.append("The model gave no answer")
        self._shown = [answer]
        return answer

    def _pack(self, request: Request) -> Request:
        """Rebuild a request of the session with history and memory, within the budget."""
        _question, *steps = (m for m in request.messages if m.role != "system")
        packed = self.parts.prompts.answer(
            self._stack,
            self.message,
            self._history,
            self._hits,
            steps,
            summary=self.summary.text,
            offer_tools=bool(request.tools),
            question_id=self._question_id,
        )
        self.prompt, self._receipt = packed.request, packed.receipt
        # Extraction is offered no tools, so it could not reuse a prompt that begins with some.
        self._prefix = None if packed.prefix.tools else packed.prefix
        return packed.request

    @contextmanager
    def _calibrate_counter(self, work: Span) -> Iterator[None]:
        yield
        if work.kind == "model" and self.prompt and work.data["request"] is self.prompt:
            self.parts.prompts.counter.observe(self.prompt, work.data["reply"].usage)

    async def _on_event(self, event: RunEvent) -> None:
        """Pass on an event of the session, without the text that is not meant for the user."""
        if isinstance(event, TextDelta):
            await self._show(self._filter.feed(event.text))
        else:
            await emit(event)

    async def _show(self, text: str) -> None:
        if text:
            self._shown.append(text)
            await emit(TextDelta(text))

    async def _save_call(self, key: str, request: ToolRequest, result: ToolResult | None) -> None:
        parts, stage = self.parts, "result" if result else "call"
        await parts.write(
            self.driver,
            stage,
            save_call,
            parts.session_key,
            self._question_id,
            self.keys.call(key, request),
            request,
            result,
        )
        if result:
            self._steps.append(result)

    async def _store(self, answer: str, *, finished: bool) -> None:
        self._add_notes()
        parts, key = self.parts, self.keys.answer(answer)
        if not self._is_past:
            await parts.write(
                self.driver,
                "answer",
                end_turn,
                parts.session_key,
                self._question_id,
                key,
                answer,
                self._receipt,
                finished,
            )
        elif finished:
            self._question_id, self._receipt = await parts.write(
                self.driver,
                "answer",
                end_past_turn,
                parts.session_key,
                self._question_id,
                key,
                answer,
                self._receipt,
                self.message,
                self._stack,
            )

    async def _extract(self) -> None:
        await self.extractor.within_turn(self.driver, self._prefix)
        if self._add_notes():
            await self.parts.write(
                self.driver,
                "receipt",
                save_receipt,
                self.parts.session_key,
                self._question_id,
                self._receipt,
            )

    async def _abandon(self, error: BaseException) -> None:
        self._notes.append(
            f"Failed: {describe_error(error)}" if isinstance(error, Exception) else "Stopped"
        )
        with suppress(StoreError):  # The first error is the one to report.
            await self._store("".join(self._shown).strip(), finished=False)

    def _add_notes(self) -> bool:
        """Move what has gone wrong so far into the receipt, and say if there was anything."""
        if self._receipt is None:
            return False
        notes, self._notes = [*self._notes, *self.extractor.take_problems()], []
        self._receipt = replace(self._receipt, fallbacks=(*self._receipt.fallbacks, *notes))
        return bool(notes)

    @contextmanager
    def _noting_failure(self, what: str) -> Iterator[None]:
        """Turn the failure of a stage into a note, so that it does not cost the answer."""
        try:
            yield
        except (JournalError, UsageLimitError):
            raise
        except Exception as error:
            self._notes.append(f"{what}: {describe_error(error)}")
