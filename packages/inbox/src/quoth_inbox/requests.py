"""The queries that take a request from one status to the next.

pending ──reply──▶ answered ──fails validation──▶ pending
   └─────withdraw──▶ withdrawn
"""

import hashlib
import json
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from quoth_store._internal import Row, Transaction

from .errors import AlreadyAnsweredError, InboxError, RequestWithdrawnError, UnknownChannelError
from .payloads import same_json
from .reply_schema import ReplySchema
from .tables import ACTIVITY_TOPIC, REQUESTS
from .words import words_of_request

Status: TypeAlias = Literal["pending", "answered", "withdrawn"]
Kind: TypeAlias = Literal["request", "approval", "review"]

# Spelled out, because an index on part of a table does not serve a placeholder.
IS_PENDING = "status = 'pending'"


@dataclass(frozen=True)
class Rejection:
    """A reply that failed the requester's validation."""

    reply: Any
    error: str
    at: datetime
    by: str | None


@dataclass(frozen=True)
class InboxRequest:
    """A request as it was when it was read."""

    channel: str
    """The address to reply to."""
    status: Status
    kind: Kind
    """An `approval` asks about a tool call. Its message has `tool` and `arguments`.

    A `review` asks about a prompt function's answer, with `function`, `arguments` and `reason`.
    """
    message: Any
    schema: dict[str, Any] | None
    """The JSON Schema of the reply, if the requester named a type."""
    key: str | None
    run_id: str | None
    """The workflow run that asked, if one did."""
    created_at: datetime
    closed_at: datetime | None
    """When it was answered or withdrawn."""
    reply: Any
    answered_by: str | None
    rejection: Rejection | None
    """The latest reply that reopened it."""
    proposal: Any = None
    """The reply that the requester suggests, if any, to be accepted or corrected."""

    def check_reply(self, reply: Any) -> None:
        """Raise `InvalidReplyError` if a reply does not fit the schema. Nothing is sent."""
        ReplySchema(self.schema).check(reply, self.channel)


class NewRequest(NamedTuple):
    """The columns of a request that is about to be published."""

    channel: str
    kind: Kind
    key: str | None
    run_id: str | None
    message: str
    reply_schema: str | None
    proposal: str | None = None
    topic: str | None = None


def address_for(key: str | None) -> str:
    """Return the address of the request with this key, or a random one if there is no key."""
    if key is None:
        return secrets.token_hex(8)
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:16]


def from_row(row: Row) -> InboxRequest:
    """Convert a stored row to an `InboxRequest`."""
    rejection = _decode(row["rejection"])
    return InboxRequest(
        channel=row["channel"],
        status=row["status"],
        kind=row["kind"],
        message=_decode(row["message"]),
        schema=_decode(row["reply_schema"]),
        key=row["key"],
        run_id=row["run_id"],
        created_at=_to_datetime(row["created_at"]),
        closed_at=None if row["closed_at"] is None else _to_datetime(row["closed_at"]),
        reply=_decode(row["reply"]),
        answered_by=row["answered_by"],
        rejection=rejection and Rejection(**rejection | {"at": _to_datetime(rejection["at"])}),
        proposal=_decode(row.get("proposal")),  # Format 1 has no such column.
    )


def _decode(text: str | None) -> Any:
    return None if text is None else json.loads(text)


def _to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def find(tx: Transaction, channel: str, columns: str = "*") -> Row:
    """Return the row of the request at an address, or raise if there is none."""
    if row := tx.row(f"SELECT {columns} FROM quoth_requests WHERE channel = ?", channel):
        return row
    raise UnknownChannelError(
        f"There is no request {channel!r} in this inbox. "
        "Check the address and the database; it may also have been pruned."
    )


