"""Every Python block of the READMEs and the manual runs.

A page's blocks share one namespace and an empty folder. A block whose fence has
`title="path"` is written to that path instead.
"""

import ast
import asyncio
import inspect
import linecache
import re
import sys
import types
from pathlib import Path

import pytest

from quoth import prompts

ROOT = Path(__file__).parents[2]
PATTERNS = ("README.md", "docs/*.md", "packages/*/README.md", "examples/**/README.md")
BLOCK = re.compile(r"^(`{3,})(\w*)([^\n]*)\n(.*?)^\1$", re.DOTALL | re.MULTILINE)
PAGES = sorted(page for pattern in PATTERNS for page in ROOT.glob(pattern))
RUNNABLE = [page for page in PAGES if "```python" in page.read_text("utf-8")]


def label(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", RUNNABLE, ids=label)
def test_the_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(prompts, "TEMPLATE_ROOT", prompts.TEMPLATE_ROOT)
    module = types.ModuleType("manual")
    monkeypatch.setitem(sys.modules, "manual", module)
    text = page.read_text("utf-8")
    with asyncio.Runner() as runner:
        for block in BLOCK.finditer(text):
            _, language, options, source = block.groups()
            if title := re.search(r'title="(.+?)"', options):
                Path(title[1]).parent.mkdir(parents=True, exist_ok=True)
                Path(title[1]).write_text(source, "utf-8")
            elif language == "python":
                line = text.count("\n", 0, block.start()) + 1
                name = f"{label(page)}, the block at line {line}"
                linecache.cache[name] = (len(source), None, source.splitlines(True), name)
                code = compile(source, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                if inspect.iscoroutine(outcome := eval(code, vars(module))):
                    runner.run(outcome)


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for target in re.findall(r"\]\((?!https?:)([^)#\s]+)", re.sub(r"`[^`\n]*`", "", prose)):
        assert (page.parent / target).exists(), target
