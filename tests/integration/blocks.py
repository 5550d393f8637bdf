"""Runs the Python blocks of a Markdown page, in the current folder: `python blocks.py PAGE`.

A page's blocks share one namespace. A block whose fence has `title="path"` is written to that
path instead.
"""

import ast
import asyncio
import inspect
import linecache
import re
import sys
import types
from pathlib import Path

BLOCK = re.compile(r"^(`{3,})(\w*)([^\n]*)\n(.*?)^\1$", re.DOTALL | re.MULTILINE)


def run_blocks(page):
    """Returns how many ran."""
    module = sys.modules["manual"] = types.ModuleType("manual")
    text, count = page.read_text("utf-8"), 0
    with asyncio.Runner() as runner:
        for block in BLOCK.finditer(text):
            _, language, options, source = block.groups()
            if title := re.search(r'title="(.+?)"', options):
                Path(title[1]).parent.mkdir(parents=True, exist_ok=True)
                Path(title[1]).write_text(source, "utf-8")
            elif language == "python":
                line = text.count("\n", 0, block.start()) + 1
                name = f"{page.name}, the block at line {line}"
                linecache.cache[name] = (len(source), None, source.splitlines(True), name)
                code = compile(source, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                if inspect.iscoroutine(outcome := eval(code, vars(module))):
                    runner.run(outcome)
                count += 1
    return count


if __name__ == "__main__":
    sys.exit(0 if run_blocks(Path(sys.argv[1])) else "The page has no Python block.")
