"""Reads and writes what a turn leaves in the database. Each function is one transaction's work.

A question that is forgotten while its turn runs takes the rest of that turn with it, so each write
first checks that the question is still there.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

from quoth_core import Message, ToolRequest, ToolResult
from quoth_core._records import digest
from quoth_memory import ContextReceipt, Memory, list_scopes
from quoth_memory._internal import SCHEMA as MEMORY_SCHEMA
from quoth_memory._internal import ScopeRecords
from quoth_memory.types import StoredMessage
from quoth_store._internal import Database, Location, Transaction
from quoth_tools._internal import INTERRUPTED, shorten

from .replies import escape_run_blocks
from .stack import ROOT, Frame, Stack
from .tables import SCHEMA

History: TypeAlias = Sequence[StoredMessage | Message]

_MAX_RESULT = 20_000
_IN_NOTE = 200


class SessionKey(NamedTuple):
    """The scope and the session id that together identify a conversation."""

    scope: str
    session_id: str


@dataclass(frozen=True)
class QuestionWithCalls(StoredMessage):
    """A user's stored message, with the tool calls that were made to answer it."""

    calls: Sequence[ToolResult]


class TurnStart(NamedTuple):
    """The state that a turn starts from. `in_doubt` names the interrupted tools of the last."""

    question_id: int
    stack: Stack
    history: History
    in_doubt: list[str]
    is_past: bool
    """Whether an earlier attempt stored the question, and more has been said since."""


def begin_turn(
    tx: Transaction, session_key: SessionKey, text: str, question_id: int | None, key: str
) -> TurnStart:
    """Store the question, unless it has an id or `key` is known, and read what came before it."""
    memory = ScopeRecords(tx, session_key.scope)
    known = memory.id_of(key)
    if (question_id := question_id or known) is None:
        question_id = memory.add_message(text, session_key.session_id, key=key)
        tx.execute("INSERT INTO quoth_agent_unfinished (question_id) VALUES (?)", question_id)
    stored = memory.history(session_key.session_id, before=question_id)
    asked = [message.id for message in stored if message.role == "user"]
    sql = "SELECT question_id FROM quoth_agent_unfinished WHERE question_id IN ({})"
    unfinished = {question for (question,) in _rows_for_ids(tx, sql, asked)}
    calls = read_calls(tx, session_key.scope, asked)
    last = calls[asked[-1]] if asked else []
    in_doubt = [call["request"]["name"] for call in last if call["content"] == INTERRUPTED]
    history = list(_with_calls(stored, calls, unfinished))
    is_past = known is not None and memory.is_followed(known)
    return TurnStart(question_id, read_stack(tx, *session_key), history, in_doubt, is_past)


def _rows_for_ids(tx: Transaction, sql: str, ids: Sequence[int]) -> list[tuple[Any, ...]]:
    return tx.tuples(sql.format(", ".join("?" * len(ids))), *ids) if ids else []


def _with_calls(
    stored: Sequence[StoredMessage], calls: dict[int, list[ToolResult]], unfinished: set[int]
) -> Iterator[StoredMessage | Message]:
    """Yield the history, with each finished turn's tool calls attached to its question.

    An unfinished turn gets a note of its calls, or the model would make them a second time.
    """
    note = None
    for message, following in zip_longest(stored, stored[1:]):
        if note and message.role == "assistant":
            message = replace(message, text=f"{message.text}\n{note}")
        elif note:
            yield Message("assistant", note)
        note = _interruption_note(calls[message.id]) if message.id in unfinished else None
        # If the answer has been forgotten, its calls go too: some servers want one after a result.
        if not note and calls.get(message.id) and following and following.role == "assistant":
            message = QuestionWithCalls(**vars(message), calls=calls[message.id])
        yield message
    if note:
        yield Message("assistant", note)


def _interruption_note(calls: Sequence[ToolResult]) -> str:
    lines = ["(This turn was cut short.)"]
    for call in calls:
        arguments = json.dumps(call["request"]["arguments"], ensure_ascii=False)
        what = shorten(f"{call['request']['name']} {arguments}", _IN_NOTE)
        lines.append(f"I called {what}: {escape_run_blocks(shorten(call['content'], _IN_NOTE))}")
    return "\n".join(lines)


def read_stack(tx: Transaction, scope: str, session_id: str) -> Stack:
    """Return a session's skills and their goals, bottom first."""
    session = ScopeRecords(tx, scope).session_row_id(session_id) or 0
    sql = "SELECT place, skill, goal FROM quoth_agent_frames WHERE session_id = ?"
    frames = {0: ROOT[0]} | {at: Frame(*frame) for at, *frame in tx.tuples(sql, session)}
    return tuple(frames[at] for at in sorted(frames))


def save_stack(tx: Transaction, session_key: SessionKey, question_id: int, stack: Stack) -> None:
    """Replace the stored stack. A frame that stays keeps the message that it came from."""
    memory = ScopeRecords(tx, session_key.scope)
    if not memory.has_message(question_id):
        return
    session = memory.session_row_id(session_key.session_id)
    sql = "DELETE FROM quoth_agent_frames WHERE session_id = ? RETURNING skill, goal, message_id"
    origins = {Frame(skill, goal): origin for skill, goal, origin in tx.tuples(sql, session)}
    tx.execute_many(
        """INSERT INTO quoth_agent_frames (session_id, place, message_id, skill, goal)
            VALUES (?, ?, ?, ?, ?)""",
        [(session, at, origins.get(frame, question_id), *frame) for at, frame in enumerate(stack)],
    )


