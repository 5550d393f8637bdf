"""The view for scripts and pipes: plain text, and no questions."""

from textwrap import indent

from examples.cli import printable
from examples.coding_harness.view import Note


class Headless:
    def __init__(self, *, yes: bool = False) -> None:
        self._yes = yes
        self._replying = False

    def show(self, note: Note) -> None:
        if self._replying:
            _print("\n")
        self._replying = False
        if note.title:
            _print(f"\n== {note.title}\n")
        if note.body:
            _print(f"{note.body if note.kind == 'diff' else indent(note.body, '   ')}\n")

    def write(self, text: str) -> None:
        _print(text if self._replying else f"\n{text}")
        self._replying = True

    async def approve(self, command: str) -> bool | str:
        return self._yes or "Commands are off without --yes. The tests run when you finish."


def _print(text: str) -> None:
    print(printable(text), end="", flush=True)
