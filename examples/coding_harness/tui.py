"""The view for people: a Textual app."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Footer, Input, Static

from examples.coding_harness.conversation import recap
from examples.coding_harness.harness import Harness
from examples.coding_harness.view import Note, View
from examples.coding_harness.widgets import Approval, Entry, plain

READY = "Describe a change, and press Enter"


class HarnessApp(App[None]):
    """`connect` makes the harness, given its view. A `first_task` starts at once."""

    TITLE = "Coding harness"
    CSS_PATH = "tui.tcss"
    AUTO_FOCUS = "Input"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,ctrl+c", "cancel", "Cancel task"),
        Binding("ctrl+q", "quit", "Quit", priority=True),
    ]

    def __init__(
        self,
        connect: Callable[[View], Harness],
        heading: str,
        *,
        first_task: str | None = None,
        yes: bool = False,
    ) -> None:
        super().__init__()
        self.harness = connect(self)
        self._heading = heading
        self._first_task = first_task
        self._yes = yes
        self._transcript = VerticalScroll(id="transcript")
        self._input = Input(placeholder=READY)
        self._reply: Static | None = None
        self._reply_text = ""

    def compose(self) -> ComposeResult:
        yield Static(plain(self._heading), id="heading")
        yield self._transcript
        yield self._input
        yield Footer()

    def on_mount(self) -> None:
        recap(self.harness.session, self)
        self._transcript.anchor()
        if self._first_task:
            self.run_worker(self._work(self._first_task))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if task := event.value.strip():
            self._input.clear()
            self.run_worker(self._work(task))

    def action_cancel(self) -> None:
        self.workers.cancel_all()

    async def _work(self, task: str) -> None:
        self._input.disabled, self._input.placeholder = True, "Working…"
        self._transcript.anchor()
        try:
            await self.harness.work(task)
        finally:
            self._input.disabled, self._input.placeholder = False, READY
            self._input.focus()

    def show(self, note: Note) -> None:
        self._reply = None
        if self.is_running:  # Quitting cancels the task, whose last notes have nowhere to go.
            self._transcript.mount(Entry(note))

    def write(self, text: str) -> None:
        if not text:
            return
        if self._reply is None:
            self._reply, self._reply_text = Static(classes="reply"), ""
            self._transcript.mount(self._reply)
        self._reply_text += text
        self._reply.update(plain(self._reply_text))

    async def approve(self, command: str) -> bool | str:
        return self._yes or await self.push_screen_wait(Approval(command)) or "The user said no."