def save_call(
    tx: Transaction,
    session_key: SessionKey,
    question_id: int,
    key: str,
    request: ToolRequest,
    result: ToolResult | None,
) -> None:
    """Store a tool call. This is called before the tool runs, and again with its result."""
    memory = ScopeRecords(tx, session_key.scope)
    if not memory.has_message(question_id):
        return
    # The turn has gone on. From its snapshot, a call that was approved would run a second time.
    tx.execute("DELETE FROM quoth_agent_paused WHERE question_id = ?", question_id)
    result_id = None
    if result:
        text, name = shorten(result["content"], _MAX_RESULT), request["name"][:64].strip()
        # A later attempt at the turn may get another result.
        result_key = digest([key, text])
        result_id = memory.add_message(
            text, session_key.session_id, "tool", key=result_key, speaker=name or None
        )
    tx.execute(
        """INSERT INTO quoth_agent_calls (key, question_id, result_id, is_error, request)
            VALUES (?, ?, ?, ?, ?) ON CONFLICT (key)
            DO UPDATE SET result_id = excluded.result_id, is_error = excluded.is_error
            WHERE excluded.result_id IS NOT NULL""",
        key,
        question_id,
        result_id,
        int(not result or result["is_error"]),
        json.dumps(request),
    )


def read_calls(
    tx: Transaction, scope: str, question_ids: Sequence[int]
) -> dict[int, list[ToolResult]]:
    """Return the tool calls of these turns. One with no stored result says that it may have run."""
    sql = """SELECT question_id, request, result_id, is_error FROM quoth_agent_calls
        WHERE question_id IN ({}) ORDER BY id"""
    rows = _rows_for_ids(tx, sql, question_ids)
    result_ids = [result_id for _, _, result_id, _ in rows if result_id is not None]
    results = ScopeRecords(tx, scope).messages_by_id(result_ids)
    calls: dict[int, list[ToolResult]] = {question_id: [] for question_id in question_ids}
    for question_id, request, result_id, failed in rows:
        content = results[result_id].text if result_id in results else INTERRUPTED
        call = ToolResult(request=json.loads(request), content=content, is_error=bool(failed))
        calls[question_id].append(call)
    return calls


def stored_calls(
    location: Location, scope: str, question_ids: Sequence[int]
) -> dict[int, list[ToolResult]]:
    """Read the tool calls for the review page, which finds this under `quoth.tool_calls`."""
    with Database(location, MEMORY_SCHEMA, SCHEMA, readonly=True) as db:
        return db.read_sync(read_calls, scope, question_ids)


def end_turn(
    tx: Transaction,
    session_key: SessionKey,
    question_id: int,
    key: str,
    answer: str,
    receipt: ContextReceipt | None,
    finished: bool,
) -> None:
    """Store the answer, or as much as there is of it, with the receipt. A `key` is stored once."""
    memory = ScopeRecords(tx, session_key.scope)
    if not memory.has_message(question_id):
        return
    if answer:
        memory.add_message(answer, session_key.session_id, "assistant", key=key)
    if receipt:
        memory.save_receipt(question_id, receipt)
    if finished:
        tx.execute("DELETE FROM quoth_agent_unfinished WHERE question_id = ?", question_id)


def end_past_turn(
    tx: Transaction,
    session_key: SessionKey,
    question_id: int,
    key: str,
    answer: str,
    receipt: ContextReceipt,
    question: str,
    stack: Stack,
) -> tuple[int, ContextReceipt]:
    """Finish a turn that `is_past`, and return its question's id and its stored receipt.

    An answer that is new cannot go in the turn's place, so it gets the question before it again.
    """
    memory, question_key = ScopeRecords(tx, session_key.scope), f"{key}-question"
    if memory.has_message(question_id) and memory.id_of(key) is None:
        question_id = memory.add_message(question, session_key.session_id, key=question_key)
        save_stack(tx, session_key, question_id, stack)
        memory.save_receipt(question_id, receipt)
    question_id = memory.id_of(question_key) or question_id
    end_turn(tx, session_key, question_id, key, answer, None, finished=True)
    return question_id, memory.receipt(question_id) or receipt


def save_receipt(
    tx: Transaction, session_key: SessionKey, question_id: int, receipt: ContextReceipt
) -> None:
    """Replace the receipt of a turn."""
    ScopeRecords(tx, session_key.scope).save_receipt(question_id, receipt)


def read_last_receipt(tx: Transaction, session_key: SessionKey) -> ContextReceipt | None:
    """Return the receipt of the session's latest turn that has one."""
    return ScopeRecords(tx, session_key.scope).last_receipt(session_key.session_id)


def list_sessions(state_path: Location) -> list[dict[str, Any]]:
    """Return the `scope`, `name`, `messages` and `last_at` of every session, latest first."""
    sessions: list[dict[str, Any]] = []
    with Database(state_path, MEMORY_SCHEMA, readonly=True) as db:
        for scope in list_scopes(db):
            with Memory(db, scope.name, embedder=False) as memory:
                sessions += [{"scope": scope.name, **vars(found)} for found in memory.sessions()]
    never = datetime.fromtimestamp(0, UTC)
    return sorted(sessions, key=lambda session: session["last_at"] or never, reverse=True)
