"""The pages of workflow runs, their model calls, the queue and the schedules."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from quoth_inbox import InboxRequest, UnknownChannelError
from quoth_inbox._internal import SCHEMA as INBOX
from quoth_inbox._internal import InboxRecords
from quoth_store._internal import Database

from .attachments import attachment_response, with_attachments
from .extras import need
from .inputs import query_choice, query_number, query_text
from .rendering import MAX_COUNT, PAGE_SIZE, link, render, split_page
from .site import site_of
from .timeline import Timeline

if TYPE_CHECKING:
    from quoth_workflow import RunInfo, StepInfo
    from quoth_workflow._internal import RunBrowser

_STATUSES = (
    *("all", "queued", "running", "waiting", "stopped"),
    *("failed", "partial", "cancelled", "done"),
)
_ENDED = ("done", "partial", "failed", "cancelled")
_STEPS_PER_PAGE = 100
_LEAD_IN = 5  # Steps shown before the one that a link points to.
_MESSAGES_PER_PAGE = 40


@contextmanager
def open_runs(request: Request) -> Iterator["RunBrowser"]:
    """Open the runs for one page, since the first run may have made their tables since the last."""
    need("workflow", "The package that reads runs")
    from quoth_workflow import RunNotFoundError
    from quoth_workflow._internal import RunBrowser

    try:
        with RunBrowser(site_of(request).location) as browser:
            yield browser
    except RunNotFoundError as error:
        raise HTTPException(404, str(error)) from None


class Waits:
    """Which waits of runs are over, though no process has taken the run up since."""

    def __init__(self, request: Request, runs: Sequence["RunInfo"]) -> None:
        self._inbox = site_of(request).inbox
        channels = {s.channel for run in runs if not run.owned for s in run.waits if s.channel}
        with Database(site_of(request).location, INBOX, readonly=True) as db:
            self._ready = db.read_sync(
                lambda tx: {c for c in channels if InboxRecords(tx).is_ready(c)}
            )

    def is_over(self, step: "StepInfo") -> bool:
        """Return whether a waiting step has its answer, or its time has come."""
        if step.state != "waiting":
            return False
        if step.channel:
            return step.channel in self._ready
        return bool(step.deadline and step.deadline.timestamp() < time.time())

    def over(self, run: "RunInfo") -> list["StepInfo"]:
        """Return those of a run's waits that are over."""
        return list(filter(self.is_over, run.waits))

    def request_of(self, step: "StepInfo") -> InboxRequest | None:
        """Return the request that a step waits for, if this database has it."""
        with suppress(UnknownChannelError):
            return self._inbox.get(step.channel or "")
        return None

    def needs_a_worker(self, run: "RunInfo") -> bool:
        """Return whether a run could go on, if only a process took it up."""
        return not run.owned and run.status in ("waiting", "stopped") and bool(self.over(run))


def listing(request: Request) -> Response:
    """Show the runs, newest first, or those that a search finds."""
    query, status = request.query_params, query_choice(request, "status", _STATUSES)
    text, entry = query.get("q", "").strip(), query.get("entry") or None
    wanted = None if status == "all" else status
    with open_runs(request) as browser:
        if text:
            found = browser.search(text, wanted, entry, PAGE_SIZE + 1)
        else:
            found = browser.runs(wanted, entry=entry, after=query.get("after"), limit=PAGE_SIZE + 1)
        found, entries = browser.with_failed_items(found), browser.entries()
    runs, last = split_page(found)
    return render(
        request,
        "runs.html",
        runs=runs,
        waits=Waits(request, runs),
        last=last,
        status=status,
        statuses=_STATUSES,
        entries=entries,
        filters={"q": text or None, "entry": entry},
        recent=browser.recent_runs,
    )


def show(request: Request) -> Response:
    """Show a run, with a page of its timeline or of its failures, or the page with a `step`."""
    only_failed = query_choice(request, "show", ("all", "failed")) == "failed"
    target = query_number(request, "step")
    after = query_number(request, "after") or max((target or 0) - _LEAD_IN - 1, 0)
    with open_runs(request) as browser:
        [run] = browser.with_failed_items([browser.run(query_text(request, "id"))])
        read = browser.failed_steps if only_failed else browser.steps
        steps, last = split_page(
            read(run.id, after=after, limit=_STEPS_PER_PAGE + 1), _STEPS_PER_PAGE
        )
        page: dict[str, Any] = {
            "cause": browser.cause(run) if run.status == "failed" else None,
            "has_failures": bool(browser.failed_steps(run.id, limit=1)),
            "worked": browser.seconds_worked(run.id),
        }
    end = run.updated.timestamp() if run.status in _ENDED and run.updated else time.time()
    return render(
        request,
        "run.html",
        run=run,
        elapsed=end - run.created.timestamp() if run.created else 0,
        has_ended=run.status in _ENDED,
        waits=(waits := Waits(request, [run])),
        timeline=Timeline(steps, run.owned, waits.is_over),
        only_failed=only_failed,
        target=target,
        after=after,
        earlier=max(after - _STEPS_PER_PAGE, 0) or None,
        last=last,
        **page,
    )


def model_call(request: Request) -> Response:
    """Show a model call: its messages as sent, its reply and its re-asks."""
    run_id, number = query_text(request, "id"), query_number(request, "step") or 0
    with open_runs(request) as browser:
        call = browser.model_call(
            run_id, number, query_number(request, "start"), _MESSAGES_PER_PAGE
        )
    if response := attachment_response(request, call.messages):
        return response
    which: dict[str, Any] = {"id": run_id, "step": number}
    messages = with_attachments(
        call.messages, lambda n: link(request, "/run/call", **which, start=call.start, attachment=n)
    )
    page = {"call": call, "which": which, "messages": messages, "size": _MESSAGES_PER_PAGE}
    return render(request, "call.html", **page)


def queue(request: Request) -> Response:
    """Show how many open runs each entry has, and which are next in line."""
    with open_runs(request) as browser:
        counts, runs = browser.queue(PAGE_SIZE, MAX_COUNT + 1)
    return render(request, "queue.html", counts=counts, runs=runs, waits=Waits(request, runs))


def schedules(request: Request) -> Response:
    """Show the schedules that workers have stored."""
    with open_runs(request) as browser:
        return render(request, "schedules.html", schedules=browser.schedules(), now=time.time())
