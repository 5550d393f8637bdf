"""What the harness asks of whoever watches it, and the notes that it shows them."""

import json
from dataclasses import dataclass
from typing import Literal, Protocol

from quoth import ToolRequest, ToolResult

PREVIEW_LINES = 12


@dataclass(frozen=True)
class Note:
    """One entry of the transcript. Any of its text may come from a model or a tool."""

    kind: Literal["task", "call", "result", "good", "bad", "diff"]
    title: str
    body: str = ""


class View(Protocol):
    def show(self, note: Note) -> None: ...

    def write(self, text: str) -> None:
        """Show the next piece of the model's reply."""

    async def approve(self, command: str) -> bool | str:
        """True lets the command run. A string is the reason that the model is given."""


def call_note(request: ToolRequest) -> Note:
    arguments = json.dumps(request["arguments"], ensure_ascii=False)
    return Note("call", _clip(f"{request['name']} {arguments}"))


def result_note(result: ToolResult) -> Note:
    lines = result["content"].splitlines()
    shown = [_clip(line) for line in lines[:PREVIEW_LINES]]
    if len(lines) > PREVIEW_LINES:
        shown.append(f"… {len(lines)} lines in all")
    return Note("bad" if result["is_error"] else "result", "", "\n".join(shown))


def _clip(line: str) -> str:
    return line if len(line) <= 200 else f"{line[:200]}…"
