"""Workflow runs on Temporal workers."""

from typing import TYPE_CHECKING

from . import _lazy

if TYPE_CHECKING:
    from quoth_workflow.temporal import *

_lazy.export(
    __name__,
    {
        "quoth_workflow.temporal": "App Run RunCancelledError RunFailedError TemporalError",
    },
)
