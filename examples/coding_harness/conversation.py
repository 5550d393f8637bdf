"""A conversation in a file: a session's snapshot, as JSON."""

import json
from pathlib import Path
from typing import Any

from examples.coding_harness.files import write_whole
from examples.coding_harness.view import Note, View, call_note, result_note
from quoth import Session


def load(path: Path | None, **options: Any) -> Session:
    """The conversation in `path`, or a new one. The options are those of `Session`."""
    if path is None or not path.exists():
        return Session(**options)
    try:
        return Session.from_dict(json.loads(path.read_bytes()), **options)
    except ValueError as error:
        raise OSError(f"{path} is not a saved conversation: {error}") from error


def save(path: Path | None, session: Session) -> None:
    if path is not None:
        write_whole(path, json.dumps(session.to_dict()))


def recap(session: Session, view: View) -> None:
    """Show what was said before."""
    for exchange in session.history:
        if exchange["context"]:
            view.show(Note("task", exchange["context"].partition("\n")[0]))
        view.write(exchange["text"])
        for work in exchange["work"]:
            view.show(call_note(work["request"]))
            if work["result"]:
                view.show(result_note(work["result"]))
