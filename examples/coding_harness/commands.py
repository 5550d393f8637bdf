"""Running a program in the workspace, with no shell."""

from dataclasses import dataclass
from pathlib import Path

from quoth import ToolError
from quoth.tools import command_tool

MAX_OUTPUT = 4_000
# Python trusts cached bytecode after an edit of the same size in the same second.
ENVIRONMENT = {"PYTHONDONTWRITEBYTECODE": "1", "NO_COLOR": "1"}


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
