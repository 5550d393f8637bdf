"""The part of a reply that is meant for the user: not its reasoning, and not its run blocks."""

import re
from collections.abc import Iterable

from quoth_core._internal import ReplyReader
from quoth_tools._internal import RunBlocks

_MARKS = re.compile(r"`{3,}+|~{3,}+")
_MAY_BE_MARKS = re.compile(r"```|~~~|``?\Z|~~?\Z")
_FENCE = re.compile(rf"[ \t]*+(?P<marks>{_MARKS.pattern})(?P<info>[^`]*)")
_RUN = re.compile(r"(```|~~~)[^\S\n]*+(?=run\b)", re.IGNORECASE)


class ReplyFilter:
    """Filters a reply as it arrives, holding back only what may yet turn out to be hidden."""

    def __init__(self, *, run_blocks: bool) -> None:
        self._run_blocks = run_blocks
        # A session that uses run blocks streams any call that is written in another format.
        self._reader = ReplyReader(calls=True)
        self._has_begun = False
        self._line = ""
        self._shown = 0
        self._fence = ""
        self._in_block = False

    def feed(self, text: str) -> str:
        """Take the next piece of the reply, and return what can be shown now."""
        return self._filter(self._reader.feed(text))

    def finish(self) -> str:
        """Return what was held back at the end of the reply."""
        return self._filter(self._reader.finish()) + self._end_line()

    def _filter(self, pieces: Iterable[tuple[str, str]]) -> str:
        text = "".join(text for kind, text in pieces if kind == "answer")
        if not self._has_begun:
            text = text.lstrip()
            self._has_begun = bool(text)
        if not self._run_blocks:
            return text
        return "".join(map(self._add, re.findall(r"[^\r\n]*[\r\n]|[^\r\n]+", text)))

    def _add(self, piece: str) -> str:
        self._line += piece
        start, held = self._shown, _MAY_BE_MARKS.search(self._line, self._shown)
        self._shown = held.start() if held else len(self._line)
        shown = "" if self._in_block else self._line[start : self._shown]
        return shown + self._end_line() if piece.endswith(("\r", "\n")) else shown

    def _end_line(self) -> str:
        line, held, hidden = self._line.rstrip("\r\n"), self._line[self._shown :], self._in_block
        self._line, self._shown = "", 0
        fence = _FENCE.fullmatch(line)
        if self._fence:
            if fence and not fence["info"].strip() and fence["marks"].startswith(self._fence):
                self._fence, self._in_block = "", False
        # The parser of run blocks is asked what opens one, so that the two cannot disagree.
        elif (marks := _MARKS.match(held)) and (calls := RunBlocks({}).find_calls(f"{line}\n_")):
            hidden = True
            if calls[-1]["name"] == "_" or "argument_error" in calls[-1]:
                self._fence, self._in_block = marks[0], True
        elif fence:
            self._fence = fence["marks"]
        return "" if hidden else held


def visible_text(reply: str, *, run_blocks: bool) -> str:
    """Return a whole reply without its reasoning and tool calls."""
    reply_filter = ReplyFilter(run_blocks=run_blocks)
    return (
        reply_filter.feed(ReplyReader.split(reply, calls=True).answer) + reply_filter.finish()
    ).strip()


def escape_run_blocks(data: str) -> str:
    """Rewrite the run blocks in a text so that they do not run if a model copies them."""
    return _RUN.sub(r"\1quoted-", data)
