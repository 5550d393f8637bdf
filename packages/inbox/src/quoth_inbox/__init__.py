"""Durable requests and channels, so that a program can wait for a person."""

from .channels import Delivery
from .errors import (
    AlreadyAnsweredError,
    InboxError,
    InvalidReplyError,
    RequestWithdrawnError,
    UnknownChannelError,
)
from .inbox import Inbox
from .requests import InboxRequest, Rejection

__all__ = [
    "AlreadyAnsweredError",
    "Delivery",
    "Inbox",
    "InboxError",
    "InboxRequest",
    "InvalidReplyError",
    "Rejection",
    "RequestWithdrawnError",
    "UnknownChannelError",
]
