"""The loop: ask the model, run its tools, and let the tests say whether it is done."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from examples.coding_harness import conversation
from examples.coding_harness.commands import Outcome, execute
from examples.coding_harness.diff import diff
from examples.coding_harness.recovery import Recovery
from examples.coding_harness.view import Note, View, call_note, result_note
from examples.coding_harness.workspace import Workspace
from quoth import (
    Prompt,
    Provider,
    QuothError,
    ReplyError,
    UsageLimitError,
    UsageLimits,
    tool,
    track_usage,
)

SYSTEM = "You change code with the tools. Do not weaken tests. When done, say so in one sentence."
TASK = Prompt("task.j2", root=Path(__file__).parent)

Ending = Literal["done", "unsolved", "error"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The test command, the budgets of one task, and where the conversation is kept."""

    test: str
    max_turns: int = 30
    max_tokens: int = 500_000
    attempts: int = 3
    timeout: int = 120
    session: Path | None = None
    tool_calls: Literal["native", "blocks"] = "native"


class Harness:
    """One conversation about one workspace. It takes one task at a time."""

    def __init__(
        self, provider: Provider, workspace: Workspace, settings: Settings, view: View
    ) -> None:
        self._workspace = workspace
        self._settings = settings
        self._view = view
        self._recovery = Recovery(view)
        self.session = conversation.load(
            settings.session,
            provider=provider,
            system=SYSTEM,
            tools=[*workspace.tools, self.run_command],
            tool_calls=settings.tool_calls,
            approve=lambda request: view.approve(request["arguments"]["command"]),
            prepare=self._recovery.prepare,
        )

    async def work(self, task: str) -> Ending:
        """Carry out `task`. It may be cancelled at any point."""
        self._view.show(Note("task", task))
        limits = UsageLimits(calls=self._settings.max_turns, total_tokens=self._settings.max_tokens)
        with track_usage(limits) as meter:

            def end(ending: Ending, title: str) -> Ending:
                spent = f"Model calls: {meter.calls}. Tokens: {meter.usage.total_tokens:,}."
                self._view.show(Note("good" if ending == "done" else "bad", title, spent))
                return ending

            try:
                if await self._make_change(task):
                    return end("done", "Done: the tests pass.")
                return end("unsolved", "Gave up: the tests still fail.")
            except UsageLimitError:
                return end("unsolved", "Gave up: the task has used --max-turns or --max-tokens.")
            except ReplyError as error:
                return end("unsolved", f"Gave up: {error}")
            except (QuothError, OSError) as error:
                return end("error", f"Stopped: {error}")
            except asyncio.CancelledError:
                end("error", "Cancelled.")
                raise

    async def _make_change(self, task: str) -> bool:
        self.session.cancel_pending("the task was stopped")
        self._save()  # Learn now, before any model is paid, if the file cannot be written.
        tests = await self._test("Tests before")
        before = self._workspace.snapshot()
        words = {word.strip("`'\"(),.:;?!") for word in task.split()}
        named = {name: self._workspace.read_file(name) for name in before if name in words}
        prompt = TASK(task=task, files=list(before), named=named, tests=tests)
        try:
            for _ in range(self._settings.attempts):
                await self._converse(prompt)
                tests = await self._test("Tests after")
                if tests.ok:
                    return True
                prompt = f"The tests still fail. Change the code with a tool.\n{tests.output}"
            return False
        finally:
            changes = diff(before, self._workspace.snapshot())
            self._view.show(Note("diff", "Changes" if changes else "No changes", changes))
            self._save()

    async def _converse(self, prompt: str | None) -> None:
        """Model, tools, model, until it asks for no tool."""
        while True:
            await self._recovery.ask(self.session, prompt)
            self._save()
            if not self.session.pending_requests:
                return
            for request in self.session.pending_requests:
                self._view.show(call_note(request))
                result = await self.session.resolve(request)
                self._save()
                self._view.show(result_note(result))
            prompt = None

    @tool(needs_approval=True)
    async def run_command(self, command: str) -> str:
        """Run a program, with no shell."""
        self._save()  # So that after a crash the call is on record, as possibly done.
        return (await self._execute(command)).output or "It printed nothing."

    async def _test(self, title: str) -> Outcome:
        tests = await self._execute(self._settings.test)
        verdict = "passed" if tests.ok else "failed"
        self._view.show(Note("good" if tests.ok else "bad", f"{title}: {verdict}", tests.output))
        return tests

    async def _execute(self, command: str) -> Outcome:
        return await execute(command, self._workspace.root, self._settings.timeout)

    def _save(self) -> None:
        conversation.save(self._settings.session, self.session)
