"""Coding CLIs, and any other command, as providers."""

from .claude import ClaudeCLI
from .codex import CodexCLI
from .command import Command, ExecutionResult
from .opencode import OpenCodeCLI

__all__ = ["ClaudeCLI", "CodexCLI", "Command", "ExecutionResult", "OpenCodeCLI"]
