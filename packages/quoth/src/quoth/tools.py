"""Functions, programs and MCP servers as tools."""

from typing import TYPE_CHECKING

from . import _lazy

if TYPE_CHECKING:
    from quoth_core import ToolError as ToolError
    from quoth_core import ToolRequest as ToolRequest
    from quoth_core import ToolResult as ToolResult

_lazy.export(
    __name__,
    {
        "quoth_core": ("ToolError ToolRequest ToolResult"),
    },
)
