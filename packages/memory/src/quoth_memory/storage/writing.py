"""Writes messages with their chunks and terms."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Any

from quoth_core import InputError
from quoth_store._internal import Database, Transaction

from ..arguments import check_name
from ..text.chunks import split_into_chunks
from ..text.date_terms import terms_of_day, terms_of_mentions
from ..text.dates import find_dates
from ..text.words import terms
from ..times import parse_time, time_from_columns, time_to_columns
from ..types import Time
from .locales import Locale, locale_of, read_locale
from .metadata import checked_metadata, save_labels
from .scopes import find_scope, open_session, scope_lock
from .tables import SLOTS_PER_SESSION
from .word_index import word_index

ROLES = ("user", "assistant", "system", "tool", "document")
MAX_TEXT = 10_000_000


@dataclass(frozen=True, slots=True)
class NewMessage:
    """A checked message that is ready to be stored. A scope holds one message per `key`."""

    text: str
    session_id: str
    role: str
    speaker: str | None
    at: datetime
    key: str
    extracted: bool
    facts: Sequence[Sequence[Any]] = ()
    metadata: str | None = None


def checked_message(
    text: str,
    session_id: str = "default",
    role: str = "user",
    speaker: str | None = None,
    at: Time | None = None,
    key: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    zone: tzinfo | None = None,
) -> NewMessage:
    """Return a caller's arguments as a `NewMessage`, or raise `InputError`."""
    if not isinstance(text, str):
        raise InputError(f"A message is text, not {text!r:.60}.")
    if len(text) > MAX_TEXT:
        raise InputError(f"A message holds at most {MAX_TEXT:,} characters. Add this one in parts.")
    if role not in ROLES:
        raise InputError(
            f"There is no role {role!r:.60}. Use {', '.join(ROLES)}; a person's name is a speaker."
        )
    return NewMessage(
        text,
        check_name(session_id, "session id"),
        role,
        None if speaker in (None, "") else check_name(speaker, "speaker"),
        datetime.now(UTC) if at is None else parse_time(at, zone),
        os.urandom(12).hex() if key is None else check_name(key, "key"),
        # Facts come from people. An assistant's words would make its own guesses into facts.
        extracted=not text.strip() or not (role == "user" or (role == "assistant" and speaker)),
        metadata=checked_metadata(metadata),
    )


def chunk_terms(
    text: str, speaker: str | None, at: datetime, locale: Locale, facts: Iterable[str] = ()
) -> str:
    """Return a chunk's terms: its words, speaker and day, the days it names, and its facts'."""
    language, day = locale.language, locale.local(at).date()
    own = [*terms(text, language), *terms(speaker or "", language), *terms_of_day(day)]
    mentioned = terms_of_mentions(phrase.days for phrase in find_dates(text, day, language))
    more = {*mentioned, *terms(" ".join(facts), language)}
    return " ".join([*own, *sorted(more.difference(own))])


def insert_messages(
    tx: Transaction, scope: str, messages: Iterable[NewMessage]
) -> list[tuple[int, bool]]:
    """Write messages, and return each one's id and whether it is new."""
    sessions: dict[str, tuple[int, int]] = {}
    added: Counter[int] = Counter()
    entries: list[tuple[int, str]] = []
    results, locale = [], read_locale(tx, scope)
    for message in messages:
        if known := id_of_key(tx, scope, message.key):
            results.append((known, False))
            continue
        if message.session_id not in sessions:
            sessions[message.session_id] = open_session(tx, scope, message.session_id)
        scope_id, session = sessions[message.session_id]
        results.append((_insert_message(tx, scope_id, session, message, locale, entries), True))
        added[session] += 1
    if added:
        word_index(tx).add(scope_id, entries)
        tx.execute_many(
            "INSERT INTO quoth_memory_pending (chunk_id, scope_id) VALUES (?, ?)",
            [(chunk_id, scope_id) for chunk_id, _ in entries],
        )
        add_to_totals(tx, scope_id, added, len(entries), term_count(entries))
    return results


def add_message(
    tx: Transaction,
    scope: str,
    text: str,
    session_id: str,
    role: str = "user",
    key: str | None = None,
    speaker: str | None = None,
) -> int:
    """Write one message within a larger transaction, and return its id."""
    return insert_messages(tx, scope, [checked_message(text, session_id, role, speaker, key=key)])[
        0
    ][0]


def id_of_key(tx: Transaction, scope: str, key: str) -> int | None:
    """Return the id of the scope's message that was added with `key`, if there is one."""
    sql = """SELECT id FROM quoth_memory_messages
        WHERE scope_id = (SELECT id FROM quoth_memory_scopes WHERE name = ?) AND key = ?"""
    message_id: int | None = tx.value(sql, scope, key)
    return message_id


