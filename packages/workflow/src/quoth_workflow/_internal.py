"""What Quoth's other packages need from workflows. Users are promised none of it."""

from .errors import MismatchError, RunBusyError, RunNotFoundError
from .history import History, RunInfo, Status, StepInfo
from .suspension import Suspended, SuspendingWorkflow
from .tables import SCHEMA
from .upkeep import delete_run, fork_run, prune_runs

__all__ = [
    "SCHEMA",
    "History",
    "MismatchError",
    "RunBusyError",
    "RunInfo",
    "RunNotFoundError",
    "Status",
    "StepInfo",
    "Suspended",
    "SuspendingWorkflow",
    "delete_run",
    "fork_run",
    "prune_runs",
]
