"""The folder that the model works in, and its tools for files."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import PositiveInt

from examples.coding_harness.files import write_whole

MAX_FILES = 5_000
MAX_BYTES = 200_000
PAGE = 6_000
"""Characters that one `read_file` gives, in whole lines."""

GENERATED = {"__pycache__", "node_modules", "venv"}
BOM = "\ufeff"


class WorkspaceError(OSError):
    """A path or a file that the harness will not touch."""


class Workspace:
    """Every path goes through `_locate`. The tools' docstrings are what the model reads."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        if not self.root.is_dir():
            raise WorkspaceError(f"The workspace {root} is not a folder.")

    @property
    def tools(self) -> list[Callable[..., str]]:
        return [self.list_files, self.search, self.read_file, self.edit_file, self.write_file]

    def list_files(self, folder: str = ".") -> str:
        """List files."""
        return "\n".join(self._names(folder)) or "No files."

    def search(self, text: str) -> str:
        """Find text in all files."""
        hits = (
            f"{name}:{number}: {line.strip()[:200]}"
            for name, content in self.snapshot().items()
            for number, line in enumerate(_plain(content).split("\n"), 1)
            if text in line
        )
        return "\n".join(hits) or "No matches."

    def read_file(self, path: str, line: PositiveInt = 1) -> str:
        """Read a file."""
        lines = _plain(self._read(path)).split("\n")
        if line > len(lines):
            raise WorkspaceError(f"{path} ends before line {line}.")
        rest = "\n".join(lines[line - 1 :])
        if len(rest) <= PAGE:
            return rest
        page = rest[:PAGE].rsplit("\n", 1)[0]
        following = line + page.count("\n") + 1
        return f"{page}\n[Cut here. Go on with line={following}.]"

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace old text with new text in a file."""
        text = self._read(path)
        pattern = r"\r?\n".join(map(re.escape, _plain(old).split("\n")))
        matches = list(re.finditer(pattern, text)) if pattern else []
        if len(matches) != 1:
            raise WorkspaceError(
                f"{path} has that text {len(matches)} times. Read it, and quote text it has once."
            )
        start, end = matches[0].span()
        self._write(path, text[:start] + _line_ends(new, like=text) + text[end:])
        return f"Edited {path}."

    def write_file(self, path: str, content: str) -> str:
        """Write a whole file."""
        before = self._read(path) if self._locate(path).exists() else ""
        mark = BOM if before.startswith(BOM) else ""
        self._write(path, mark + _line_ends(content, like=before))
        return f"Wrote {path}."

    def snapshot(self) -> dict[str, str]:
        """The text of every file that the tools can read."""
        files = {}
        for name in self._names("."):
            with suppress(OSError):
                files[name] = self._read(name)
        return files

    def _locate(self, path: str) -> Path:
        # Links are followed first, so that what is checked is what will be opened.
        found = Path(os.path.realpath(self.root / path))
        if not found.is_relative_to(self.root):
            raise WorkspaceError(f"{path} is outside the workspace.")
        if any(part.startswith(".") for part in found.relative_to(self.root).parts):
            raise WorkspaceError(f"{path} is hidden, and hidden files are off limits.")
        # At a loop of links, realpath gives up and leaves the rest of the path unresolved.
        if Path(os.path.realpath(found)) != found or found.is_symlink():
            raise WorkspaceError(f"{path} leads through a loop of links.")
        return found

    def _names(self, folder: str) -> Iterator[str]:
        count = 0
        for parent, folders, files in os.walk(self._locate(folder)):
            folders[:] = sorted(f for f in folders if f[0] != "." and f not in GENERATED)
            visible = sorted(name for name in files if name[0] != ".")
            if (count := count + len(visible)) > MAX_FILES:
                raise WorkspaceError(f"The workspace has over {MAX_FILES:,} files, the limit.")
            yield from (Path(parent, name).relative_to(self.root).as_posix() for name in visible)

    def _read(self, path: str) -> str:
        file = self._locate(path)
        if not file.is_file():
            raise WorkspaceError(f"{path} is not a file.")
        _check_size(path, file.stat().st_size)
        try:
            return file.read_bytes().decode()
        except UnicodeDecodeError:
            raise WorkspaceError(f"{path} is not UTF-8 text.") from None

    def _write(self, path: str, text: str) -> None:
        _check_size(path, len(text.encode()))
        write_whole(self._locate(path), text)


def _check_size(path: str, size: int) -> None:
    if size > MAX_BYTES:
        raise WorkspaceError(f"{path} has {size:,} bytes, and the limit is {MAX_BYTES:,}.")


def _plain(text: str) -> str:
    return text.removeprefix(BOM).replace("\r\n", "\n")


def _line_ends(text: str, *, like: str) -> str:
    return _plain(text).replace("\n", "\r\n" if "\r\n" in like else "\n")