def publish(tx: Transaction, request: NewRequest) -> None:
    """Add a request, or reconnect to the one that has its key."""
    known = tx.row("SELECT * FROM quoth_requests WHERE channel = ?", request.channel)
    if known is None:
        words = words_of_request(request.run_id, request.message, request.proposal)
        row = request._asdict() | {"status": "pending", "created_at": time.time(), "words": words}
        marks = ", ".join("?" * len(row))
        tx.execute(f"INSERT INTO quoth_requests ({', '.join(row)}) VALUES ({marks})", *row.values())
        tx.wake(ACTIVITY_TOPIC)
    elif not same_json(known["message"], request.message):
        raise InboxError(
            f"The key {request.key!r} belongs to request {request.channel}, which has a "
            "different message. Ask with the same message, or with a new key."
        )
    elif known["reply_schema"] != request.reply_schema:  # Senders must meet the present type.
        _update(tx, request.channel, known["status"], reply_schema=request.reply_schema)


def read_answer(tx: Transaction, channel: str) -> Row | None:
    """Return the answer's row, or None while there is none. Raise if the request was withdrawn."""
    row = find(tx, channel, "status, reply, answered_by, closed_at")
    if row["status"] == "withdrawn":
        raise RequestWithdrawnError(
            f"Request {channel} was withdrawn before it was answered. To ask again, use a new key."
        )
    return row if row["status"] == "answered" else None


def answer(tx: Transaction, channel: str, reply: str, by: str | None) -> bool:
    """Store the first reply. False means that the same reply was there already."""
    row = find(tx, channel, "status, reply, answered_by, closed_at")
    if row["status"] == "answered" and same_json(row["reply"], reply):
        return False
    _require_pending(row, channel)
    changes = {"status": "answered", "reply": reply, "answered_by": by, "closed_at": time.time()}
    # Pruning and `withdraw_run` take no turn with replies, so one of them may have come between.
    return _update(tx, channel, row["status"], **changes) or answer(tx, channel, reply, by)


def reject(tx: Transaction, channel: str, rejected: Row, error: str) -> None:
    """Reopen a request, unless another waiter has done so since `rejected` was read."""
    if read_answer(tx, channel) == rejected:
        rejection = {
            "reply": json.loads(rejected["reply"]),
            "error": error,
            "at": rejected["closed_at"],
            "by": rejected["answered_by"],
        }
        reopened = {"status": "pending", "reply": None, "answered_by": None, "closed_at": None}
        _update(tx, channel, "answered", **reopened, rejection=json.dumps(rejection))


def withdraw(tx: Transaction, channel: str) -> None:
    """Close a request that has no answer."""
    row = find(tx, channel, "status, answered_by, closed_at")
    if row["status"] != "withdrawn":
        _require_pending(row, channel)
        _update(tx, channel, "pending", status="withdrawn", closed_at=time.time())


def prune(tx: Transaction, before: float, pending: bool) -> int:
    """Delete the requests that were closed before a time, and if asked those still open."""
    # An answered review stays until it has become an example.
    closed = """status IN ('answered', 'withdrawn') AND closed_at < ?
        AND (topic IS NULL OR status = 'withdrawn')"""
    count = tx.execute(f"DELETE FROM quoth_requests WHERE {closed}", before)
    if not pending:
        return count
    unanswered = tx.tuples(
        f"DELETE FROM quoth_requests WHERE {IS_PENDING} AND created_at < ? RETURNING channel",
        before,
    )
    tx.wake(ACTIVITY_TOPIC, *(channel for (channel,) in unanswered))
    return count + len(unanswered)


def _require_pending(row: Row, channel: str) -> None:
    if row["status"] == "pending":
        return
    when = f"{_to_datetime(row['closed_at']):%Y-%m-%d %H:%M:%S} UTC"
    if row["status"] == "withdrawn":
        raise RequestWithdrawnError(
            f"Request {channel} was withdrawn at {when}. It needs no reply."
        )
    who = f" by {row['answered_by']}" if row["answered_by"] else ""
    raise AlreadyAnsweredError(
        f"Request {channel} was already answered{who} at {when}. The first answer stands."
    )


def _update(tx: Transaction, channel: str, was: Status, **changes: Any) -> bool:
    tx.wake(channel, ACTIVITY_TOPIC)
    update = REQUESTS.update(**changes)
    return bool(tx.execute(update.where(REQUESTS.c.channel == channel, REQUESTS.c.status == was)))
