"""What Quoth's other packages need from the inbox. Users are promised none of it."""

from typing import Any

from .inbox import Inbox
from .payloads import LARGEST
from .requests import withdraw_run
from .runs import Requester, current_requester
from .tables import ACTIVITY, SCHEMA

RECORDS_ITSELF = (Inbox.request, Inbox.recv)
"""Methods that are steps of the current journal by their own doing."""


def check_reply(reply: Any, schema: dict[str, Any], channel: str) -> None:
    """Raise the `InvalidReplyError` that `Inbox.reply` would, and send nothing."""
    from .schemas import check

    check(reply, schema, channel)


__all__ = [
    "ACTIVITY",
    "LARGEST",
    "RECORDS_ITSELF",
    "SCHEMA",
    "Requester",
    "check_reply",
    "current_requester",
    "withdraw_run",
]
