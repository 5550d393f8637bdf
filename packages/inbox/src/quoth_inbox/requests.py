"""A request's life, as the work of single transactions.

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
from .payloads import same
from .tables import ACTIVITY, REQUESTS

Status: TypeAlias = Literal["pending", "answered", "withdrawn"]
Kind: TypeAlias = Literal["request", "approval"]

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
    """An `approval` asks about a tool call. Its message has `tool` and `arguments`."""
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


class Question(NamedTuple):
    """A request to be published, in the columns that it is stored in."""

    channel: str
    kind: Kind
    key: str | None
    run_id: str | None
    message: str
    reply_schema: str | None


def address(key: str | None) -> str:
    """The address of the request with this key, or a new one."""
    if key is None:
        return secrets.token_hex(8)
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:16]


def view(row: Row) -> InboxRequest:
    """A stored row as users see it."""
    rejection = _decode(row["rejection"])
    return InboxRequest(
        channel=row["channel"],
        status=row["status"],
        kind=row["kind"],
        message=_decode(row["message"]),
        schema=_decode(row["reply_schema"]),
        key=row["key"],
        run_id=row["run_id"],
        created_at=_moment(row["created_at"]),
        closed_at=None if row["closed_at"] is None else _moment(row["closed_at"]),
        reply=_decode(row["reply"]),
        answered_by=row["answered_by"],
        rejection=rejection and Rejection(**rejection | {"at": _moment(rejection["at"])}),
    )


def _decode(text: str | None) -> Any:
    return None if text is None else json.loads(text)


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def find(tx: Transaction, channel: str, columns: str = "*") -> Row:
    """The request at an address."""
    if row := tx.row(f"SELECT {columns} FROM quoth_requests WHERE channel = ?", channel):
        return row
    raise UnknownChannelError(
        f"There is no request {channel!r} in this inbox. "
        "Check the address and the database; it may also have been pruned."
    )


def page(tx: Transaction, status: Status | None, after: str | None, limit: int | None) -> list[Row]:
    """Requests in the order of an index, so that a page costs the same in any table."""
    last = find(tx, after, "id, created_at, closed_at") if after else None
    values: list[Any] = []
    if status in (None, "pending"):
        sql = f"{IS_PENDING if status else 'TRUE'} AND id > ? ORDER BY id"
        values.append(last["id"] if last else 0)
    else:
        # SQLite uses the index of closed requests only if its condition is spelled out.
        sql = """status = ? AND closed_at IS NOT NULL AND (closed_at, id) < (?, ?)
            ORDER BY closed_at DESC, id DESC"""
        closed_at = (last["closed_at"] or last["created_at"]) if last else float("inf")
        values += [status, closed_at, last["id"] if last else 0]
    if limit is not None:
        sql += " LIMIT ?"
        values.append(limit)
    return tx.rows(f"SELECT * FROM quoth_requests WHERE {sql}", *values)


def publish(tx: Transaction, question: Question) -> None:
    """Add a request, or reconnect to the one that has its key."""
    known = tx.row("SELECT * FROM quoth_requests WHERE channel = ?", question.channel)
    if known is None:
        tx.execute(REQUESTS.insert(**question._asdict(), status="pending", created_at=time.time()))
        tx.wake(ACTIVITY)
    elif not same(known["message"], question.message):
        raise InboxError(
            f"The key {question.key!r} belongs to request {question.channel}, which has a "
            "different message. Ask with the same message, or with a new key."
        )
    elif known["reply_schema"] != question.reply_schema:  # Senders must meet the present type.
        _update(tx, question.channel, known["status"], reply_schema=question.reply_schema)


def outcome(tx: Transaction, channel: str) -> Row | None:
    """The answer, or None while there is none."""
    row = find(tx, channel, "status, reply, answered_by, closed_at")
    if row["status"] == "withdrawn":
        raise RequestWithdrawnError(
            f"Request {channel} was withdrawn before it was answered. To ask again, use a new key."
        )
    return row if row["status"] == "answered" else None


def answer(tx: Transaction, channel: str, reply: str, by: str | None) -> bool:
    """Store the first reply. False means that the same reply was there already."""
    row = find(tx, channel, "status, reply, answered_by, closed_at")
    if row["status"] == "answered" and same(row["reply"], reply):
        return False
    _require_pending(row, channel)
    changes = {"status": "answered", "reply": reply, "answered_by": by, "closed_at": time.time()}
    # Pruning and `withdraw_run` take no turn with replies, so one of them may have come between.
    return _update(tx, channel, row["status"], **changes) or answer(tx, channel, reply, by)


def reject(tx: Transaction, channel: str, rejected: Row, error: str) -> None:
    """Reopen a request, unless another waiter has done so since `rejected` was read."""
    if outcome(tx, channel) == rejected:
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


def withdraw_run(tx: Transaction, run_id: str) -> None:
    """Withdraw whatever a workflow run still asks."""
    closing = f"UPDATE quoth_requests SET status = 'withdrawn', closed_at = ? WHERE {IS_PENDING}"
    closed = tx.tuples(f"{closing} AND run_id = ? RETURNING channel", time.time(), run_id)
    tx.wake(ACTIVITY, *(channel for (channel,) in closed))


def prune(tx: Transaction, before: float, pending: bool) -> int:
    """Delete the requests that were closed before a time, and if asked those still open."""
    closed = "status IN ('answered', 'withdrawn') AND closed_at < ?"
    count = tx.execute(f"DELETE FROM quoth_requests WHERE {closed}", before)
    if not pending:
        return count
    unanswered = tx.tuples(
        f"DELETE FROM quoth_requests WHERE {IS_PENDING} AND created_at < ? RETURNING channel",
        before,
    )
    tx.wake(ACTIVITY, *(channel for (channel,) in unanswered))
    return count + len(unanswered)


def _require_pending(row: Row, channel: str) -> None:
    if row["status"] == "pending":
        return
    when = f"{_moment(row['closed_at']):%Y-%m-%d %H:%M:%S} UTC"
    if row["status"] == "withdrawn":
        raise RequestWithdrawnError(
            f"Request {channel} was withdrawn at {when}. It needs no reply."
        )
    who = f" by {row['answered_by']}" if row["answered_by"] else ""
    raise AlreadyAnsweredError(
        f"Request {channel} was already answered{who} at {when}. The first answer stands."
    )


def _update(tx: Transaction, channel: str, was: Status, **changes: Any) -> bool:
    tx.wake(channel, ACTIVITY)
    update = REQUESTS.update(**changes)
    return bool(tx.execute(update.where(REQUESTS.c.channel == channel, REQUESTS.c.status == was)))
