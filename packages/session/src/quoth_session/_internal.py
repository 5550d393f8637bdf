"""What Quoth's other packages need from session. Users are promised none of it."""

from .events import RunEvent
from .loop import RESUME, Run
from .session import Session
from .work import Save

__all__ = ["RESUME", "Run", "RunEvent", "Save", "save_with"]


def save_with(session: Session, save: Save) -> None:
    """Have `save` commit each entry from now on. A tool runs only once its intent is committed.

    The entries are those of a snapshot, so `Session.from_dict` restores from them. A call that
    was started and has no result is then reported as possibly done.
    """
    session._work.save, session._work.saved = save, session._mark()
