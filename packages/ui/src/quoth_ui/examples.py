"""The pages of examples, on which they are read, corrected and removed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from quoth_core import ArgumentError, InputError
from quoth_inbox import InboxError, InvalidReplyError
from quoth_inbox._internal import ReplySchema

from .attachments import attachment_response, with_attachments
from .evaluations import open_browser
from .fields import Path, schema_like
from .forms import Form
from .inputs import Submission, query_number, query_text, read_form
from .rendering import MAX_COUNT, PAGE_SIZE, author_of, link, redirect, render, split_page
from .site import site_of

if TYPE_CHECKING:
    from quoth_learn import Example, Examples


def _which(request: Request) -> dict[str, Any]:
    return {"name": query_text(request, "name"), "owner": request.query_params.get("owner") or None}


@contextmanager
def _open_examples(request: Request) -> Iterator["Examples"]:
    """Open the set that the query names. Where it may be changed, that also takes in reviews."""
    site, which = site_of(request), _which(request)
    with open_browser(request) as browser:
        from quoth_learn import Examples

        if not browser.has_set(**which):
            raise HTTPException(404, "There are no examples of that name and owner.")
    with Examples(site.location, **which, readonly=not site.allow_changes) as examples:
        yield examples


def listing(request: Request) -> Response:
    """Show the sets of examples, or a page of the one with a `name`."""
    if "name" not in request.query_params:
        return _sets(request)
    which = _which(request)
    with _open_examples(request) as examples:
        after = query_number(request, "after") or 0
        rows = examples.list(after=after, limit=PAGE_SIZE + 1) or examples.list(limit=PAGE_SIZE + 1)
    found, last = split_page(rows)
    shown = [(example, _arguments(request, example)) for example in found]
    return render(request, "examples.html", which=which, examples=shown, last=last)


def _sets(request: Request) -> Response:
    query = request.query_params
    with open_browser(request) as browser:
        after = query.get("after", ""), query.get("owner", "")
        sets, last = split_page(browser.sets(after, PAGE_SIZE + 1, MAX_COUNT + 1))
    return render(request, "example_sets.html", sets=sets, last=last and last[0])


def _arguments(request: Request, example: "Example") -> Any:
    which = _which(request) | {"id": example.id}
    return with_attachments(
        example.arguments, lambda n: link(request, "/example", **which, attachment=n)
    )


def show(request: Request) -> Response:
    """Show one example with the form that corrects it, or one of its attachments."""
    with _open_examples(request) as examples:
        example = _example(request, examples)
    return attachment_response(request, example.arguments) or _page(
        request, example, _form(request, example, None), 200
    )


async def change(request: Request) -> Response:
    """Correct an example, or remove it."""
    site_of(request).require_changes()
    return await run_in_threadpool(_change, request, await read_form(request))


def _change(request: Request, typed: Submission) -> Response:
    which = _which(request)
    with _open_examples(request) as examples:
        example = _example(request, examples)
        if "remove" in typed:
            examples.remove(example.id)
            return redirect(request, "/examples", **which, removed=1)
        form = _form(request, example, typed)
        expected = form.read()
        if form.root.name not in form.errors:
            form.add_errors(_problems(expected, _answer_schema(request)))
        if form.errors:
            return _page(request, example, form, 422)
        examples.correct(example.id, expected, by=author_of(request, typed))
    return redirect(request, "/example", **which, id=example.id, saved=1)


def _example(request: Request, examples: "Examples") -> "Example":
    try:
        return examples.get(query_number(request, "id") or 0)
    except (InputError, ArgumentError):
        raise HTTPException(404, "There is no such example. It may have been removed.") from None


def _answer_schema(request: Request) -> dict[str, Any] | None:
    """Return the schema of the function that last used the set, if one has."""
    with open_browser(request) as browser:
        return browser.answer_schema(**_which(request))


def _problems(answer: Any, schema: dict[str, Any] | None) -> list[tuple[Path, str]]:
    try:
        ReplySchema(schema).check(answer)
    except InvalidReplyError as error:
        return list(error.problems)
    except InboxError as error:
        return [((), str(error))]
    return []


def _form(request: Request, example: "Example", typed: Submission | None) -> Form:
    """Build the form for an answer. Until the function's type is known, the answers stand in."""
    schema, which = _answer_schema(request) or schema_like(example.expected), _which(request)
    is_text = schema == {"type": "string"} and isinstance(example.expected, str)
    if is_text and "free" not in request.query_params:
        with open_browser(request) as browser:
            labels = browser.labels(**which)
        if labels:
            schema = {"enum": sorted({example.expected, *labels}, key=str)}
    form = Form(schema, example.expected, typed)
    form.root.label = "Answer"
    return form


def _page(request: Request, example: "Example", form: Form, status_code: int) -> Response:
    page = {"example": example, "arguments": _arguments(request, example), "form": form}
    schema = _answer_schema(request)
    page |= {"schema": schema, "fits": not _problems(example.expected, schema)}
    return render(request, "example.html", status_code, which=_which(request), **page)
