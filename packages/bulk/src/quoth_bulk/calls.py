"""Answers the model calls of rows: from the record, or else through a throttle.

It sits on core's seam for kept replies, so it sees every call that a row's function makes, to
whichever provider.
"""

import asyncio
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Container
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any, NamedTuple

from quoth_core import (
    ArgumentError,
    CredentialsError,
    JournalError,
    Provider,
    ProviderConnectionError,
    ProviderError,
    RefusedError,
    Reply,
    ReplyError,
    Request,
    Throttle,
    UsageLimitError,
)
from quoth_core._internal import (
    Driver,
    allows_a_call,
    exchange,
    given_as,
    reusing_replies,
)
from quoth_core._records import ReplyKeys, digest

from .record import Kept, Record

_OUTAGE_STATUSES = (403, 404, 429, 502, 503, 529)
_OUTAGE_CALLS = 5
"""This many calls in a row that fail for the server's own reasons end the job."""
_REMEMBERED_PROVIDERS = 64


class NotAskedError(Exception):
    """A model call was not made, since the job has stopped or puts its calls off."""


class Model(NamedTuple):
    """A provider, with a hash of what decides its replies, and the throttle around it."""

    provider: Provider
    identity: str
    throttled: Provider


class Call(NamedTuple):
    """A request to a model, with the key under which its reply is stored."""

    key: str
    model: Model
    request: Request


class ModelCalls:
    """The model calls of all rows."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.put_off: Callable[[Call], None] | None = None
        """If set, it is given each call that has no reply yet, and the call is not made."""
        self.failed_in_batch: dict[str, Exception] = {}
        self.left_in_batches = 0
        """The calls that were submitted and left. A meter counts them again when collected."""
        self.stopped_by: BaseException | None = None
        """The error after which no further call is made."""
        self.sizes = Counter[str]()
        """The `replies` seen, stored or new, and their `output_tokens`."""
        self._models: dict[int, Model] = {}
        self._under_way: dict[str, Future[None]] = {}
        self._outages = 0
        self._context = copy_context()
        """It holds the job's limits on usage, without those that a row sets for itself."""
        self._lock = threading.Lock()

    def model(self, provider: Provider) -> Model:
        """Return the one `Model` of a provider, so that all rows share its throttle."""
        key = id(given_as(provider))
        with self._lock:
            if (model := self._models.pop(key, None)) is None:
                model = Model(provider, _identity(provider), _throttled(provider))
            self._models[key] = model
            if len(self._models) > _REMEMBERED_PROVIDERS:  # A function may make one for each row.
                del self._models[next(iter(self._models))]
        return model

    async def answer(self, driver: Driver, call: Call, *, anew: bool) -> Kept:
        """Return a call's reply. With `anew`, one from an earlier start does not count."""
        turn: Future[None] = Future()
        turn.set_running_or_notify_cancel()  # So that a waiter who leaves cannot cancel it.
        # Equal rows take turns, and so the second finds the reply that the first paid for.
        while (earlier := self._under_way.setdefault(call.key, turn)) is not turn:
            await driver.call(Future.result, asyncio.wrap_future, earlier)
        try:
            kept = await self.record.get(driver, call.key)
            if kept is None or (anew and kept.is_earlier):
                kept = Kept(await self._ask(driver, call), is_earlier=False)
        except JournalError as error:
            self.stopped_by = error
            raise
        finally:
            del self._under_way[call.key]
            turn.set_result(None)
        self.sizes.update(replies=1, output_tokens=kept.reply.usage.output_tokens)
        return kept

    async def _ask(self, driver: Driver, call: Call) -> Reply:
        if error := self.failed_in_batch.get(call.key):
            raise error
        if self.stopped_by:
            raise NotAskedError
        if self.put_off:
            self.put_off(call)
            raise NotAskedError
        if call.model.provider.__quoth_is_batched__:  # Its batches would be tiny, and on no record.
            raise ArgumentError("A Batched model needs --batch, or batch=True. Add that.")
        return await self.send(driver, call, call.model.throttled)

    async def send(self, driver: Driver, call: Call, provider: Provider) -> Reply:
        """Make a call through `provider`, and store its reply."""
        try:
            with reusing_replies(None):
                reply = await exchange(driver, provider, call.request)
        except (ProviderError, UsageLimitError) as error:
            if self._would_fail_all(error, provider):
                self.stopped_by = self.stopped_by or error
                raise NotAskedError from error
            raise
        self._outages = 0
        await self.record.keep(driver, call.key, reply)
        return reply

    def _would_fail_all(self, error: ProviderError | UsageLimitError, provider: Provider) -> bool:
        if isinstance(error, UsageLimitError):
            return not self._context.copy().run(allows_a_call, provider)
        if error.billing:
            return True
        if isinstance(error, CredentialsError) and error.status != 403:  # That may be one row's.
            return True
        # OpenAI also answers 429 to a request that is larger than a whole minute's tokens.
        is_about_row = isinstance(error, RefusedError) or "too large" in str(error).lower()
        is_outage = isinstance(error, ProviderConnectionError) or error.status in _OUTAGE_STATUSES
        self._outages += is_outage and not is_about_row
        return self._outages >= _OUTAGE_CALLS


def _identity(provider: Provider) -> str:
    while isinstance(provider, Throttle):  # Its limits change no reply.
        provider = provider.wrapped
    return digest(ReplyKeys.identity_of(provider))


def _throttled(provider: Provider) -> Provider:
    inner: list[Any] = []
    ReplyKeys.identity_of(provider, inner.append)
    return provider if any(isinstance(each, Throttle) for each in inner) else Throttle(provider)


class RowCalls:
    """The model calls of one attempt at a row. It fills core's seam for kept replies."""

    def __init__(self, calls: ModelCalls, to_ask_anew: Container[str] = ()) -> None:
        self._calls = calls
        self._to_ask_anew = to_ask_anew
        self._keys = ReplyKeys()
        self.answered: dict[str, Kept] = {}
        self.is_incomplete = False
        """Whether a call was not made. The function may have caught that error, and gone on."""

    async def reply(
        self,
        driver: Driver,
        provider: Provider,
        request: Request,
        send: Callable[[], Awaitable[Reply]],
    ) -> Reply:
        """Return the reply to a request. `send` is not used, since it has no throttle."""
        model = self._calls.model(provider)
        call = Call(self._keys.next_key(model.identity, request), model, request)
        try:
            kept = await self._calls.answer(driver, call, anew=call.key in self._to_ask_anew)
        except (NotAskedError, JournalError):
            self.is_incomplete = True
            raise
        self.answered[call.key] = kept
        return kept.reply

    def blamed_for(self, error: Exception) -> set[str]:
        """Return the keys of the earlier replies that may have caused the row's error."""
        if isinstance(error, ProviderError):
            return set()
        earlier = {key: kept.reply for key, kept in self.answered.items() if kept.is_earlier}
        if isinstance(error, ReplyError):
            return {key for key, reply in earlier.items() if reply in error.replies}
        return set(earlier)
