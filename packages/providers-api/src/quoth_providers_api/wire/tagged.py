"""Plain chat turns for the in-process model, with tool calls written between tags.

The chat templates of small models have no place for tools, so they travel as text.
"""

import re
from collections.abc import Sequence

from quoth_core import Message, ProviderError, Reply, Request, ToolSpec, Usage
from quoth_core._internal import ReplyReader, SchemaRewriter

from .codec import Assembler, Codec, Json, arguments_of, as_text, function_of, present

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_TAG = re.compile(r"<(?=/?tool_(call|response)>)")
_TOOLS = """\
You can call these functions:
<tools>{tools}</tools>

To call functions, reply in exactly this format, with no other text:
<tool_call>[{{"name": "function_name", "arguments": {{"parameter": "value"}}}}]</tool_call>"""
# Without "plain words", or with "JSON", the default model makes the same call again and again.
# A session then asks for a typed answer in one more call, with the schema and no tools.
_AFTER_RESULTS = "Now answer my question in plain words, from this result."

BREAK = "\u200b"
"""Put inside a marker, it leaves the text looking the same and the marker without effect."""


class TaggedCodec(Codec):
    """Encodes requests as plain messages, which any chat template can render."""

    def encode(self, request: Request, *, stream: bool) -> Json:
        """Build the arguments of a generation."""
        system = [message.text for message in request.messages if message.role == "system"]
        if request.tools:
            described = [{"type": "function", "function": function_of(t)} for t in request.tools]
            system.append(_TOOLS.format(tools=as_text(described)))
        turns = [{"role": "system", "content": "\n\n".join(system)}] if system else []
        for message in request.messages:
            if message.attachments:
                raise ProviderError(
                    f"The in-process model reads text only, not {message.attachments[0]}. "
                    "Use a provider whose model takes attachments."
                )
            role = "user" if message.role == "tool" else message.role
            if role == "system":
                continue
            if turns and turns[-1]["role"] == role:  # Some templates insist on taking turns.
                turns[-1]["content"] += f"\n\n{_content(message)}"
            else:
                turns.append({"role": role, "content": _content(message)})
        return {"messages": turns} | present(
            calls=request.tools and _calls_schema(request.tools),
            max_tokens=request.max_output_tokens,
            # Never beside tools: the schema's grammar leaves the model no way to call one.
            schema=None if request.tools else request.schema,
        )

    def decode(self, body: Json) -> Reply:
        """Read the reply and its tool calls from the generated text."""
        parts = ReplyReader.split(body["text"], calls=body["has_tools"])
        finish = body["finish"]
        return Reply(
            parts.answer.rstrip() if parts.calls else body["text"],
            tuple(parts.tool_requests()),
            "complete" if finish in ("stop", "tool_calls") else "truncated",
            Usage(*body["usage"]),
        )

    def assembler(self) -> Assembler:
        """Make the assembler for one streamed reply."""
        return _Pieces()


def _calls_schema(tools: Sequence[ToolSpec]) -> Json:
    """Build the schema of the JSON between the tool-call tags."""
    choices = []
    for tool in tools:
        arguments = SchemaRewriter(tool.parameters).inlined()
        if '"$ref"' in as_text(arguments):  # It would not resolve from inside another schema.
            arguments = {"type": "object"}
        elif "properties" in arguments:
            arguments = {"additionalProperties": False} | arguments
        fields = {"name": {"const": tool.name}, "arguments": arguments}
        call = {"properties": fields, "required": [*fields], "additionalProperties": False}
        choices.append({"type": "object", **call})
    return {"type": "array", "items": {"anyOf": choices}, "minItems": 1}


def _inert(text: str) -> str:
    return _TAG.sub(f"<{BREAK}", text)


def _content(message: Message) -> str:
    if message.tool_results:
        results = (
            f"<tool_response>{_inert(r['content'])}</tool_response>" for r in message.tool_results
        )
        return "\n".join([*results, _AFTER_RESULTS])
    calls = [{"name": c["name"], "arguments": arguments_of(c)} for c in message.tool_requests]
    return _inert(message.text) + (f"{_OPEN}{_inert(as_text(calls))}{_CLOSE}" if calls else "")


class _Pieces(Assembler):
    def __init__(self) -> None:
        self._text: list[str] = []
        self._reader = ReplyReader(calls=True)
        self._is_reasoning = False
        self._last: Json = {}

    def feed(self, event: Json) -> str:
        self._last = event
        self._text.append(event["text"])
        if not event["has_tools"]:
            return str(event["text"])
        read = self._reader.finish if event["finish"] else self._reader.feed
        shown = []
        for kind, text in read(event["text"]):
            if kind in ("answer", "reasoning"):
                # Reasoning goes on between markers, as it does when there are no tools.
                if (kind == "reasoning") != self._is_reasoning:
                    shown.append("</think>" if self._is_reasoning else "<think>")
                    self._is_reasoning = not self._is_reasoning
                shown.append(text)
        return "".join(shown)

    def body(self) -> Json | None:
        return self._last | {"text": "".join(self._text)} if self._last.get("finish") else None
