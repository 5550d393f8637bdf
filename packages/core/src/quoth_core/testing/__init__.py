"""Providers for tests: one that follows a script, and one that replays real replies."""

from .recording import RecordedProvider
from .scripted import ScriptedProvider, tool_call

__all__ = ["RecordedProvider", "ScriptedProvider", "tool_call"]
