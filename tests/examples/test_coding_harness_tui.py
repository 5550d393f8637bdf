"""The coding harness's TUI, driven by Textual's pilot."""

import asyncio
import html
import shlex
import sys
from functools import partial

import pytest

from examples.coding_harness.harness import Harness, Settings
from examples.coding_harness.tui import HarnessApp
from examples.coding_harness.widgets import Approval
from examples.coding_harness.workspace import Workspace
from quoth.testing import ScriptedProvider, tool_call

MARKUP = "[/x][b]y[/b][@click=app.quit]z\x1b[2J"
SHOWN = MARKUP.replace("\x1b", r"\u001b")


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


def command(code):
    return tool_call("run_command", command=python(code))


@pytest.fixture
def make(tmp_path):
    def make(replies, **options):
        settings = Settings(test=python("pass"), session=tmp_path / ".chat.json")
        connect = partial(Harness, ScriptedProvider(replies), Workspace(tmp_path), settings)
        return HarnessApp(connect, "Heading", **options)

    return make


def on_screen(app):
    return html.unescape(app.export_screenshot(simplify=True)).replace("\xa0", " ")


async def until(pilot, condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)
    await pilot.pause()


async def asked(pilot):
    await until(pilot, lambda: isinstance(pilot.app.screen, Approval))


async def idle(pilot):
    await until(pilot, lambda: not pilot.app.workers)


@pytest.mark.parametrize("answer", ["y", "#run", "n", "escape", "enter"])
async def test_a_command_runs_only_on_a_yes(make, tmp_path, answer):
    app = make([command("open('made', 'w')"), "Over."], first_task="Go")
    async with app.run_test() as pilot:
        await asked(pilot)
        assert not (tmp_path / "made").exists()
        await (pilot.click if answer[0] == "#" else pilot.press)(answer)
        await idle(pilot)
        assert "Done: the tests pass." in on_screen(app)
    assert (tmp_path / "made").exists() == (answer in ("y", "#run"))


async def test_text_stays_text_and_comes_back_after_a_restart(make):
    replies = [
        tool_call("write_file", path="a", content=MARKUP),
        tool_call("read_file", path="a"),
        tool_call("run_command", command=MARKUP),
        MARKUP,
    ]
    app = make(replies, first_task=MARKUP)
    async with app.run_test(size=(100, 50)) as pilot:
        await asked(pilot)
        assert app.screen.query_one("#command").render().plain == SHOWN
        await pilot.press("n")
        await idle(pilot)
        assert on_screen(app).count(SHOWN) == 6  # Task, two calls, result, reply and diff.
        assert "\x1b" not in on_screen(app)
    app = make([])
    async with app.run_test(size=(100, 50)) as pilot:
        await pilot.pause()
        assert on_screen(app).count(SHOWN) == 5


async def test_escape_cancels_and_the_next_task_runs(make, tmp_path):
    app = make([command("import time; open('began', 'w'); time.sleep(60)"), "Second."], yes=True)
    async with app.run_test(size=(80, 40)) as pilot:
        await pilot.press("a", "enter")
        await until(pilot, (tmp_path / "began").exists)
        await pilot.press("escape")
        await idle(pilot)
        assert "Cancelled." in on_screen(app)
        await pilot.press("b", "enter")
        await idle(pilot)
        assert "Second." in on_screen(app)


async def test_quitting_at_a_question_runs_nothing_and_saves(make, tmp_path):
    app = make([command("open('made', 'w')")], first_task="Go")
    async with app.run_test() as pilot:
        await asked(pilot)
        await pilot.press("ctrl+q")
    assert app.return_code == 0
    assert not (tmp_path / "made").exists()
    assert make([]).harness.session.pending_requests[0]["name"] == "run_command"
