"""Ordinary async functions that survive a crash."""

from .context import Workflow, idempotency_key
from .decorator import workflow
from .errors import WorkflowError

__all__ = ["Workflow", "WorkflowError", "idempotency_key", "workflow"]
