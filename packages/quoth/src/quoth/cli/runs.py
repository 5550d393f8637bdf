"""`quoth runs`: start, inspect, cancel, retry, fork and delete workflow runs."""

import json
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Annotated, Any

import typer

from quoth_core import InputError
from quoth_core._internal import escape_controls, format_cost
from quoth_inbox import Inbox, UnknownChannelError
from quoth_workflow import RunInfo, StepInfo
from quoth_workflow._internal import RunBrowser, RunControl, Status

from .apps import AppTarget, load_app
from .storage import Db, Json, Limit, OlderThan, local_time, seconds, short
from .terminal import note, say, say_json, say_table

app = typer.Typer(add_completion=False, help="Start, inspect, cancel, retry, fork and delete runs.")

_WITHOUT_AN_OWNER = {
    "queued": "none; it needs a worker with a free slot",
    "stopped": "none; start its program again",
    "waiting": "none; a worker takes it up when its wait is over",
}

RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, as `list` shows it.")]
_WHEN = "An age such as 12h, or a time such as 2030-01-31T09:00."
_AHEAD = "Such as 90s or 2h, or a time such as 2030-01-31T09:00."


@app.command()
def start(
    target: AppTarget,
    entry: Annotated[str, typer.Argument(metavar="ENTRY", help="An entry's name.")],
    values: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME=VALUE]...", help="Inputs, read by their annotations."),
    ] = None,
    inputs: Annotated[
        str, typer.Option(metavar="JSON", help="Inputs as an object, for lists and models.")
    ] = "{}",
    run_id: Annotated[str | None, typer.Option("--as", metavar="RUN", help="Its id.")] = None,
    priority: Annotated[int | None, typer.Option(help="The highest goes first.")] = None,
    delay: Annotated[str | None, typer.Option(metavar="WHEN", help=_AHEAD)] = None,
    deadline: Annotated[str | None, typer.Option(metavar="WHEN", help=_AHEAD)] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait, and print the result.")] = False,
    to_json: Json = False,
) -> None:
    """Queue a run of an app's entry. Prints its id."""
    with load_app(target) as application:
        run: Any = application.run(
            entry, run_id, priority=priority, delay=_when(delay), deadline=_when(deadline)
        )
        run.start_sync(**_inputs(inputs, values or []))
        if wait:
            note(f"Waiting for the run {run.id}. Ctrl-C leaves it going.")
            run.result_sync()
        result = run.info().result if wait else None
    if to_json:
        say_json({"id": run.id, "result": result} if wait else {"id": run.id})
    elif wait:
        say(result if isinstance(result, str) else json.dumps(result, ensure_ascii=False))
    else:
        say(run.id)


@app.command()
def cancel(run_id: RunId, db: Db, to_json: Json = False) -> None:
    """End an app's run and its children for good, and withdraw their requests."""
    is_cancelled = RunControl(db).cancel(run_id)
    if to_json:
        say_json({"id": run_id, "cancelled": is_cancelled})
    else:
        say(f"Cancelled {run_id}." if is_cancelled else f"{run_id} was already done.")


@app.command()
def retry(run_id: RunId, db: Db, to_json: Json = False) -> None:
    """Queue an app's failed run again. It goes on from its recorded steps."""
    is_queued = RunControl(db).retry(run_id)
    if to_json:
        say_json({"id": run_id, "queued": is_queued})
    else:
        say(f"Queued {run_id} again." if is_queued else f"{run_id} has not failed.")


@app.command("list")
def list_runs(
    db: Db,
    status: Status | None = None,
    entry: Annotated[str | None, typer.Option(help="Only the runs of this entry.")] = None,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help=_WHEN)] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help=_WHEN)] = None,
    limit: Limit = 50,
    after: Annotated[str | None, typer.Option(help="Start after this run.")] = None,
    to_json: Json = False,
) -> None:
    """List runs, newest first."""
    with RunBrowser(db) as history:
        found = history.runs(
            status,
            entry=entry,
            since=_past(since),
            until=_past(until),
            after=after,
            limit=limit + 1,
            results=to_json,
        )
    page = found[:limit]
    if to_json:
        say_json(page)
    elif page:
        with Inbox(db, readonly=True) as inbox:
            rows = [_run_row(run, inbox) for run in page]
        named = "/".join(sorted({"Entry" if run.entry else "Workflow" for run in page}))
        say_table(("Run", named, "Status", "Started", "Tokens", "Cost", "Detail"), rows)
    else:
        note(f"There are no {status} runs." if status else "There are no runs.")
    if found[limit:]:
        note(f"There are more. Go on with --after {page[-1].id}")


