"""A program as a tool: flags in, standard output out, and no shell."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

from pydantic import Field

from quoth_core import ToolError
from quoth_core._internal import SYNC, Driver, InputError, run_process, run_sync

from .base import Limits, Tool
from .output import Capped, capped
from .words import Command, split_command, split_words

_TIMEOUT = 60.0
_MAX_DESCRIPTION = 1_000
_BYTES_PER_CHARACTER = 4


def _parameters(
    flags: Annotated[str, Field(description='Flags as on a command line: --name "a value"')] = "",
) -> None: ...


class _Command(Tool):
    def __init__(
        self,
        argv: list[str],
        name: str,
        description: str | None,
        workdir: str | os.PathLike[str] | None,
        env: Mapping[str, str] | None,
        limits: Limits,
    ) -> None:
        super().__init__(_parameters, name, description, **limits)
        self._argv, self._workdir, self._env = argv, workdir, env
        self._function = lambda flags="": self.invoke({"flags": flags})
        if description is None:
            printed = run_sync(self._spawn(SYNC, ["--help"], "definition"))
            self.description = capped(printed.strip(), _MAX_DESCRIPTION)

    def _check(self, arguments: Any) -> dict[str, Any]:
        """As words, so that a rule for approval sees just what the program will."""
        try:
            flags = split_words(str(super()._check(arguments).get("flags", "")))
        except InputError as error:
            raise self._failure(f"it did not run. {error}") from error
        if flags and not flags[0].startswith("-"):
            raise self._failure(f"it takes only flags, not {flags[0]!r:.80}. Try --help.")
        return {"flags": flags}

    async def _execute(self, driver: Driver, arguments: dict[str, Any], threaded: bool) -> str:
        return await self._spawn(driver, arguments["flags"], "execution")

    async def _spawn(
        self, driver: Driver, flags: list[str], phase: Literal["definition", "execution"]
    ) -> str:
        try:
            done = await run_process(
                driver,
                [*self._argv, *flags],
                cwd=self._workdir,
                env=None if self._env is None else {**os.environ, **self._env},
                timeout=self._timeout,
                max_bytes=self._max_output and self._max_output * _BYTES_PER_CHARACTER,
            )
        except OSError as error:
            detail = f"{self._argv[0]} cannot start. Check its path and workdir. {error}"
            raise ToolError(self.name, phase, detail) from error
        failed = done.timed_out or done.returncode
        pipes = [done.stdout, done.stderr] if failed else [done.stdout]
        output = b"\n".join(pipe.head + pipe.tail for pipe in pipes if pipe.head)
        text = capped(output, self._max_output, dropped=sum(pipe.dropped for pipe in pipes))
        if not failed:
            return Capped(text)
        if phase == "definition":
            raise ToolError(self.name, phase, "--help failed. Support it, or pass description=.")
        what = self._timed_out().detail if done.timed_out else f"exit status {done.returncode}."
        raise ToolError(self.name, phase, f"{what}\n{text}".rstrip())

    def _from_flags(self, flags: list[str]) -> dict[str, Any]:
        return {"flags": shlex.join(flags)}

    def _to_flags(self, arguments: Mapping[str, Any]) -> list[str]:
        try:
            return split_words(str(arguments.get("flags", "")))
        except InputError:
            return [str(arguments["flags"])]

    def _usage(self) -> str:
        return f"{self.name} [flags]"


def command_tool(
    command: Command,
    *,
    name: str | None = None,
    description: str | None = None,
    workdir: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    **limits: Unpack[Limits],
) -> Tool:
    """Make a tool of a program. The model's flags are added to `command`.

    Args:
        command: A path, a list of words, or text with shell-style quotes.
        name: By default, the program's.
        description: By default, what the program prints for `--help`, which is run once, now.
        env: Variables to add to the environment.
        limits: As for `Tool`, but `timeout` is 60 seconds unless given, and kills the program.
    """
    argv = split_command(command)
    limits.setdefault("timeout", _TIMEOUT)
    return _Command(argv, name or Path(argv[0]).stem, description, workdir, env, limits)
