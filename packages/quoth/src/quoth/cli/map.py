"""`quoth map`: takes every row of a file through a model, and goes on where it was stopped."""

import gc
import inspect
import os
import shlex
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from quoth_bulk import MapSummary
from quoth_bulk._internal import Job, JobOptions, RowFunction, RowTemplate
from quoth_core import InputError, Provider
from quoth_core._internal import PromptRunner, format_cost

from .models import ApiBase, ModelName, ProviderName, chosen_provider, provider_for
from .options import options_as_dataclass
from .targets import load_function
from .terminal import note, say

app = typer.Typer(add_completion=False)


@dataclass(frozen=True)
class MapOptions:
    """The argument and the options of `quoth map`."""

    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="CSV, TSV, JSONL, XLSX or a folder.")
    ]
    out: Annotated[Path, typer.Option("--out", "-o", help="The CSV, TSV or JSONL file to write.")]
    function: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="Columns are its arguments.")
    ] = None
    template: Annotated[
        Path | None, typer.Option("--template", "-t", help="A Jinja file. Columns are variables.")
    ] = None
    schema: Annotated[
        Path | None, typer.Option(help="The JSON Schema of a template's answer. Default: text.")
    ] = None
    system: Annotated[
        str | None, typer.Option("--system", "-s", help="A template's system message.")
    ] = None
    retries: Annotated[
        int | None, typer.Option(min=0, help="Ask again if the JSON is not valid.")
    ] = None
    provider: ProviderName = None
    model: ModelName = None
    api_base: ApiBase = None
    concurrency: Annotated[int, typer.Option(min=1, help="Rows that run at once.")] = (
        JobOptions.concurrency
    )
    max_cost: Annotated[
        float | None, typer.Option(min=0, metavar="DOLLARS", help="Start no call after this.")
    ] = None
    batch: Annotated[
        bool, typer.Option("--batch", help="Use the vendor's batch API: half price, up to a day.")
    ] = False
    limit: Annotated[int | None, typer.Option(min=1, help="Take only the first rows.")] = None
    sheet: Annotated[str | None, typer.Option(help="Of a workbook. Default: the first.")] = None
    db: Annotated[
        str | None,
        typer.Option(help="A SQLite file or URL for the replies. Default: beside the output."),
    ] = None
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the first prompt, and estimate the cost.")
    ] = False


@app.command()
@options_as_dataclass
def run(options: MapOptions) -> None:
    """Take each row through a model. The same command again does only what is left."""
    with _function_and_provider(options) as (function, provider):
        job_options = JobOptions(
            provider=provider,
            database=options.db,
            sheet=options.sheet,
            concurrency=options.concurrency,
            max_cost=options.max_cost,
            batch=options.batch,
            limit=options.limit,
            progress=True,
        )
        job = Job(function, options.source, options.out, job_options)
        if options.dry_run:
            _show_estimate(job, options.max_cost)
            return
        with _finishing_calls_on_interrupt(job), _collecting_garbage_rarely():
            summary = job.run()
    _show_summary(summary, options.out)
    if summary.is_written and summary.rows == options.limit:
        note("It holds only the rows within --limit. Leave that out to write them all.")
    _show_reviews(function)
    if summary.failed or summary.not_done:
        raise typer.Exit(1)


@contextmanager
def _function_and_provider(options: MapOptions) -> Iterator[tuple[RowFunction, Provider | None]]:
    choice = options.provider, options.model, options.api_base
    if options.template and not options.function:
        output = None
        if options.schema:
            from .schemas import load_schema

            output = load_schema(options.schema)
        with chosen_provider(*choice) as chosen:
            retries = options.retries or 0
            yield RowTemplate(options.template, output, chosen, options.system, retries), chosen
        return
    if options.template or not options.function:
        raise InputError("Give either --function MODULE:NAME or --template FILE.")
    if options.schema or options.system:
        raise InputError("--schema and --system go with --template. A function declares its own.")
    function: Any = load_function(options.function)
    if options.retries is not None:
        if PromptRunner.of(function) is None or inspect.ismethod(function):
            raise InputError("--retries needs a function under @prompt. Leave it out.")
        function = function.with_options(retries=options.retries)
    with provider_for([function], *choice) as provider:
        yield RowFunction(function), provider


@contextmanager
def _finishing_calls_on_interrupt(job: Job) -> Iterator[None]:
    """Let the first Ctrl-C wait for the calls that are paid for. The second ends the process."""

    def on_interrupt(*_: object) -> None:
        if not job.interrupt():
            raise KeyboardInterrupt
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # Not `note`, since this may have interrupted a write to the same buffer.
        os.write(2, b"\nFinishing the calls under way. Ctrl-C again stops at once.\n")
        os.write(2, b"The replies are kept, and the same command goes on from here.\n")

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def _collecting_garbage_rarely() -> Iterator[None]:
    """Save the tenth of a fast job's time that goes on searching the SDK's modules for garbage."""
    thresholds = gc.get_threshold()
    gc.set_threshold(20_000, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _show_estimate(job: Job, max_cost: float | None) -> None:
    estimate = job.estimate()
    if request := estimate.first_request:
        for message in request.messages_to_send():
            attached = [str(m) for m in message.media if str(m) not in message.text]
            say("\n".join([f"--- {message.role}", message.text, *attached]))
        say("---")
    say(f"Rows: {estimate.rows:,}, of which {estimate.finished:,} need no call.")
    if estimate.first_failure:
        say(f"Some fail without one, such as with: {estimate.first_failure}")
    say(f"Calls: {estimate.calls:,}, and more if a row asks again.")
    say(f"Tokens: about {estimate.input_tokens:,} in, {estimate.output_tokens:,} out.")
    if estimate.cost is None:
        say("Cost: unknown. QUOTH_PRICES=MODEL=INPUT,OUTPUT gives dollars for a million tokens.")
    else:
        is_over = max_cost is not None and estimate.cost > max_cost
        say(f"Cost: about {format_cost(estimate.cost)}{', which is over --max-cost' * is_over}.")
    if estimate.is_reply_length_guessed:
        say("The length of a reply is a guess. After a run with --limit 20, it is measured.")


def _show_summary(summary: MapSummary, out: Path) -> None:
    counts = f"{summary.succeeded:,} of {summary.rows:,} rows succeeded"
    counts += f" ({summary.reused:,} from before)" * bool(summary.reused)
    counts += f", {summary.failed:,} failed" * bool(summary.failed)
    counts += f", {summary.not_done:,} not done" * bool(summary.not_done)
    note(f"{counts}. {'Wrote' if summary.is_written else 'Did not write'} {out}.")
    usage, cost = summary.usage, "unknown" if summary.cost is None else format_cost(summary.cost)
    note(
        f"Model calls: {summary.calls:,}. Tokens: {usage.input_tokens:,} in, "
        f"{usage.output_tokens:,} out. Cost: {cost}."
    )
    if summary.first_failure:
        note(f"The first failure is at {summary.first_failure}")
    if summary.stopped:
        note(f"quoth: Stopped. {summary.stopped}")
    elif summary.failed:
        note("The same command tries the failed rows again.")


def _show_reviews(function: RowFunction) -> None:
    """Say where to find the answers that a function with `review=` has put before a person."""
    runner = function.subject.runner
    inbox: Any = runner and runner.options.review
    if inbox and (count := inbox.count(kind="review")):
        command = f"quoth ui --db {shlex.quote(inbox.__quoth_database_name__)}"
        note(f"Answers that wait for review: {count:,}. To see them, run: {command}")
