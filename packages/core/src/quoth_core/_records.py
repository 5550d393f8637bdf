"""What other packages need from `records`. It is apart from `_internal` to keep start-up short."""

from .records.conversion import DeclaredType, spelling
from .records.files import RecordFile, with_header
from .records.functions import Inputs, Subject
from .records.identity import ReplyKeys
from .records.names import bare_name
from .records.values import as_data, as_json, as_text, digest, folded, shortened

__all__ = [
    "DeclaredType",
    "Inputs",
    "RecordFile",
    "ReplyKeys",
    "Subject",
    "as_data",
    "as_json",
    "as_text",
    "bare_name",
    "digest",
    "folded",
    "shortened",
    "spelling",
    "with_header",
]
