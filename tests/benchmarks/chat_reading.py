"""How much a model must read anew in each turn of a long chat.

    python -m tests.benchmarks.chat_reading [--turns N] [--file FILE]
        [--peer PYTHON [--ollama URL MODEL]]

A server with one prefix-cache slot reads whatever does not repeat the start of the request before.
PYTHON has sallm-agent installed. With --ollama, late turns are also replayed there, for seconds.
"""

import argparse
import json
import subprocess
import tempfile
import time
from itertools import pairwise
from os.path import commonprefix
from pathlib import Path

from quoth import Agent, Message, Request, Skill
from quoth.providers import OllamaAPI

from .chat_script import StandIn, script, take_turn

SKILLS = [Skill("sums", "Arithmetic and unit conversion."), Skill("poems", "Poems and lyrics.")]


def quoth(pairs, **options):
    """Each turn's requests, and the numbers of the turns at which history was evicted."""
    turns, evictions = [], []
    model = StandIn(lambda request: turns[-1].append([[m.role, m.text] for m in request.messages]))
    with (
        tempfile.TemporaryDirectory() as folder,
        Agent(provider=model, state_path=Path(folder, "state.db"), **options) as agent,
    ):
        for number, pair in enumerate(pairs):
            turns.append([])
            if take_turn(agent, *pair)["receipt"]["evicted"]:
                evictions.append(number)
    return turns, evictions


def peer(pairs, python):
    command = [python, Path(__file__).with_name("chat_peer.py")]
    done = subprocess.run(
        command, input=json.dumps(pairs), stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout)


def read_anew(turns):
    """Characters a turn."""
    texts = ["".join(f"{role}: {text}\n" for role, text in call) for turn in turns for call in turn]
    pairs = pairwise(["", *texts])
    return sum(len(b) - len(commonprefix([a, b])) for a, b in pairs) / len(turns)  # noqa: RUF071


def seconds(turns, provider):
    """Seconds a turn, with one token written for each request."""
    start = time.perf_counter()
    for call in (call for turn in turns for call in turn):
        provider.turn(Request(tuple(Message(*message) for message in call), max_output_tokens=1))
    return (time.perf_counter() - start) / len(turns)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--file", help="take the words from a conversation file")
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--ollama", nargs=2, metavar=("URL", "MODEL"))
    options = parser.parse_args()
    if options.ollama and not options.peer:
        parser.error("--ollama needs --peer")
    pairs = script(options.turns, options.file)
    ours, evictions = quoth(pairs)
    if options.ollama and len(evictions) < 2:
        parser.error("--ollama needs enough --turns for the history to be evicted twice")
    results = {"sallm-agent": peer(pairs, options.peer)} if options.peer else {}
    results["Quoth, defaults"] = ours
    if not options.ollama:
        results["Quoth, two skills"] = quoth(pairs, skills=SKILLS)[0]
        waterfall, _ = quoth(pairs, skills=SKILLS, extract="waterfall")
        results["Quoth, two skills, waterfall"] = waterfall
    first = read_anew(next(iter(results.values())))
    for name, turns in results.items():
        amount, calls = read_anew(turns), sum(map(len, turns)) / options.turns
        print(f"{name:<30}{amount:>8,.0f} characters{amount / first:>6.2f}x{calls:>6.2f} calls")
    if options.ollama:
        # From one eviction to the next, so that reading the history again is paid for in full.
        cycle, theirs = ours[evictions[-2] : evictions[-1]], results["sallm-agent"]
        url, model = options.ollama
        with OllamaAPI(model, base_url=url, timeout=900) as provider:
            seconds([[[["user", "Load the model."]]]], provider)
            before = seconds(theirs[-2:-1], provider)
            own = seconds(cycle, provider)
            after = seconds(theirs[-1:], provider)
        print(f"sallm-agent, one turn before and one after: {before:.1f} s, {after:.1f} s")
        print(f"Quoth, {len(cycle)} turns: {own:.1f} s a turn, {2 * own / (before + after):.2f}x")


if __name__ == "__main__":
    main()
