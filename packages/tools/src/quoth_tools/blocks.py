"""Run blocks: tool calls as command lines in a fenced block, for models with no tool API."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile

from quoth_core import ToolRequest, ToolResult
from quoth_core._internal import InputError, without_reasoning

from .base import Tool

_FENCE = re.compile(r"[ \t]*+(?P<marks>`{3,}+|~{3,}+)[ \t]*+(?P<info>[^`]*)")
# Small models also open a block at the end of a sentence, or put the command on the fence's line.
_RUN = re.compile(
    r"(?:[ \t]*+|(?![ \t]*+>)[^`]*+(?=`++run\s*+\Z))"
    r"(?P<marks>`{3,}+|~{3,}+)[ \t]*+run(?:[ \t]++(?P<rest>.*))?",
    re.IGNORECASE,
)
# shlex reads quotes the same way, but it takes quadratic time and cannot tell where a line ends.
_PIECE = re.compile(
    r"""(?P<end>\n)|(?P<space>[^\S\n]++)|\\(?P<escaped>.?)|'(?P<single>[^']*+)'"""
    r"""|"(?P<double>(?:[^"\\]++|\\.)*+)"|(?P<bare>[^\s'"\\]++)|(?P<unclosed>.++)""",
    re.DOTALL,
)
_UNCLOSED = "A quotation mark is never closed."
_COMMENT = re.compile(r"(?:\s++|#[^\n]*+)*+")
_ESCAPE = re.compile(r'\\(["\\])')


def instructions(tools: Iterable[Tool]) -> str:
    """The part of a system message that teaches the tools and how to call them."""
    listing = "\n".join(f"{tool._usage()}\n  {tool.description}".rstrip() for tool in tools)
    return (
        f"You have these tools:\n{listing}\n\n"
        "To use a tool, reply with only a run block, then wait for the result:\n"
        '```run\ntool_name --flag "value"\n```\n'
        "Every tool takes --help. When you have what you need, answer without a run block."
    )


def find_calls(reply: str, tools: Mapping[str, Tool]) -> list[ToolRequest]:
    """The calls in a model's own reply, one per command line. Nothing else is ever searched."""
    calls: list[ToolRequest] = []
    for block in _blocks(without_reasoning(reply)):
        for (name, *flags), closed in _commands(block):
            call = ToolRequest(id=f"run{len(calls) + 1}", name=name, arguments=shlex.join(flags))
            try:
                if not closed:
                    raise InputError(f"{_UNCLOSED} Around a value with ```, use a ```` fence.")
                if name in tools:
                    call["arguments"] = tools[name]._from_flags(flags)
            except InputError as error:
                call["argument_error"] = str(error)
            calls.append(call)
    return calls


def _blocks(text: str) -> Iterator[str]:
    """The bodies of `run` fences. One that is shown inside another fence is not a call."""
    lines = iter(text.replace("\r\n", "\n").removeprefix("\ufeff").split("\n"))
    for line in lines:
        if opening := _RUN.fullmatch(line):
            marks, rest = opening["marks"], (opening["rest"] or "").rstrip()
            body = [rest] if rest.endswith(marks) else [rest, *_until_closed(lines, marks)]
            yield "\n".join(body).rstrip().removesuffix(marks)
        elif opening := _FENCE.fullmatch(line):
            _until_closed(lines, opening["marks"])


def _until_closed(lines: Iterator[str], marks: str) -> list[str]:
    """Take the rest of a fence. As in Markdown, the end of the text closes it."""

    def is_inside(line: str) -> bool:
        fence = _FENCE.fullmatch(line)
        return not (fence and not fence["info"] and fence["marks"].startswith(marks))

    return list(takewhile(is_inside, lines))


def _commands(text: str) -> Iterator[tuple[list[str], bool]]:
    """The words of each line, quoted as in a shell, and whether all its quotes were closed."""
    words: list[list[str]] = []
    at, in_word, closed = 0, False, True
    while at < len(text):
        if not words and (comment := _COMMENT.match(text, at)):
            at = comment.end()
        if not (piece := _PIECE.match(text, at)):
            break
        at, kind = piece.end(), piece.lastgroup or ""
        if kind == "end" and words:
            yield ["".join(word) for word in words], True
            words = []
        if kind in ("end", "space"):
            in_word = False
        elif piece[0] != "\\\n":
            if not in_word:
                words.append([])
            words[-1].append(_ESCAPE.sub(r"\1", piece[kind]) if kind == "double" else piece[kind])
            in_word, closed = True, kind != "unclosed"
    if words:
        yield ["".join(word) for word in words], closed


def split_flags(text: str) -> list[str]:
    """The words of a command line. Nothing is expanded."""
    lines = list(_commands(text))
    if not all(closed for _, closed in lines):
        raise InputError(_UNCLOSED)
    return [word for words, _ in lines for word in words]


def write_block(calls: Iterable[ToolRequest], tools: Mapping[str, Tool]) -> str:
    """Calls as the run block that would have made them."""
    lines = []
    for call in calls:
        tool, arguments = tools.get(call["name"]), call["arguments"]
        known = tool is not None and isinstance(arguments, dict)
        flags = tool._to_flags(arguments) if tool and known else [str(arguments)]
        lines.append(shlex.join([call["name"], *flags]))
    body = "\n".join(lines)
    marks = "`" * (1 + max(map(len, re.findall("`{3,}", body)), default=2))
    return f"{marks}run\n{body}\n{marks}"


def write_results(results: Iterable[ToolResult]) -> str:
    """Results as the text of the turn that follows a run block."""
    return "\n\n".join(
        f"{'Error from' if result.get('is_error') else 'Result of'} "
        f"{result['request']['name']:.80}:\n{result['content']}"
        for result in results
    )
