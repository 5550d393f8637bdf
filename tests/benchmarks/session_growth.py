"""A session's memory and snapshot after 200 and 2,000 tool turns, each with a result of 1 KB.

python -m tests.benchmarks.session_growth
"""

import gc
import json
import tracemalloc
from functools import partial

from quoth import Provider, Reply, Session

from .rounds import compare, timed

SIZES = (200, 2_000)


class Caller(Provider):
    """Unlike the scripted provider, it keeps no request."""

    def __init__(self, turns):
        self.turns = turns

    def complete(self, request):
        turn = len(request.messages) // 2
        call = {"id": f"call_{turn}", "name": "read", "arguments": {"page": turn}}
        return Reply("Done.") if turn == self.turns else Reply("", (call,))


def read(page: int) -> str:
    """Read a page."""
    return str(page).ljust(1_000, "x")


def converse(turns):
    session = Session(provider=Caller(turns), tools=[read])
    session.run("Read on.", max_turns=turns + 1)
    return session


def memory(turns):
    tracemalloc.start()
    session = converse(turns)
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(session.history) == turns + 1
    return held


def save_and_restore(session):
    return Session.from_dict(json.loads(json.dumps(session.to_dict())))


def main():
    sessions = {f"{turns} turns": converse(turns) for turns in SIZES}
    in_bytes = {"rounds": 1, "unit": "MB", "scale": 1e-6}  # Sizes do not vary between rounds.
    compare("Memory", {f"{turns} turns": partial(memory, turns) for turns in SIZES}, **in_bytes)
    sizes = {name: lambda s=s: len(json.dumps(s.to_dict())) for name, s in sessions.items()}
    compare("Snapshot", sizes, **in_bytes)
    times = {name: timed(partial(save_and_restore, s)) for name, s in sessions.items()}
    compare("Save and restore", times)


if __name__ == "__main__":
    main()
