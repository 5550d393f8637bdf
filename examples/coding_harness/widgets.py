"""The parts of the TUI. Text reaches them only through `plain`, and so is never markup."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Label, Static

from examples.cli import printable
from examples.coding_harness.view import Note

TITLE_STYLES = {"good": "bold $text-success", "bad": "bold $text-error", "call": "$text-primary"}
DIFF_STYLES = {"+": "$text-success", "-": "$text-error", "@": "$text-primary"}


def plain(text: str, style: str = "") -> Content:
    return Content.styled(printable(text.expandtabs(4)), style)


class Entry(Static):
    def __init__(self, note: Note) -> None:
        lines = [plain(note.title, TITLE_STYLES.get(note.kind, "bold"))] if note.title else []
        for line in note.body.splitlines():
            lines.append(plain(line, DIFF_STYLES.get(line[:1], "") if note.kind == "diff" else ""))
        super().__init__(Content("\n").join(lines), classes=note.kind)
        self.set_class(bool(note.title), "titled")


class Approval(ModalScreen[bool]):
    """Shows the whole command. Enter alone denies it."""

    AUTO_FOCUS = "#deny"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)"),
        Binding("n,escape", "dismiss(False)"),
    ]

    def __init__(self, command: str) -> None:
        super().__init__()
        self._command = command

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Label("Run this command? It has all your rights.")
            with VerticalScroll():
                yield Static(plain(self._command), id="command")
            with Horizontal():
                yield Button("Deny (n)", id="deny")
                yield Button("Run (y)", id="run", variant="warning")

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "run")
