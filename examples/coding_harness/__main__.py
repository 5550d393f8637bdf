"""A coding agent: it edits a workspace until the tests pass."""

import asyncio
import shlex
import sys
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import fields
from functools import partial
from pathlib import Path

from examples.cli import command_line, open_provider, positive, say
from examples.coding_harness import sample
from examples.coding_harness.harness import Harness, Settings
from examples.coding_harness.headless import Headless
from examples.coding_harness.workspace import Workspace

PYTEST = shlex.join([sys.executable, "-m", "pytest", "-q", "--tb=short"])
EXIT_STATUS = {"done": 0, "error": 1, "unsolved": 3}


def parse_arguments() -> Namespace:
    parser = command_line(__doc__)
    add = parser.add_argument
    add("--task", help="what to change")
    add("--workspace", type=Path, metavar="DIR", help="default: a temporary sample project")
    add("--test", default=PYTEST, metavar="COMMAND", help="what must pass; default: pytest")
    add("--session", type=Path, metavar="FILE", help="save the conversation, or go on with it")
    add("--dry-run", action="store_true", help="scripted replies, on the sample project")
    add("--headless", action="store_true", help="print, with no TUI and no questions")
    add("--yes", action="store_true", help="run the model's commands without asking")
    add("--tool-calls", choices=["native", "blocks"], default="native", help="how tools are called")
    budgets = parser.add_argument_group("budgets of one task")
    for flag, default, meaning in [
        ("--max-turns", Settings.max_turns, "model calls"),
        ("--max-tokens", Settings.max_tokens, "tokens, in and out"),
        ("--attempts", Settings.attempts, "answers that the tests may reject"),
        ("--timeout", Settings.timeout, "seconds for each command or test run"),
    ]:
        text = f"{meaning}; default: {default:,}"
        budgets.add_argument(flag, type=positive, default=default, metavar="N", help=text)

    args = parser.parse_args()
    args.headless |= not (sys.stdin.isatty() and sys.stdout.isatty())
    if args.dry_run and (args.provider or args.workspace):
        parser.error("--dry-run is for the scripted sample: drop --provider and --workspace")
    if args.task is None and not args.workspace:
        args.task = sample.TASK
    if args.headless and not (args.task or "").strip():
        parser.error("without the TUI, pass --task")
    return args


def main() -> int:
    args = parse_arguments()
    settings = Settings(**{field.name: getattr(args, field.name) for field in fields(Settings)})
    with (
        open_provider(args, None if args.workspace else sample.script()) as provider,
        nullcontext(args.workspace) if args.workspace else sample.project() as folder,
    ):
        workspace = Workspace(folder)
        connect = partial(Harness, provider, workspace, settings)
        model = (provider.model or args.provider) if args.provider else "scripted replies"
        heading = f"Model: {model}. Workspace: {workspace.root}"
        if args.headless:
            say(heading)
            return EXIT_STATUS[asyncio.run(connect(Headless(yes=args.yes)).work(args.task))]

        from examples.coding_harness.tui import HarnessApp  # Only the TUI needs Textual.

        app = HarnessApp(connect, heading, first_task=args.task, yes=args.yes)
        asyncio.run(app.run_async())
        return app.return_code or 0


if __name__ == "__main__":
    sys.exit(main())