def _insert_message(
    tx: Transaction,
    scope_id: int,
    session: int,
    new: NewMessage,
    locale: Locale,
    entries: list[tuple[int, str]],
) -> int:
    spans = list(split_into_chunks(new.text))
    last = tx.value(
        "SELECT max(slot) FROM quoth_memory_messages WHERE slot < ?", _end_of_slots(session)
    )
    # Slots begin a little way in, so that no neighbour lies in the session before.
    slot = max(last or 0, session * SLOTS_PER_SESSION + 8) + 1
    message_id: int = tx.value(
        """INSERT INTO quoth_memory_messages (scope_id, session_id, slot, key, role, speaker, at,
            utc_offset, chunks, extracted, text, metadata) VALUES (?,?,?,?,?,?,?,?,?,?,?,?)
            RETURNING id""",
        scope_id,
        session,
        slot,
        new.key,
        new.role,
        new.speaker,
        *time_to_columns(new.at),
        len(spans),
        int(new.extracted),
        new.text,
        new.metadata,
    )
    if new.metadata:
        save_labels(tx, scope_id, message_id, new.metadata)
    for start, end in spans:
        text = new.text[start:end]
        found_by = chunk_terms(text, new.speaker, new.at, locale)
        chunk_id = tx.value(
            """INSERT INTO quoth_memory_chunks (scope_id, message_id, start, terms, text)
                VALUES (?, ?, ?, ?, ?) RETURNING id""",
            scope_id,
            message_id,
            start,
            found_by,
            text,
        )
        entries.append((chunk_id, found_by))
    return message_id


def _end_of_slots(session: int) -> int:
    return (session + 1) * SLOTS_PER_SESSION


def term_count(entries: Iterable[tuple[int, str]]) -> int:
    """Count the terms in these chunks."""
    return sum(found_by.count(" ") + 1 for _, found_by in entries)


def add_to_totals(
    tx: Transaction, scope_id: int, messages: dict[int, int], chunks: int, term_total: int
) -> None:
    """Add to the stored counts of a scope. `messages` has a number for each session."""
    tx.execute_many(
        "UPDATE quoth_memory_sessions SET messages = messages + ? WHERE id = ?",
        [(number, session) for session, number in messages.items()],
    )
    tx.execute(
        """UPDATE quoth_memory_scopes SET messages = messages + ?, chunks = chunks + ?,
            terms = terms + ? WHERE id = ?""",
        sum(messages.values()),
        chunks,
        term_total,
        scope_id,
    )


def refresh_terms(tx: Transaction, scope_id: int, first: int, limit: int = 1) -> int | None:
    """Index `limit` chunks again, from id `first` on, and return the last one's id."""
    rows = tx.tuples(
        """SELECT c.id, c.terms, c.text, m.speaker, m.at, m.utc_offset FROM quoth_memory_chunks c
            JOIN quoth_memory_messages m ON m.id = c.message_id
            WHERE c.scope_id = ? AND c.id >= ? ORDER BY c.id LIMIT ?""",
        scope_id,
        first,
        limit,
    )
    locale = locale_of(tx.row("SELECT * FROM quoth_memory_scopes WHERE id = ?", scope_id))
    old, new = [], []
    for chunk_id, before, text, speaker, *at in rows:
        facts = tx.tuples("SELECT text FROM quoth_memory_claims WHERE chunk_id = ?", chunk_id)
        after = chunk_terms(
            text, speaker, time_from_columns(*at), locale, (fact for (fact,) in facts)
        )
        if after != before:
            old.append((chunk_id, before))
            new.append((chunk_id, after))
    word_index(tx).remove(scope_id, old)
    tx.execute_many("UPDATE quoth_memory_chunks SET terms = ? WHERE id = ?", [e[::-1] for e in new])
    word_index(tx).add(scope_id, new)
    add_to_totals(tx, scope_id, {}, 0, term_count(new) - term_count(old))
    return rows[-1][0] if rows else None


def refresh_all_terms(db: Database, scope: str) -> None:
    """Index all of a scope's chunks again, in short transactions that let others write."""
    if (row := db.read_sync(find_scope, scope)) is None:
        return
    last, lock = 0, scope_lock(scope)
    while done := db.write_sync(refresh_terms, row["id"], last + 1, 1000, lock=lock):
        last = done
    # If the locale has changed again meanwhile, they are still stale.
    sql = "UPDATE quoth_memory_scopes SET stale_terms = 0 WHERE id = ? AND stale_terms = ?"
    db.write_sync(Transaction.execute, sql, row["id"], row["stale_terms"], lock=lock)
