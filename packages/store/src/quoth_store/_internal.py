"""What Quoth's other packages need from the store. Users are promised none of it."""

from .claims import Claim
from .copying import copy_database
from .database import Database
from .faults import fault_hooks, fault_point, kill_at
from .locations import Location, display, is_url
from .migrations import Schema
from .transaction import Row, Transaction
from .wakeups import Watch

__all__ = [
    "Claim",
    "Database",
    "Location",
    "Row",
    "Schema",
    "Transaction",
    "Watch",
    "copy_database",
    "display",
    "fault_hooks",
    "fault_point",
    "is_url",
    "kill_at",
]
