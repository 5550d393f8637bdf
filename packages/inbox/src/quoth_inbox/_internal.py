"""What Quoth's other packages need from the inbox. Users are promised none of it."""

from .payloads import MAX_PAYLOAD_BYTES
from .records import InboxRecords
from .reply_schema import ReplySchema
from .requester import current_requester
from .tables import SCHEMA

__all__ = ["MAX_PAYLOAD_BYTES", "SCHEMA", "InboxRecords", "ReplySchema", "current_requester"]
