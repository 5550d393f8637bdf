"""Run blocks: tool calls as command lines in a fenced block, for models with no tool API."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from textwrap import indent

from quoth_core import ToolRequest, ToolResult
from quoth_core._internal import InputError, without_reasoning

from .base import Tool
from .words import UNCLOSED, split_lines

# Small models copy a placeholder, so the examples are concrete. Their tools are made up, so that
# copying one does nothing, and the real ones come last, nearest to the question.
_LESSON = """\
To use a tool, reply with only a run block, then wait for the result. Two examples, with tools \
that you do not have:

User: What is the weather in Oslo?
You:
```run
weather --city "Oslo"
```

User: Who is on shift 3?
You:
```run
rota --shift 3
```

Every tool takes --help. When you have what you need, answer without a run block.

You have these tools:"""

_LINE_END = re.compile(r"\r\n?")
_QUOTED_VALUE = re.compile(
    r"""(?<=\s)--[\w-]++[ =](?:'[^']*+'|"(?:[^"\\]++|\\.)*+")++""", re.DOTALL
)
_FENCE = re.compile(r"[ \t]*+(?P<marks>`{3,}+|~{3,}+)[ \t]*+(?P<info>[^`]*)")
# Small models also open a block at the end of a sentence, or put the command on the fence's line.
_RUN = re.compile(
    r"(?:[ \t]*+|(?![ \t]*+>)[^`]*+(?=`++run\s*+\Z))"
    r"(?P<marks>`{3,}+|~{3,}+)[ \t]*+run(?:[ \t]++(?P<rest>.*))?",
    re.IGNORECASE,
)


def instructions(tools: Iterable[Tool]) -> str:
    """The part of a system message that teaches the tools and how to call them."""
    listing = (f"{tool._usage()}\n{indent(tool.description, '  ')}".rstrip() for tool in tools)
    return "\n".join([_LESSON, *listing])


def find_calls(reply: str, tools: Mapping[str, Tool]) -> list[ToolRequest]:
    """The calls in a model's own reply, one per command line. Nothing else is ever searched."""
    calls: list[ToolRequest] = []
    for block in _blocks(_visible(reply)):
        for (name, *flags), closed in split_lines(block):
            call = ToolRequest(id=f"run{len(calls) + 1}", name=name, arguments=shlex.join(flags))
            try:
                if not closed:
                    raise InputError(f"{UNCLOSED} Around a value with ```, use a ```` fence.")
                if name in tools:
                    call["arguments"] = tools[name]._from_flags(flags)
            except InputError as error:
                call["argument_error"] = str(error)
            calls.append(call)
    return calls


def _visible(reply: str) -> str:
    """A reply without its reasoning. A think tag in a flag's quoted value is part of that value."""
    text = _LINE_END.sub("\n", reply.removeprefix("\ufeff"))
    # No CR is left in the text, so one can hide such a tag and be taken out again.
    text = _QUOTED_VALUE.sub(lambda value: value[0].replace("think>", "think\r>"), text)
    return without_reasoning(text).replace("\r", "")


def _blocks(text: str) -> Iterator[str]:
    """The bodies of `run` fences. One that is shown inside another fence is not a call."""
    lines = iter(text.split("\n"))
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
