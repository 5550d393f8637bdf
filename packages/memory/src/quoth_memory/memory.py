"""`Memory`, the public interface. It checks arguments and hands the work to the other modules."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from typing import IO, Any, Self

from quoth_core import ArgumentError, InputError, Message
from quoth_core._internal import ASYNC, SYNC, Driver, EmbedderChoice, Tools, run_sync, tools_by_name
from quoth_store._internal import Database, Location

from . import forgetting, transfer
from .arguments import check_ids, check_name, check_number, check_optional_numbers, check_session_id
from .config import DEFAULT_TOTAL, Budget, RetrievalConfig, as_budget
from .context.packing import Packed, PromptParts
from .context.receipts import ContextReceipt
from .context.stored_receipts import read_receipts
from .context.transcript import Transcript
from .context.wrapping import MemoryProvider
from .facts import editing
from .facts.extracting import FactExtractor
from .facts.listing import read_facts
from .model_calls import BudgetedModel
from .search.query import Query
from .search.searching import Searcher
from .storage import reading, writing
from .storage.locales import checked_settings, read_locale
from .storage.scopes import scope_lock
from .storage.tables import SCHEMA
from .text.tokens import TokenCounter
from .types import (
    Extraction,
    Fact,
    FactKind,
    Hits,
    Progress,
    SearchMode,
    StoredMessage,
    StoredSession,
    Time,
    VectorStore,
)
from .vectors.default_store import default_store
from .vectors.embedders import EmbedderChooser
from .vectors.index import VectorIndex
from .vectors.lance import LanceVectorStore

_INDEX_EVERY = 256  # Messages, so that the first search after many adds is not left all the work.


class Memory:
    """The messages and facts of one `scope`. Threads and processes may share its database.

    Args:
        path: A SQLite file, a Postgres URL, or `":memory:"`.
        scope: Whose memory this is. Nothing crosses scopes.
        embedder: An embedder, or its name, such as `"ollama:all-minilm"`. None means the one on
            record, else the local one, else none. False means none: search is then lexical.
        vector_path: The folder for vectors. By default it is the file's path plus `.vectors`;
            on Postgres they are kept in the database.
        vector_store: A store to use in place of that folder. It is closed with the memory.
        retrieval: How to search.
        provider: The model for rewriting, HyDE and facts.
        language: The language of stemming, stop words and dates, such as `"de"`. None means the
            one on record, else English.
        timezone: The user's time zone, such as `"Europe/Lisbon"`. None means the one on record,
            else each message's own.
    """

    def __init__(
        self,
        path: Location | Database = ":memory:",
        scope: str = "default",
        embedder: EmbedderChoice = None,
        vector_path: str | os.PathLike[str] | None = None,
        *,
        vector_store: VectorStore | None = None,
        retrieval: RetrievalConfig | None = None,
        provider: Any = None,
        language: str | None = None,
        timezone: str | tzinfo | None = None,
    ) -> None:
        if vector_store is not None and vector_path is not None:
            raise ArgumentError("Pass vector_path= or vector_store=, not both.")
        if not isinstance(retrieval, RetrievalConfig | None):
            raise ArgumentError(f"retrieval= takes a RetrievalConfig, not {retrieval!r:.60}.")
        if vector_store is not None and not hasattr(vector_store, "upsert"):
            raise ArgumentError(
                f"vector_store= takes a VectorStore, not {vector_store!r:.60}. "
                "For a folder, pass vector_path=."
            )
        self._scope = check_name(scope, "scope")
        self._provider = provider
        chooser = embedder if isinstance(embedder, EmbedderChooser) else EmbedderChooser(embedder)
        settings = checked_settings(language, timezone)
        self._db = path if isinstance(path, Database) else Database(path, SCHEMA)
        self._owns_db = self._db is not path
        store = default_store(self._db, vector_path) if vector_store is None else vector_store
        # Each write to LanceDB makes files, however small it is.
        batch_writes = isinstance(store, LanceVectorStore)
        self._vectors = VectorIndex(self._db, scope, chooser, store, batch_writes)
        config = retrieval or RetrievalConfig()
        self._searcher = Searcher(self._db, scope, self._vectors, config, settings)
        self._added = 0
        self._closed = False
        self._searcher.record_settings()

    @property
    def scope(self) -> str:
        """The name of the scope, such as a user's id."""
        return self._scope

    @property
    def retrieval(self) -> RetrievalConfig:
        """The search settings. A new value applies from the next search on."""
        return self._searcher.config

    @retrieval.setter
    def retrieval(self, config: RetrievalConfig) -> None:
        self._searcher.config = config

    def add(
        self,
        text: str,
        session_id: str = "default",
        role: str = "user",
        speaker: str | None = None,
        at: Time | None = None,
        *,
        key: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> int:
        """Store a message durably, and return its id. Adding a `key` again returns the first id.

        `metadata` is JSON data of your own, by which `search(where=)` filters.
        """
        self._searcher.record_settings()
        zone = None if at is None else self._db.read_sync(read_locale, self.scope).zone
        message = writing.checked_message(text, session_id, role, speaker, at, key, metadata, zone)
        [(message_id, _)] = self._db.write_sync(
            writing.insert_messages,
            self.scope,
            [message],
            lock=scope_lock(self.scope),
            point="memory.add",
        )
        self._added += 1
        if self._added % _INDEX_EVERY == 0:
            with suppress(Exception):  # The next search tries again, and reports it.
                self._vectors.update()
        return message_id

    async def aadd(
        self,
        text: str,
        session_id: str = "default",
        role: str = "user",
        speaker: str | None = None,
        at: Time | None = None,
        *,
        key: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> int:
        """The async form of `add`."""
        add = partial(self.add, text, session_id, role, speaker, at, key=key, metadata=metadata)
        return await ASYNC.blocking(add)

    def search(
        self,
        query: str,
        session_id: str | None = None,
        limit: int = 10,
        *,
        mode: SearchMode | None = None,
        since: Time | None = None,
        until: Time | None = None,
        where: Mapping[str, Any] | None = None,
        now: Time | None = None,
        min_relevance: float | None = None,
    ) -> Hits:
        """Return the best hits of the scope or of one session, with `since <= hit.at < until`.

        `where` gives the metadata that a message must have; a list means any of its values. `now`
        is the time from which "yesterday" counts. If no line matches as well as `min_relevance`,
        from 0 to 1, there are no hits.
        """
        asked = Query(query, session_id, limit, mode, since, until, (), where, now, min_relevance)
        return run_sync(self._searcher.search(SYNC, asked, BudgetedModel(self._provider)))

    async def asearch(
        self,
        query: str,
        session_id: str | None = None,
        limit: int = 10,
        *,
        mode: SearchMode | None = None,
        since: Time | None = None,
        until: Time | None = None,
        where: Mapping[str, Any] | None = None,
        now: Time | None = None,
        min_relevance: float | None = None,
    ) -> Hits:
        """The async form of `search`."""
        asked = Query(query, session_id, limit, mode, since, until, (), where, now, min_relevance)
        return await self._searcher.search(ASYNC, asked, BudgetedModel(self._provider))

    def messages(
        self,
        session_id: str | None = None,
        *,
        after: int | None = None,
        before: int | None = None,
        limit: int | None = None,
    ) -> list[StoredMessage]:
        """Return messages, oldest first: the last `limit`, or the first `limit` past `after`.

        `after` and `before` are message ids.
        """
        check_session_id(session_id)
        check_optional_numbers(after=after, before=before, limit=limit)
        return self._db.read_sync(
            reading.read_messages, self.scope, session_id, after, before, limit
        )

    def message(self, message_id: int) -> StoredMessage | None:
        """Return a whole message, such as a hit's, or None if the scope has none of that id."""
        ids = [check_number(message_id, "message_id")]
        return self._db.read_sync(reading.read_messages_by_id, self.scope, ids).get(message_id)

    def sessions(
        self, *, before: int | None = None, limit: int | None = None
    ) -> list[StoredSession]:
        """Return the sessions, newest first. `before` is the `number` that ended the last page."""
        check_optional_numbers(before=before, limit=limit)
        return self._db.read_sync(reading.read_sessions, self.scope, before, limit)

    def receipts(self, message_ids: Iterable[int]) -> dict[int, ContextReceipt]:
        """Return the stored receipts of these messages, by id.

        `wrap` stores one with each answer, and an agent with each question.
        """
        return self._db.read_sync(read_receipts, self.scope, check_ids(message_ids, "message_ids"))

    def facts(
        self,
        *,
        history: bool = False,
        before: int | None = None,
        limit: int | None = None,
        ids: Iterable[int] | None = None,
        at: Time | None = None,
    ) -> list[Fact]:
        """Return the facts that hold, newest first. With `history`, also the superseded ones.

        `ids` asks for just those facts, whether they still hold or not. `at` asks what held at
        some time, or at the end of some day.
        """
        check_optional_numbers(before=before, limit=limit)
        only = None if ids is None else check_ids(ids, "ids")
        return self._db.read_sync(read_facts, self.scope, history, before, limit, only, at)

    def add_fact(
        self,
        text: str,
        topic: str = "",
        *,
        kind: FactKind | None = None,
        speaker: str | None = None,
        at: Time | None = None,
    ) -> Fact:
        """Store a fact in your own words, and return it. No model is asked."""
        return self._edit_facts(editing.add_fact, text, topic, kind, speaker, at)

    def correct_fact(self, fact_id: int, text: str, *, at: Time | None = None) -> Fact:
        """Supersede a fact with another, from now or from `at`, and return the new one."""
        return self._edit_facts(editing.correct_fact, check_number(fact_id, "fact_id"), text, at)

    def retract_fact(self, fact_id: int, *, at: Time | None = None) -> Fact:
        """End a fact without replacing it, from now or from `at`, and return it."""
        return self._edit_facts(editing.retract_fact, check_number(fact_id, "fact_id"), at)

    def _edit_facts(self, edit: Callable[..., Fact], *arguments: Any) -> Fact:
        return self._db.write_sync(edit, self.scope, *arguments, lock=scope_lock(self.scope))

    def extract(self, provider: Any = None, *, again: bool = False) -> Extraction:
        """Have a model find the facts in the messages that it has not yet read.

        With `again` it reads all of them, and what it finds replaces what was found before.
        """
        return run_sync(self._extract(SYNC, provider, again))

    async def aextract(self, provider: Any = None, *, again: bool = False) -> Extraction:
        """The async form of `extract`."""
        return await self._extract(ASYNC, provider, again)

    async def _extract(self, driver: Driver, provider: Any, again: bool) -> Extraction:
        model = BudgetedModel(provider or self._provider)
        return await FactExtractor(self._db, self.scope).extract(driver, model, again=again)

    def pack(
        self,
        question: str,
        *,
        system: str = "",
        history: Sequence[StoredMessage | Message] = (),
        tools: Tools | None = None,
        budget: Budget | int = DEFAULT_TOTAL,
        session_id: str | None = None,
        provider: Any = None,
        where: Mapping[str, Any] | None = None,
        now: Time | None = None,
    ) -> Packed:
        """Search for `question`, in one session if it is named, and lay out a prompt.

        `provider` is the model that it is for, whose tokenizer is used if it has one. `where` and
        `now` are those of `search`.
        """
        parts = _checked_parts(question, system, history, tools)
        return run_sync(self._pack(SYNC, question, parts, budget, provider, session_id, where, now))

    async def apack(
        self,
        question: str,
        *,
        system: str = "",
        history: Sequence[StoredMessage | Message] = (),
        tools: Tools | None = None,
        budget: Budget | int = DEFAULT_TOTAL,
        session_id: str | None = None,
        provider: Any = None,
        where: Mapping[str, Any] | None = None,
        now: Time | None = None,
    ) -> Packed:
        """The async form of `pack`."""
        parts = _checked_parts(question, system, history, tools)
        return await self._pack(ASYNC, question, parts, budget, provider, session_id, where, now)

    async def _pack(
        self,
        driver: Driver,
        question: str,
        parts: PromptParts,
        budget: Budget | int,
        provider: Any,
        session_id: str | None,
        where: Mapping[str, Any] | None,
        now: Time | None,
    ) -> Packed:
        budget, counter = as_budget(budget, provider), TokenCounter(provider or self._provider)
        rewriter = BudgetedModel(self._provider or provider, budget)
        hits = await self._searcher.recall(
            driver, question, rewriter, session_id=session_id, where=where, now=now
        )
        return await driver.blocking(
            replace(parts, hits=hits, always_dated=True).pack, budget, counter
        )

    def wrap(
        self,
        provider: Any,
        session_id: str = "default",
        *,
        budget: Budget | int = DEFAULT_TOTAL,
        remember: bool = True,
    ) -> MemoryProvider:
        """Return a provider that adds recalled lines to each call, and keeps it within `budget`.

        Lines are recalled from the whole scope. With `remember`, each question and its answer in
        text are added to `session_id`.
        """
        check_name(session_id, "session id")
        transcript = Transcript(self._db, self.scope, session_id, remember)
        budget = as_budget(budget, provider)
        return MemoryProvider(provider, self._searcher, budget, transcript, self._provider)

    def forget(
        self,
        *,
        message_id: int | None = None,
        session_id: str | None = None,
        scope: str | None = None,
    ) -> int:
        """Erase a message, a session or this scope, and return the number of messages erased.

        They go from search, facts and the disk. That rewrites the database, so it takes time in
        proportion to its size.
        """
        if [message_id, session_id, scope].count(None) != 2:
            raise ArgumentError(
                "forget() needs exactly one of message_id=, session_id= and scope=."
            )
        if scope not in (None, self.scope):
            raise InputError(f"This memory is scope {self.scope!r}. Open {scope!r} to forget it.")
        check_optional_numbers(message_id=message_id)
        check_session_id(session_id)
        return forgetting.forget(self._db, self.scope, self._vectors, message_id, session_id)

    def import_file(
        self,
        path: str | os.PathLike[str],
        session_id: str | None = None,
        *,
        progress: Progress | None = None,
    ) -> int:
        """Add a JSONL, text or Markdown file's new messages, and return how many there were.

        `progress(done, total)` counts messages. `reindex()` or a search embeds them.
        """
        self._searcher.record_settings()
        return transfer.import_file(self._db, self.scope, path, session_id, progress)

    def export(self, file: str | os.PathLike[str] | IO[str]) -> int:
        """Write the scope's messages and facts as JSONL, and return the number of messages."""
        if not isinstance(file, str | os.PathLike):
            return transfer.export(self._db, self.scope, file)
        if os.path.exists(file) and os.path.realpath(file) == self._db.name:
            raise InputError(f"{file} is the database itself. Export to another file.")
        with open(file, "w", encoding="utf-8", newline="\n") as opened:
            return transfer.export(self._db, self.scope, opened)

    def reindex(self, *, rebuild: bool = False, progress: Progress | None = None) -> None:
        """Embed the messages that wait, or with `rebuild` make both indexes anew.

        `progress(done, total)` counts chunks.
        """
        if rebuild:
            writing.refresh_all_terms(self._db, self.scope)
        self._vectors.update(progress, rebuild=rebuild)

    def stats(self) -> dict[str, Any]:
        """Return counts of what the scope holds, and of what waits to be embedded or extracted."""
        return self._db.read_sync(reading.read_stats, self.scope)

    def close(self) -> None:
        """Release the database, the vector store, and an embedder that was loaded by name."""
        if self._closed:
            return
        self._closed = True
        try:
            self._vectors.close()
        finally:
            if self._owns_db:
                self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Memory({self._db.name!r}, scope={self.scope!r})"


def _checked_parts(
    question: str, system: str, history: Sequence[StoredMessage | Message], tools: Tools | None
) -> PromptParts:
    history = list(history)
    if not all(isinstance(entry, StoredMessage | Message) for entry in history):
        raise ArgumentError("history= takes Message objects, or what messages() returns.")
    return PromptParts(
        question, system=system, history=history, tools=tuple(tools_by_name(tools).values())
    )
