"""What Quoth's other packages need from the store. Users are promised none of it."""

from .copying import copy_database
from .database import Database
from .faults import fault_point
from .locations import Location, display_name, is_url
from .migrations import Schema
from .owner_locks import OwnerLock
from .transaction import Row, Transaction
from .wakeups import Watch

__all__ = [
    "Database",
    "Location",
    "OwnerLock",
    "Row",
    "Schema",
    "Transaction",
    "Watch",
    "copy_database",
    "display_name",
    "fault_point",
    "is_url",
]
