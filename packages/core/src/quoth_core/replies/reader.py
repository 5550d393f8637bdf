"""Splits a reply into reasoning, answer and tool calls, whole or as it arrives.

Everything that reads a reply does it through `ReplyReader`, and the result does not depend on how
the text was cut into deltas. The one surprise is that some chat templates open the reasoning
themselves. Then only its closing marker shows that the text so far was not the answer.
"""

import re

from . import markers
from .patterns import lazy_pattern
from .pieces import Kind, Parts, Piece, Transcript
from .quoting import Quoting, Undecided, peek

# Held text is read anew at each delta while it is short, and then only after growing by a share of
# its length. That keeps the total work linear.
_SHORT = 512
_GROWTH = 1.1

_BLANK = lazy_pattern(r"[\s\ufeff]*+")
_RECIPIENT = lazy_pattern(r"\bto=(?:functions\.)?([^\s<]+)")
_PLAIN_TAGS = {f"<{slash}{name}>" for name in markers.PLAIN_WORDS for slash in ("", "/")}
_PHRASES = tuple(markers.PHRASES)


class ReplyReader:
    """Reads one reply from its deltas, and holds back only what cannot be told yet.

    With `calls`, tool calls that are written between markers are taken out of the answer. With
    `hold`, for a model whose template opens the reasoning, no answer is given before a marker.
    """

    def __init__(self, *, calls: bool = False, hold: bool = False) -> None:
        self.began_in_reasoning = False
        """Whether the reply's first marker closed reasoning that it had not opened."""
        self._reads_calls, self._holds = calls, hold
        self._unread: list[str] = []
        self._unread_size, self._due = 0, 0.0
        self._read_so_far = Transcript()
        self._kind: Kind = "answer"
        self._ends: tuple[str, ...] = ()
        self._call: list[str] = []
        self._has_markers = self._in_response = self._is_markup = self._is_flowing = False
        self._quoting = Quoting()

    def feed(self, delta: str) -> list[Piece]:
        """Take the next piece of the reply's text, and return what is now known."""
        if self._is_flowing and not markers.FIRST_CHARACTER.search(delta):  # As most deltas are.
            self._add(delta)
            return self._read_so_far.take()
        self._unread.append(delta)
        self._unread_size += len(delta)
        if self._unread_size < self._due:
            return []
        self._read(final=False)
        # If the marker in doubt does end reasoning, the text before it was no answer.
        next_marker = markers.SHAPE.match(self._unread[0])
        in_doubt = next_marker and next_marker[0].lower() in markers.ENDS_REASONING
        is_held = in_doubt or (self._holds and not self._has_markers)
        has_begun = self._has_markers or bool(self._read_so_far.answer)
        self._is_flowing = has_begun and not (is_held or self._unread_size)
        return [] if is_held else self._read_so_far.take()

    def finish(self, delta: str = "") -> list[Piece]:
        """Take the last of the reply's text, and return all that was held back."""
        self._unread.append(delta)
        self._read(final=True)
        if self._kind == "call":
            self._enter("answer")
        return self._read_so_far.take()

    @property
    def parts(self) -> Parts:
        """All that has been read so far."""
        read = self._read_so_far
        answer, reasoning = "".join(read.answer), "".join(read.reasoning)
        return Parts(answer, reasoning, tuple(read.calls), self._kind == "reasoning")

    def _read(self, *, final: bool) -> None:
        text = "".join(self._unread)
        at = 0
        try:
            if not (self._read_so_far.answer or self._has_markers):
                at = self._read_opening(text, final)
            limit = len(text) if final else markers.unfinished_marker(text, at)
            for found in markers.SHAPE.finditer(text, at):
                if at <= found.start() < limit and found[0].lower() in markers.KNOWN:
                    self._add(text[at : found.start()])
                    at = found.start()
                    at = self._read_marker(text, found, final)
            self._add(text[at:limit])
            at = max(at, limit)
        except Undecided:
            pass
        self._unread, self._unread_size = [text[at:]], len(text) - at
        self._due = self._unread_size * _GROWTH if self._unread_size > _SHORT else 0

    def _read_opening(self, text: str, final: bool) -> int:
        """Read any reasoning that plain words set apart, and return where to go on."""
        start = _end_of_blank(text)
        for phrase, ending in markers.PHRASES.items():
            if text.startswith(phrase, start):
                after = start + len(phrase)
                if phrase.isalpha() and text[after : after + 1].isspace():
                    return 0  # An ordinary first word.
                if end := ending.search(text, after):
                    self._enter("reasoning")
                    self._add(text[after : end.start()])
                    self._enter("answer")
                    return end.end()
            elif not phrase.startswith(text[start : start + len(phrase)]):
                continue
            if not final:
                raise Undecided
        if not final and markers.unfinished_marker(text, start) == start:
            raise Undecided
        return 0

    def _read_marker(self, text: str, found: re.Match[str], final: bool) -> int:
        """Act on a marker, or add it as text. Return where to go on."""
        marker = found[0].lower()
        if not self._has_effect(marker) or self._quoting.covers(found, self._kind, final=final):
            self._add(found[0])
        elif marker in self._ends and marker not in (*markers.BEGINS_HEADER, *markers.CALLS):
            self._enter("answer")
        else:
            return self._obey(text, found, final)
        return found.end()

    def _has_effect(self, marker: str) -> bool:
        if self._kind != "answer":
            # A call that is never closed may have been part of reasoning that the template opened.
            ends_thought = marker in markers.ENDS_REASONING and marker not in _PLAIN_TAGS
            return marker in self._ends or (self._kind == "call" and ends_thought)
        if marker == markers.RESPONSE:
            return self._has_markers and not self._read_so_far.answer
        if marker == markers.END_RESPONSE:
            return self._in_response
        if marker in markers.CALLS:
            return self._reads_calls
        if marker in _PLAIN_TAGS:
            return not self._is_markup
        return (
            marker in markers.REASONING
            or marker in markers.ENDS_REASONING
            or marker in markers.AROUND_ANSWER
            or marker in markers.BEGINS_HEADER
        )

    def _obey(self, text: str, found: re.Match[str], final: bool) -> int:
        marker, end = found[0].lower(), found.end()
        if marker in markers.BEGINS_HEADER:
            return self._read_header(text, found, final)
        if marker in markers.REASONING:
            label = markers.LABEL
            if marker in markers.LABELLED and peek(text, end, len(label), final) == label:
                end += len(label)
            self._enter("reasoning", markers.REASONING[marker])
        elif marker in markers.CALLS:
            self._enter("call", (*markers.CALLS[marker], marker))
        elif marker in markers.ENDS_REASONING:
            self.began_in_reasoning |= not self._has_markers
            self._enter("answer")
            self._read_so_far.restart()
        else:
            self._in_response = marker == markers.RESPONSE
            self._enter("answer")
        return end

    def _read_header(self, text: str, found: re.Match[str], final: bool) -> int:
        start = found.start()
        end = text.find(markers.ENDS_HEADER, start, start + markers.LONGEST_HEADER)
        if end < 0:
            peek(text, start, markers.LONGEST_HEADER, final)
            self._add(found[0])
            return found.end()
        header, ends = text[start:end], (*markers.ENDS_MESSAGE, *markers.BEGINS_HEADER)
        if recipient := _RECIPIENT.search(header):
            self._enter("call", ends)
            self._add(f"{recipient[1]} ")
        elif "final" in header:
            self._enter("answer")
            self._read_so_far.restart()
        else:
            self._enter("reasoning", ends)
        return end + len(markers.ENDS_HEADER)

    def _enter(self, kind: Kind, ends: tuple[str, ...] = ()) -> None:
        read = self._read_so_far
        if not self._has_markers and _BLANK.fullmatch("".join(read.answer)):
            read.restart()
        if call := "".join(self._call).strip():
            read.add("call", call)
        self._kind, self._ends, self._call, self._has_markers = kind, ends, [], True
        self._quoting = Quoting()

    def _add(self, text: str) -> None:
        if self._kind == "answer" and not self._read_so_far.answer:
            text = text.lstrip() if self._has_markers else text
            self._is_markup = text.startswith("<", _end_of_blank(text))
        if not text:
            return
        self._quoting.add(text)
        if self._kind == "call":
            self._call.append(text)
        else:
            self._read_so_far.add(self._kind, text)

    @classmethod
    def split(cls, text: str, *, calls: bool = False) -> Parts:
        """Take a whole reply apart. One with no markers is all answer, unchanged."""
        if not markers.SHAPE.search(text) and not text.startswith(_PHRASES, _end_of_blank(text)):
            return Parts(text)
        if text.startswith("<think>"):  # The commonest form, which needs no reader.
            thought, closed, answer = text.removeprefix("<think>").partition("</think>")
            is_unquoted = closed and thought.endswith(("\n", "."))
            if (
                is_unquoted
                and not markers.SHAPE.search(thought)
                and not markers.SHAPE.search(answer)
            ):
                return Parts(answer.lstrip(), thought)
        reader = cls(calls=calls)
        reader.finish(text)
        return reader.parts


def _end_of_blank(text: str) -> int:
    blank = _BLANK.match(text)
    return blank.end() if blank else 0


def without_reasoning(text: str) -> str:
    """Remove a model's reasoning from the text of its reply."""
    return ReplyReader.split(text).answer
