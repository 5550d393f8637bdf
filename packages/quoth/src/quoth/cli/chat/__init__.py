"""`quoth chat`: an agent in the terminal. Its options are in command.py, its loop in talk.py."""

from .command import app

__all__ = ["app"]
