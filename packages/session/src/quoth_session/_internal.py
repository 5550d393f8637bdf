"""What Quoth's other packages need from session. Users are promised none of it."""

from .events import RunEvent
from .loop import Run
from .session import Session
from .work import INTERRUPTED, Save

__all__ = ["INTERRUPTED", "Run", "RunEvent", "Save", "save_with"]


def save_with(session: Session, save: Save) -> None:
    """Have `save` commit each tool call. A tool runs only once its intent is committed.

    So a stored call that has no result is possibly done, which `INTERRUPTED` says to a model.
    """
    session._work.save = save
