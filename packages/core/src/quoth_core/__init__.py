"""Ordinary functions as typed model calls."""

from .approval import ApprovalRequest
from .decorator import prompt
from .embedder import Embedder
from .errors import (
    CredentialsError,
    ParseError,
    PromptTooLongError,
    ProviderConnectionError,
    ProviderError,
    ProviderTimeoutError,
    QuothError,
    RateLimitError,
    RefusedError,
    ReplyError,
    ToolError,
    TruncatedError,
    UsageLimitError,
)
from .fallback import Fallback
from .media import Media
from .messages import Message, Native, Reply, Request, Usage
from .parsing import parse
from .plugins import load_embedder, load_provider
from .prompts import Prompt, render
from .provider import Provider
from .toolspec import ToolRequest, ToolResult, ToolSpec
from .usage import UsageLimits, track_usage

__all__ = [
    "ApprovalRequest",
    "CredentialsError",
    "Embedder",
    "Fallback",
    "Media",
    "Message",
    "Native",
    "ParseError",
    "Prompt",
    "PromptTooLongError",
    "Provider",
    "ProviderConnectionError",
    "ProviderError",
    "ProviderTimeoutError",
    "QuothError",
    "RateLimitError",
    "RefusedError",
    "Reply",
    "ReplyError",
    "Request",
    "ToolError",
    "ToolRequest",
    "ToolResult",
    "ToolSpec",
    "TruncatedError",
    "Usage",
    "UsageLimitError",
    "UsageLimits",
    "load_embedder",
    "load_provider",
    "parse",
    "prompt",
    "render",
    "track_usage",
]
