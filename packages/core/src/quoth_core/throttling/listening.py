"""The seam through which a transport tells a `Throttle` about the requests of one call."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Protocol

from .buckets import Allowance


class RequestListener(Protocol):
    """Hears of the requests of `provider`, which must then not try any of them again itself."""

    provider: Any

    @staticmethod
    def current() -> "RequestListener | None":
        """Return the listener of the call in progress, if it goes through a throttle."""
        return request_listener.get()

    def sending(self) -> None:
        """Note that the client is ready, and the request leaves."""

    def responded(self, allowances: Sequence[Allowance]) -> None:
        """Note what a response's headers say about the limits."""


request_listener: ContextVar[RequestListener | None] = ContextVar("quoth_listener", default=None)
