"""What all requests share: the database, the locks, and the way from a name to an owner's chat."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from starlette.concurrency import run_in_threadpool

from quoth_core import ArgumentError, Message
from quoth_session import Conversations, Session
from quoth_session._internal import SCHEMA as SESSION_SCHEMA
from quoth_session._internal import ConversationReference, rewriting_tool_errors
from quoth_store._internal import Database, Location
from quoth_tools._internal import injecting

from .catalog import DEFAULT_OWNER, Catalog, Factory, is_agent
from .chats import AgentChat, SessionChat
from .failures import Failure, bad_request, without_secrets
from .histories import History
from .keeping import Kept, Locks
from .tables import SCHEMA
from .turns import Chat

_ID = re.compile(r"[!-~]{1,128}")


@dataclass
class Trace:
    """The conversation of a request, and the `answer` by which the next request will show it."""

    conversation: str
    answer: str | None = None


class Service:
    """Opens chats. One that stores nothing needs no `database`."""

    def __init__(self, catalog: Catalog, database: Location | None) -> None:
        self.catalog, self.kept = catalog, Kept()
        self.running: set[asyncio.Task[Any]] = set()
        self._locks = Locks()
        with ExitStack() as owned:
            if catalog.factories:
                if database is None:
                    raise ArgumentError(
                        f"{next(iter(catalog.factories))} has conversations to store. Pass "
                        "database= with a path or a Postgres URL, or ':memory:' to keep nothing."
                    )
                self._location = database
                self._database = owned.enter_context(Database(database, SESSION_SCHEMA, SCHEMA))
                self._conversations = owned.enter_context(Conversations(database))
            self._owned = owned.pop_all()

    def require_chat(self, name: str, *, code: str) -> None:
        """Raise unless a chat client can talk to something of this name."""
        if name not in (names := self.catalog.chat_names):
            known = f"Choose from {', '.join(names)}." if names else "Only MCP tools are served."
            raise Failure(404, code, f"Nothing is served as {name!r:.80}. {known}")

    def answers_in_json(self, name: str) -> bool:
        """Return whether this is a prompt function with a typed result."""
        function = self.catalog.functions.get(name)
        return bool(function and function.result_adapter)

    @asynccontextmanager
    async def chat(self, name: str, owner: str, conversation: str) -> AsyncIterator[Chat]:
        """Give one of an owner's conversations to one request at a time."""
        # A model can repeat to the client whatever it reads, so it gets no secret either.
        with injecting({"owner": owner}), rewriting_tool_errors(without_secrets):
            if function := self.catalog.functions.get(name):
                yield function
                return
            id = _stored_id(name, conversation)
            async with (
                self._locks[owner, id],
                self._made(self.catalog.factories[name], owner, conversation) as made,
            ):
                if isinstance(made, Session):
                    yield SessionChat(self._conversations, id, owner, made)
                    return
                scope = None if owner == DEFAULT_OWNER else owner
                opened = made.__quoth_serve__(self._location).conversation(scope, id)
                async with opened.locked():
                    yield AgentChat(opened)

    @asynccontextmanager
    async def _made(self, factory: Factory, owner: str, conversation: str) -> AsyncIterator[Any]:
        """Call a factory for a session each time, and for an agent only if none is kept."""
        arguments = factory.arguments(owner, conversation)

        async def make() -> Any:
            made = await factory.make(arguments)
            if not (isinstance(made, Session) or is_agent(made)):
                raise ArgumentError(
                    f"{factory.name} must return a Session or an Agent, not a "
                    f"{type(made).__name__}. If it is a tool, decorate it with @tool."
                )
            factory.makes_sessions = isinstance(made, Session)
            return made

        if factory.makes_sessions and isinstance(made := await make(), Session):
            yield made
            return
        async with self.kept.using((factory.name, arguments), make, keep=is_agent) as made:
            yield made

    @asynccontextmanager
    async def tracing(
        self, name: str, owner: str, given: str | None, messages: Sequence[Message]
    ) -> AsyncIterator[Trace]:
        """Find the conversation of a client that may have `given` no id, by its messages."""
        if given is not None or name not in self.catalog.factories:
            yield Trace(given or "")
            return
        history = History(owner, name, messages)
        write = self._database.write_sync
        trace = Trace(
            await run_in_threadpool(write, history.claim, lock=history.lock, point="serve.claim")
        )
        try:
            yield trace
        finally:
            stored = ConversationReference(owner, _stored_id(name, trace.conversation))
            await run_in_threadpool(
                write,
                history.finish,
                trace.conversation,
                trace.answer,
                stored if self.catalog.factories[name].makes_sessions else None,
                lock=stored.lock,  # So that the conversation is not deleted meanwhile.
                point="serve.finish",
            )

    async def close(self) -> None:
        """Stop the work that is left, let it store what it has, and release everything."""
        for task in self.running:
            task.cancel()
        await asyncio.gather(*self.running, return_exceptions=True)
        with self._owned:
            await self.kept.close()


def _stored_id(name: str, conversation: str) -> str:
    return f"{name}/{conversation}"


def check_id(what: str, id: str) -> None:
    """Raise unless a client's id for a conversation can be used."""
    if not _ID.fullmatch(id):
        raise bad_request(f"{what} is 1 to 128 ASCII characters, without spaces.")
