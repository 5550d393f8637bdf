"""A provider that keeps to the server's rate limits, and tries passing errors again.

No limiter library fits: the rate changes with each response, a call's tokens are known only after
it, and threads and the tasks of several event loops wait in one queue.
"""

import logging
import random
from collections.abc import Sequence

from ..errors import (
    CredentialsError,
    InputError,
    ProviderConnectionError,
    ProviderError,
    RateLimitError,
)
from ..messages import Reply, Request
from ..providers.base import Provider, ProviderLike
from ..providers.batching import batch_senders
from ..providers.prices import is_amount
from ..providers.wrapper import ProviderWrapper, Relay
from ..runtime.usage import check_limits_again
from .buckets import Allowance
from .estimates import size_of
from .gate import Gate
from .listening import RequestListener, request_listener
from .pace import ROUNDED_UP, backoff
from .schedule import Schedule, Ticket

_LONGEST_WAIT = 300  # Seconds. A server that asks for more has a limit for the hour or the day.
_HOPELESS_AFTER = 3  # Calls in a row that were refused or found no server in all their tries.


class Throttle(ProviderWrapper):
    """Holds calls back to the rate that the server allows. All threads and tasks may share it.

    It learns the limits from the server's headers and refusals, and also keeps to any that are
    given. One refusal slows every caller. A call that meets a passing error is sent up to `retries`
    more times. A bad key or a spent account fails the calls that wait too, without sending them.
    """

    def __init__(
        self,
        provider: ProviderLike,
        *,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
        concurrency: int | None = None,
        retries: int = 8,
    ) -> None:
        rates = {"requests_per_minute": requests_per_minute, "tokens_per_minute": tokens_per_minute}
        for name, rate in rates.items():
            if rate is not None and not (is_amount(rate) and rate > 0):
                raise InputError(f"{name} is a number above 0, not {rate!r:.80}.")
        if concurrency is not None and (type(concurrency) is not int or concurrency < 1):
            raise InputError(f"concurrency is a whole number from 1 up, not {concurrency!r:.80}.")
        if type(retries) is not int or retries < 0:
            raise InputError(f"retries is a whole number from 0 up, not {retries!r:.80}.")
        super().__init__(provider)
        first, *others = self.wrapped.__quoth_innermost__()
        self._server = None if others else first  # The headers of several cannot be told apart.
        schedule = Schedule(requests_per_minute, tokens_per_minute, concurrency)
        schedule.is_connecting = getattr(self._server, "__quoth_tells_of_requests__", False)
        self._gate = Gate(schedule)
        self._most_retries = retries
        self._has_had_reply = False
        self._given_up_in_a_row = 0
        self._has_warned = False

    async def handle(self, request: Request, relay: Relay) -> Reply:
        """Send the request when its turn comes, and again for as long as that may help."""
        if self.__quoth_is_batched__ or batch_senders.get():
            return await relay.send(request)  # A batch takes nothing from these limits.
        size, failures = size_of(request), 0
        while True:
            ticket = await self._gate.enter(size, is_async=relay.is_async, is_retry=failures > 0)
            try:
                return await self._send_with(ticket, request, relay, failures)
            except ProviderError as error:
                if relay.has_streamed or not _may_pass(error) or failures == self._most_retries:
                    if failures:
                        error.add_note(f"Throttle sent this call {failures + 1} times.")
                    raise
                if isinstance(error, RateLimitError):  # The gate holds everybody back too.
                    seconds = error.retry_after if error.retry_after == ROUNDED_UP else None
                else:
                    seconds = backoff(failures) * random.uniform(0.75, 1.25)
                    if failures:
                        self._warn_once(error)
            if seconds:
                await relay.sleep(seconds)
            failures += 1

    def _warn_once(self, error: ProviderError) -> None:
        """Say why calls are held up, once for each outage. Their tries may take over a minute."""
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger("quoth").warning("A call failed twice, and is tried again: %s", error)

    async def _send_with(
        self, ticket: Ticket, request: Request, relay: Relay, failures: int
    ) -> Reply:
        reply, refusal = None, None
        token = request_listener.set(_Listener(self._server, self._gate, ticket))
        try:
            check_limits_again()
            reply = await relay.send(request)
            self._has_had_reply, self._given_up_in_a_row = True, 0
            self._has_warned = False
            return reply
        except ProviderError as error:
            if isinstance(error, RateLimitError) and _may_pass(error):
                refusal = error
            if self._stops_everybody(error, is_last_try=0 < failures == self._most_retries):
                self._gate.stop(error)
            raise
        finally:
            with self._gate.changing() as (schedule, now):
                schedule.ended(ticket)
                if reply is not None:
                    schedule.is_connecting = False
                    schedule.answered(ticket, reply.usage, now)
                elif refusal is not None:
                    schedule.refused(ticket, refusal.retry_after, now)
            request_listener.reset(token)

    def _stops_everybody(self, error: ProviderError, *, is_last_try: bool) -> bool:
        if isinstance(error, CredentialsError):  # A 403 may be about this one request.
            return error.status != 403 or not self._has_had_reply
        if is_last_try and isinstance(error, RateLimitError | ProviderConnectionError):
            self._given_up_in_a_row += 1
            if self._given_up_in_a_row >= _HOPELESS_AFTER:
                return True
        return error.billing or _asks_for_too_long(error)


class _Listener(RequestListener):
    def __init__(self, provider: Provider | None, gate: Gate, ticket: Ticket) -> None:
        self.provider, self._gate, self._ticket = provider, gate, ticket

    def sending(self) -> None:
        with self._gate.changing() as (schedule, _):
            schedule.is_connecting = False

    def responded(self, allowances: Sequence[Allowance]) -> None:
        with self._gate.changing() as (schedule, now):
            schedule.read(self._ticket, allowances, now)


def _asks_for_too_long(error: ProviderError) -> bool:
    return isinstance(error, RateLimitError) and (error.retry_after or 0) > _LONGEST_WAIT


def _may_pass(error: ProviderError) -> bool:
    # OpenAI answers 429 to a request that is larger than a whole minute's tokens.
    is_too_large = error.status == 429 and "request too large" in str(error).lower()
    return error.transient and not is_too_large and not _asks_for_too_long(error)
