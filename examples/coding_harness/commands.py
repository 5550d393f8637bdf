"""Running a program in the workspace, with no shell."""

from dataclasses import dataclass
from pathlib import Path

from quoth import ToolError
from quoth.tools import command_tool

MAX_OUTPUT = 4_000
ENVIRONMENT = {
    "COLUMNS": "72",  # Fits the TUI in a terminal of 80.
    "NO_COLOR": "1",
    "PYTHONDONTWRITEBYTECODE": "1",  # A cache would miss a same-sized edit in the same second.
}


@dataclass(frozen=True)
class Outcome:
    ok: bool
    output: str


async def execute(command: str, folder: Path, timeout: float) -> Outcome:
    """Run to the end. A timeout or a cancellation kills the program, and its children too."""
    program = command_tool(
        command,
        description="",
        workdir=folder,
        env=ENVIRONMENT,
        timeout=timeout,
        max_output=MAX_OUTPUT,
    )
    try:
        return Outcome(True, (await program.ainvoke()).strip())
    except ToolError as error:
        if isinstance(error.__cause__, OSError):  # It never started.
            raise OSError(error.detail) from error
        return Outcome(False, error.detail)
