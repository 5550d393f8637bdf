"""The part of a reply that is meant for the user: not its reasoning, and not its run blocks."""

import re

from quoth_core._internal import without_reasoning

_THINK, _END_THINK = "<think>", "</think>"
_FENCE = re.compile(r"[ \t]*+(?P<marks>`{3,}+|~{3,}+)(?P<info>[^`]*)")
_MAY_BECOME_FENCE = re.compile(r"[ \t]*+(?:[`~]{0,2}|(?:`{3,}+|~{3,}+)[^`]*)")
_RUN_FENCE = re.compile(r"((?:```|~~~)[ \t]*+run)(?=[ \t\r]*+$)", re.IGNORECASE | re.MULTILINE)


class Speech:
    """Filters a reply as it arrives, holding back only what may yet turn out to be hidden."""

    def __init__(self, *, run_blocks: bool) -> None:
        self._run_blocks = run_blocks
        self._opening: str | None = ""
        self._line = ""
        self._plain_line = False
        self._fence = ""
        self._in_block = False

    def feed(self, text: str) -> str:
        """What can be shown now."""
        if self._opening is not None:
            text = self._past_reasoning(text)
        if not self._run_blocks:
            return text
        return "".join(map(self._add, re.findall(r"[^\n]*\n|[^\n]+", text)))

    def finish(self) -> str:
        """What was held back at the end of the reply."""
        held = self._opening or ""
        return self._end_line() + ("" if held.startswith(_THINK) else held)

    def _past_reasoning(self, text: str) -> str:
        text = f"{self._opening}{text}".lstrip()
        if text.startswith(_THINK):
            _, closed, rest = text.partition(_END_THINK)
            if not closed:
                self._opening = _THINK + text[len(_THINK) :][-len(_END_THINK) :]
                return ""
            text = rest.lstrip()
        self._opening = text if _THINK.startswith(text) else None
        return text if self._opening is None else ""

    def _add(self, piece: str) -> str:
        self._line += piece
        if piece.endswith("\n"):
            return self._end_line()
        if self._plain_line or not _MAY_BECOME_FENCE.fullmatch(self._line):
            shown, self._line, self._plain_line = self._line, "", True
            return "" if self._in_block else shown
        return ""

    def _end_line(self) -> str:
        line, fence = self._line, None if self._plain_line else _FENCE.fullmatch(self._line)
        self._line, self._plain_line, hidden = "", False, self._in_block
        if fence and not self._fence:
            self._fence = fence["marks"]
            hidden = self._in_block = fence["info"].strip().lower() == "run"
        elif fence and not fence["info"].strip() and fence["marks"].startswith(self._fence):
            self._fence, self._in_block = "", False
        return "" if hidden else line


def spoken(reply: str, *, run_blocks: bool) -> str:
    """The same filter, for a whole reply."""
    speech = Speech(run_blocks=run_blocks)
    return (speech.feed(without_reasoning(reply)) + speech.finish()).strip()


def disarmed(data: str) -> str:
    """Text whose run blocks stay quotations, even if a model copies them into its reply."""
    return _RUN_FENCE.sub(r"\1 (quoted)", data)
