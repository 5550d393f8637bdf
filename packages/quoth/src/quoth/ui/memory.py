"""The pages of memory: conversations with their receipts, facts, and search."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from quoth_store._internal import Database, Schema, Transaction

from .._extras import installed, need
from .inputs import choice_in, number_in, text_in
from .rendering import PAGE, paged, redirect, render
from .site import site_of

if TYPE_CHECKING:
    from quoth_memory import ContextReceipt
    from quoth_memory.types import StoredMessage

_MESSAGES = 40
_LEAD_IN = 4  # Messages shown before the one that a link points to.
_HITS = 20


class Segment(NamedTuple):
    """A part of a receipt's bar, with its `left` edge and `width` in percent of the budget."""

    name: str
    tokens: int
    left: float
    width: float


def segments(receipt: "ContextReceipt") -> list[Segment]:
    """What was sent, from the left, and the room that was kept for the reply, at the right."""
    percent, used, parts = 100 / receipt.budget, 0, []
    for name, tokens in receipt.sections.items():
        parts.append(Segment(name, tokens, used * percent, tokens * percent))
        used += tokens
    room = receipt.reply * percent
    parts.append(Segment("reply", receipt.reply, 100 - room, room))
    return [part for part in parts if part.tokens]


def _open(request: Request, *more: Schema) -> Database:
    """The database, for one page only: the first message may make its tables at any time."""
    need("memory", "The package that reads memory")
    from quoth_memory._internal import SCHEMA

    return Database(site_of(request).location, SCHEMA, *more, readonly=True)


def scopes(request: Request) -> Response:
    """Whose memories there are. With only one, there is nothing to choose."""
    after = request.query_params.get("after", "")
    with _open(request) as db:
        from quoth_memory._internal import read_scopes

        found, last = paged(db.read_sync(read_scopes, after, PAGE + 1))
    if len(found) == 1 and not after:
        return redirect(request, "/memory/conversations", scope=found[0]["name"])
    return render(request, "scopes.html", scopes=found, last=last)


def conversations(request: Request) -> Response:
    """A scope's sessions, newest first."""
    scope, before = text_in(request, "scope"), number_in(request, "before")
    with _open(request) as db:
        from quoth_memory._internal import read_sessions

        found, last = paged(db.read_sync(read_sessions, scope, before, PAGE + 1))
    return render(request, "conversations.html", scope=scope, sessions=found, last=last)


def conversation(request: Request) -> Response:
    """A page of a `session`, by default its end, or the place of one `message` in its own."""
    scope, target = text_in(request, "scope"), number_in(request, "message")

    def read(tx: Transaction) -> dict[str, Any]:
        from quoth_memory._internal import read_by_id, read_messages, read_receipts

        after, before = number_in(request, "after"), number_in(request, "before")
        if target is None:
            session = text_in(request, "session")
        elif found := read_by_id(tx, scope, [target]):
            session = found[target].session_id
            lead_in = read_messages(tx, scope, session, None, target, _LEAD_IN)
            after = (lead_in[0].id if lead_in else target) - 1
        else:
            raise HTTPException(404, f"There is no message {target}. It may have been forgotten.")
        if not (messages := read_messages(tx, scope, session, after, before, _MESSAGES)):
            raise HTTPException(404, "There are no such messages. They may have been forgotten.")
        return {
            "session": session,
            "messages": messages,
            "receipts": read_receipts(tx, scope, [message.id for message in messages]),
            "earlier": read_messages(tx, scope, session, None, messages[0].id, 1),
            "later": read_messages(tx, scope, session, messages[-1].id, None, 1),
        }

    with _open(request) as db:
        page = db.read_sync(read)
    page |= {"calls": _calls(request, page["messages"]), "segments": segments}
    return render(request, "conversation.html", scope=scope, target=target, **page)


def _calls(request: Request, messages: Sequence["StoredMessage"]) -> dict[int, list[Any]]:
    """The agent's tool calls, by the message that holds the result, or else by the question."""
    if not installed("agent"):
        return {}
    from quoth_agent._internal import SCHEMA, read_calls

    questions = [message.id for message in messages if message.role == "user"]
    with _open(request, SCHEMA) as db:  # Apart, since it reads as empty if no agent has used it.
        calls = db.read_sync(read_calls, questions)
    unmatched: list[Any] = []
    for message in messages:
        if message.role == "user":
            unmatched = calls[message.id]
        for call in unmatched if message.role == "tool" else ():
            if (call["request"]["name"], call["content"]) == (message.speaker, message.text):
                unmatched.remove(call)
                calls[message.id] = [call]
                break
    return calls


def facts(request: Request) -> Response:
    """A scope's facts, newest first, or the one with an `id`."""
    scope, only = text_in(request, "scope"), number_in(request, "id")
    show, before = choice_in(request, "show", ("current", "all")), number_in(request, "before")
    with _open(request) as db:
        from quoth_memory._internal import read_facts

        ids = None if only is None else [only]
        found, last = paged(db.read_sync(read_facts, scope, show == "all", before, PAGE + 1, ids))
        links = [n for fact in found for n in (fact.supersedes, fact.superseded_by) if n]
        linked = {
            fact.id: fact for fact in db.read_sync(read_facts, scope, True, None, None, links)
        }
    if ids and not found:
        raise HTTPException(404, f"There is no fact {only}. Its source may have been forgotten.")
    page = {"facts": found, "linked": linked, "last": last, "show": None if ids else show}
    return render(request, "facts.html", scope=scope, **page)


def search(request: Request) -> Response:
    """The best hits in a scope, with their scores."""
    scope, words = text_in(request, "scope"), request.query_params.get("q", "").strip()
    with _open(request) as db:
        from quoth_memory._internal import read_sessions

        exists = db.read_sync(read_sessions, scope, None, 1)
    hits = site_of(request).search(scope, words, _HITS) if words and exists else None
    return render(request, "search.html", scope=scope, words=words, hits=hits)