@app.command()
def show(
    run_id: RunId,
    db: Db,
    limit: Limit = 200,
    after: Annotated[int, typer.Option(min=0, max=10**18, help="Start after this step.")] = 0,
    to_json: Json = False,
) -> None:
    """Show what a run waits for, and each step's time, result, tokens and cost."""
    with RunBrowser(db) as history:
        run, found = history.run(run_id), history.steps(run_id, after=after, limit=limit + 1)
    page = found[:limit]
    if to_json:
        say_json({**vars(run), "steps": page})
    else:
        with Inbox(db, readonly=True) as inbox:
            waits = [("Waits for", _wait(step, inbox)) for step in run.waits]
        facts = [
            ("Run", run.id),
            ("Workflow", run.name),
            ("Entry", run.entry),
            ("Child of", run.parent),
            ("Status", run.status),
            ("Progress", None if run.progress is None else short(run.progress)),
            ("Due", run.status == "queued" and run.due and local_time(run.due)),
            ("Deadline", run.deadline and local_time(run.deadline)),
            ("Owner", None if run.owned else _WITHOUT_AN_OWNER.get(run.status)),
            ("Items", _failed_items(run)),
            *waits,
            ("Error", run.error),
            ("Result", None if run.result is None else short(run.result)),
            *(("Input", f"{name}={value}") for name, value in run.inputs.items()),
            ("Version", run.version),
            ("Fork of", run.forked_from),
            ("Started", run.created and local_time(run.created)),
            ("Tokens", _tokens(run)),
            ("Cost", _cost(run)),
        ]
        say(
            escape_controls("".join(f"{name + ':':<11}{value}\n" for name, value in facts if value))
        )
        columns = ("Step", "Call", "State", "Started", "Seconds", "Tokens", "Cost", "Result")
        say_table(columns, map(_step_row, _as_tree(page)))
    if found[limit:]:
        note(f"There are more. Go on with --after {page[-1].number}")


@app.command()
def fork(
    run_id: RunId,
    db: Db,
    step: Annotated[
        int | None, typer.Option("--from", metavar="STEP", help="The first step to redo.")
    ] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Redo only what failed.")] = False,
    new_id: Annotated[str | None, typer.Option("--as", metavar="RUN", help="The new id.")] = None,
    queue: Annotated[bool, typer.Option("--start", help="Queue it for the app's workers.")] = False,
    to_json: Json = False,
) -> None:
    """Copy a run, so that its program redoes a part of it. Prints the new id."""
    if failed == (step is not None):
        raise typer.BadParameter("Give either --from STEP or --failed.")
    forked = RunControl(db).fork(run_id, step, new_id)
    if queue:
        RunControl(db).start_fork(forked)
    if to_json:
        say_json({"id": forked})
    else:
        say(forked)
        if not queue:
            note(f"Run the program with run_id={forked!r} and the same inputs.")


@app.command()
def delete(run_id: RunId, db: Db, to_json: Json = False) -> None:
    """Delete a run that no process is working on, and withdraw its open requests."""
    RunControl(db).delete(run_id)
    _say_deleted([run_id], to_json)


@app.command()
def prune(
    db: Db,
    older_than: OlderThan,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Also those that failed, stopped or wait.")
    ] = False,
    to_json: Json = False,
) -> None:
    """Delete the runs that were done or cancelled long ago."""
    _say_deleted(RunControl(db).prune(seconds(older_than), unfinished=unfinished), to_json)


