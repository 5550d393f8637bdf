"""Ordinary functions as typed model calls, with tools, review, workflows and memory."""

from typing import TYPE_CHECKING

from . import _lazy

if TYPE_CHECKING:
    from quoth_core import *

    from . import prompts as prompts
    from . import providers as providers
    from . import testing as testing
    from . import tools as tools

_lazy.export(
    __name__,
    {
        "quoth_core": (
            "ApprovalRequest CredentialsError Embedder Fallback Media Message Native "
            "ParseError Prompt PromptTooLongError Provider ProviderConnectionError "
            "ProviderError ProviderTimeoutError QuothError RateLimitError RefusedError "
            "Reply ReplyError Request ToolError ToolRequest ToolResult ToolSpec "
            "TruncatedError Usage UsageLimitError UsageLimits load_embedder load_provider "
            "parse prompt render track_usage"
        ),
    },
    submodules=("prompts", "providers", "testing", "tools"),
)
