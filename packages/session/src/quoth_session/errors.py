"""The errors of a session.

QuothError
└── SessionError (RuntimeError)
    └── TurnLimitError
"""

from quoth_core import QuothError


class SessionError(QuothError, RuntimeError):
    """The session cannot do this in its present state, which is unchanged."""


class TurnLimitError(SessionError):
    """A run made `max_turns` model calls and has no answer yet. It can be resumed."""
