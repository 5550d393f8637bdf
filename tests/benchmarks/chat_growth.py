"""Quoth's own time and memory for a turn, at turn 2,000 against turn 200.

    python -m tests.benchmarks.chat_growth [--turns EARLY LATE] [--file FILE]

Each chat has a process of its own, with default settings, the local embedder and no real model.
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

from quoth import Agent

from .chat_script import StandIn, script, take_turn
from .rounds import ROUNDS, compare

TURNS_A_ROUND = 8  # One batch of extraction.


def chat(pipe, turns, file):
    """Talks until the measured turns are centred on `turns`, then does a round when asked."""
    import resource

    measured = (ROUNDS + 1) * TURNS_A_ROUND
    pairs = iter(script(turns + measured, file))
    with (
        tempfile.TemporaryDirectory() as folder,
        Agent(provider=StandIn(), state_path=Path(folder, "state.db")) as agent,
    ):
        for _ in range(turns - measured // 2):
            take_turn(agent, *next(pairs))
        pipe.send(None)
        while pipe.recv():
            start = time.process_time()
            for _ in range(TURNS_A_ROUND):
                take_turn(agent, *next(pairs))
            pipe.send((time.process_time() - start) / TURNS_A_ROUND)
        pipe.send(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def ask(pipe, go_on=True):
    pipe.send(go_on)
    return pipe.recv()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--file", help="take the words from a conversation file")
    parser.add_argument("--turns", type=int, nargs=2, default=(200, 2000))
    options, pipes = parser.parse_args(), {}
    for turns in options.turns:
        pipes[f"turn {turns:,}"], other_end = multiprocessing.Pipe()
        spawn = multiprocessing.get_context("spawn")
        spawn.Process(target=chat, args=(other_end, turns, options.file)).start()
        other_end.close()
    for pipe in pipes.values():
        pipe.recv()
    compare("CPU time of a turn", {name: lambda p=pipe: ask(p) for name, pipe in pipes.items()})
    early, late = (ask(pipe, go_on=False) for pipe in pipes.values())
    print(f"Peak memory (ru_maxrss): {early:,} and {late:,}, {late / early:.2f}x")


if __name__ == "__main__":
    main()
