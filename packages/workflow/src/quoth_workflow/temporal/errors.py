"""What can go wrong between a program and its workers.

QuothError
├── TemporalError
├── RunFailedError
└── RunCancelledError
"""

from quoth_core import QuothError


class TemporalError(QuothError):
    """The Temporal server could not be reached, or refused a request."""


class RunFailedError(QuothError):
    """A run ended with an error, which is the cause of this one if it could be stored."""


class RunCancelledError(QuothError):
    """A run has no result, because it was cancelled."""
