"""Runs on many machines: Temporal queues, places, retries and times them, and Postgres records."""

from quoth_core._internal import require

require("temporalio", "temporal")

from .app import App  # noqa: E402
from .errors import RunCancelledError, RunFailedError, TemporalError  # noqa: E402
from .runs import Run  # noqa: E402

__all__ = ["App", "Run", "RunCancelledError", "RunFailedError", "TemporalError"]
