"""What a streamed run tells its reader."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from quoth_core import ToolRequest, ToolResult


@dataclass(frozen=True)
class TextDelta:
    """The next piece of the model's text, in any turn of the run."""

    text: str


@dataclass(frozen=True)
class ToolStarted:
    """A call is next. It has not been approved or run, so stopping here leaves it pending."""

    request: ToolRequest


@dataclass(frozen=True)
class ToolFinished:
    """A call has its result, which may be an error or a denial."""

    result: ToolResult


@dataclass(frozen=True)
class RunFinished:
    """The last event: what `run` would have returned."""

    value: Any


RunEvent: TypeAlias = TextDelta | ToolStarted | ToolFinished | RunFinished
