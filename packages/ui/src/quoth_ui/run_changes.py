"""Cancels, retries and forks a run, each after a page that says what will happen."""

from itertools import count

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from .inputs import Submission, query_choice, query_number, query_text, read_form
from .rendering import redirect, render
from .runs import open_runs
from .site import site_of

_ACTIONS = ("cancel", "retry", "fork")
_LONGEST_STEM = 180


def confirm(request: Request) -> Response:
    """Ask whether a run really is to be changed."""
    site_of(request).require_changes()
    return _page(request, None, None)


async def change(request: Request) -> Response:
    """Make the change, and go to the run, or to its fork."""
    site_of(request).require_changes()
    return await run_in_threadpool(_change, request, await read_form(request))


def _change(request: Request, typed: Submission) -> Response:
    action = query_choice(request, "action", _ACTIONS)
    with open_runs(request) as browser:
        run = browser.run(query_text(request, "id"))
    from quoth_workflow import WorkflowError
    from quoth_workflow._internal import RunControl

    control = RunControl(site_of(request).location)
    # The form names the fork, so that sending it twice cannot start two.
    shown = typed.get("as", "").strip() if action == "fork" else run.id
    try:
        if action == "fork":
            control.fork(run.id, query_number(request, "step"), shown)
            if run.entry:
                control.start_fork(shown)
        elif action == "cancel" and not control.cancel(run.id):
            return _page(request, shown, "The run is already done.")
        elif action == "retry" and not control.retry(run.id):
            return _page(request, shown, "Only a run that has failed can be tried again.")
    except WorkflowError as error:
        return _page(request, shown, str(error))
    return redirect(request, "/run", id=shown)


def _page(request: Request, new_id: str | None, problem: str | None) -> Response:
    with open_runs(request) as browser:
        run = browser.run(query_text(request, "id"))
        if new_id is None:
            names = (f"{run.id[:_LONGEST_STEM]}-fork-{number}" for number in count(1))
            new_id = next(name for name in names if not browser.has_run(name))
    page = {
        "action": query_choice(request, "action", _ACTIONS),
        "step": query_number(request, "step"),
    }
    status_code = 409 if problem else 200
    return render(
        request, "run_change.html", status_code, run=run, new_id=new_id, problem=problem, **page
    )