def _inputs(text: str, pairs: list[str]) -> dict[str, Any]:
    try:
        inputs = json.loads(text.removeprefix("\ufeff"))  # As from `--inputs "$(cat FILE)"`.
    except (ValueError, RecursionError) as error:
        raise InputError(f"--inputs is not JSON: {error}.") from None
    if not isinstance(inputs, dict):
        raise InputError("--inputs has to be a JSON object, with a key for each input.")
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or name in inputs:
            raise InputError(f"Give each input once, as NAME=VALUE, and not as {pair!r}.")
        inputs[name] = value
    return inputs


def _when(text: str | None) -> datetime | timedelta | None:
    """Parse a length of time, or a time, which is local unless it has an offset."""
    if text is None:
        return None
    with suppress(InputError, OverflowError):
        return timedelta(seconds=seconds(text))
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise InputError(
            f"{text!r} is neither a length of time, such as 12h, nor a time, such as "
            "2030-01-31T09:00."
        ) from None


def _past(text: str | None) -> datetime | None:
    when, now = _when(text), datetime.now().astimezone()
    return (
        now - min(when, timedelta(seconds=now.timestamp())) if isinstance(when, timedelta) else when
    )


def _say_deleted(ids: list[str], to_json: bool) -> None:
    if to_json:
        say_json({"deleted": len(ids), "ids": ids})
    else:
        say(f"Deleted {len(ids):,} run{'' if len(ids) == 1 else 's'}.")


def _run_row(run: RunInfo, inbox: Inbox) -> tuple[object, ...]:
    waits = ", ".join(_wait(step, inbox) for step in run.waits)
    detail = short(run.error or _failed_items(run) or waits or _outlook(run))
    started = run.created and local_time(run.created)
    return run.id, run.entry or run.name, run.status, started, _tokens(run), _cost(run), detail


def _outlook(run: RunInfo) -> object:
    if run.status == "queued" and run.due:
        return f"due {local_time(run.due)}"
    return "" if run.progress is None or run.status == "done" else run.progress


def _failed_items(run: RunInfo) -> str | None:
    count = run.failed_items if run.status == "partial" else 0
    return f"{count:,} item{'' if count == 1 else 's'} failed" if count else None


def _wait(step: StepInfo, inbox: Inbox) -> str:
    if step.channel is None:
        what = "sleep until" if step.kind == "sleep" else f"another try of {step.name} at"
        return f"{what} {local_time(step.deadline)}" if step.deadline else "an endless sleep"
    if step.kind == "result":
        return f"result of {step.arguments['run']}"
    with suppress(UnknownChannelError):  # A channel, or a request in another database.
        return f"{step.kind} {step.channel} ({inbox.get(step.channel).status})"
    return f"{step.kind} {step.channel}"


def _as_tree(steps: list[StepInfo]) -> list[StepInfo]:
    """Each step under the one that it is part of, so that parallel branches are not mixed."""
    keys: dict[str, tuple[int, ...]] = {}
    for step in steps:
        keys[step.position] = (*keys.get(step.position.rpartition(".")[0], ()), step.number)
    return sorted(steps, key=lambda step: keys[step.position])


def _step_row(step: StepInfo) -> tuple[object, ...]:
    result = step.result
    if step.kind == "model" and result:
        calls = [f"{call['name']}(…)" for call in result.get("tool_requests", ())]
        result = " ".join([result.get("text", ""), *calls]).strip()
    return (
        step.number,
        "  " * step.position.count(".") + step.name,
        f"{step.state}, handled" if step.handled else step.state,
        step.started and local_time(step.started).removeprefix(f"{date.today()} "),
        None if step.seconds is None else f"{step.seconds:.3f}",
        _tokens(step),
        _cost(step),
        short(step.error or (step.channel or "" if result is None else result)),
    )


def _tokens(of: RunInfo | StepInfo) -> str | None:
    spent = of.input_tokens or of.output_tokens
    return f"{of.input_tokens:,} in, {of.output_tokens:,} out" if spent else None


def _cost(of: RunInfo | StepInfo) -> str | None:
    return format_cost(of.cost) if of.cost != 0 or _tokens(of) else None
