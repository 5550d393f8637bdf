"""Asks the person at the terminal whether a tool may run."""

import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from quoth_core._internal import Verdict

from ..terminal import note
from .screen import aside, call_text, end_line
from .toolbox import picked


class Approvals:
    """An approver. Where nobody can be asked, only what is allowed beforehand runs."""

    def __init__(self, tools: Collection[str], allow: Iterable[str]) -> None:
        self._allowed = picked(tools, allow, "--allow")

    def __call__(self, request: Mapping[str, Any]) -> Verdict:
        """True, or the reason that the model is given."""
        name = request["name"]
        if name in self._allowed:
            return True
        end_line()
        if not sys.stdin.isatty():
            note(f"{name} needs approval, and there is no terminal to ask on. See --allow.")
            return "Nobody is there to approve it."
        from .keyboard import ask

        aside(f"The model wants to run: {call_text(request)}", "bold yellow")
        answer = ask("Run it? [y]es, [n]o, [a]lways in this chat, or say why not: ")
        if answer.lower() in ("a", "always"):
            self._allowed.add(name)
        if answer.lower() in ("y", "yes", "a", "always"):
            return True
        return "The user said no." if answer.lower() in ("", "n", "no") else answer
