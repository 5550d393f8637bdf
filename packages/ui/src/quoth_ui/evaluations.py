"""The pages of evaluations: scores over time, one report, and two side by side."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from quoth_core import InputError

from .attachments import attachment_response, with_attachments
from .charts import Chart
from .extras import need
from .inputs import query_choice, query_number
from .rendering import PAGE_SIZE, link, render, split_page
from .site import site_of

if TYPE_CHECKING:
    from quoth_learn import Report, Reports
    from quoth_learn._internal import LearnBrowser

_NAMES_PER_PAGE = 20
_POINTS_OF_A_SMALL_CHART = 20


def open_browser(request: Request) -> "closing[LearnBrowser]":
    """Open the database for one page, since learn's tables may appear at any time."""
    need("learn", "The package that reads evaluations and examples")
    from quoth_learn._internal import LearnBrowser

    return closing(LearnBrowser(site_of(request).location))


@contextmanager
def _open_reports(request: Request) -> Iterator["Reports"]:
    need("learn", "The package that reads evaluations and examples")
    from quoth_learn import Reports

    with Reports(site_of(request).location, readonly=True) as reports:
        yield reports


def listing(request: Request) -> Response:
    """Show all that has been evaluated, or the reports of the one with a `name`."""
    if (name := request.query_params.get("name")) is not None:
        with _open_reports(request) as reports:
            before = query_number(request, "before")
            found, last = split_page(reports.list(name, before=before, limit=PAGE_SIZE + 1))
        if not found:
            raise HTTPException(404, "There are no such reports. They may have been pruned.")
        page = {"name": name, "reports": found, "chart": Chart(found), "last": last}
        return render(request, "scores.html", **page)
    with open_browser(request) as browser, _open_reports(request) as reports:
        rows = browser.report_names(request.query_params.get("after"), _NAMES_PER_PAGE + 1)
        names, last_name = split_page(rows, _NAMES_PER_PAGE)
        latest = [reports.list(name, limit=_POINTS_OF_A_SMALL_CHART) for name in names]
    charts = [Chart(found) for found in latest if found]
    return render(request, "evaluations.html", charts=charts, last=last_name)


def report(request: Request) -> Response:
    """Show a report, with a page of the cases that went wrong, or of all."""
    with _open_reports(request) as reports:
        found = _report(request, reports, "id")
        earlier = reports.list(found.name, before=found.id, limit=1)
    groups = {"wrong": found.worst(len(found.results)), "all": found.results}
    rows = {name: [(case,) for case in cases] for name, cases in groups.items()}
    return _cases(request, "report.html", rows, {"id": found.id}, report=found, earlier=earlier)


def comparison(request: Request) -> Response:
    """Show two reports side by side, with a page of the cases that moved."""
    with _open_reports(request) as reports:
        before, after = _report(request, reports, "before"), _report(request, reports, "after")
    moved = after.compare(before)
    changed = [(a, b) for a, b in moved.pairs if a.score == b.score and a.outcome != b.outcome]
    groups = {"moved": moved.worse + moved.better, "worse": moved.worse, "better": moved.better}
    which, page = {"before": before.id, "after": after.id}, {"before": before, "after": after}
    return _cases(
        request, "comparison.html", groups | {"changed": changed}, which, moved=moved, **page
    )


def _report(request: Request, reports: "Reports", parameter: str) -> "Report":
    if (number := query_number(request, parameter)) is None:
        raise HTTPException(400, f"The address lacks `{parameter}`. Choose a report for it.")
    try:
        return reports.get(number)
    except InputError:
        raise HTTPException(404, f"There is no report {number}. It may have been pruned.") from None


def _cases(
    request: Request,
    template: str,
    groups: dict[str, Any],
    which: dict[str, Any],
    **page: Any,
) -> Response:
    """Render a page of one of the groups. A row has a case's result in each report."""
    show, start = query_choice(request, "show", list(groups)), query_number(request, "start") or 0
    rows: Sequence[Any] = groups[show][start : start + PAGE_SIZE]
    arguments = [row[-1].arguments for row in rows]
    if response := attachment_response(request, arguments):
        return response
    path = "/evaluation" if "id" in which else "/evaluations/compare"
    shown = with_attachments(
        arguments, lambda n: link(request, path, **which, show=show, start=start, attachment=n)
    )
    return render(
        request,
        template,
        rows=list(zip(shown, rows, strict=True)),
        counts={name: len(group) for name, group in groups.items()},
        show=show,
        which=which,
        previous=max(start - PAGE_SIZE, 0) if start else None,
        following=start + PAGE_SIZE if groups[show][start + PAGE_SIZE :] else None,
        **page,
    )
