"""`quoth map --batch`, through the real SDKs: no stop loses a batch, or pays for a row twice."""

import csv
import itertools
from functools import partial
from pathlib import Path

import pytest

import quoth_providers_api
from quoth_bulk import batches, map_file
from quoth_core import ArgumentError, JournalError
from quoth_providers_api import Batched
from quoth_store.testing import location, postgres_location, spawn  # noqa: F401
from tests.integration.batch_program import QUICK, WORDS, api, measure, shout
from tests.integration.batch_server import CANCELLED
from tests.integration.test_batched import server  # noqa: F401
from tests.integration.test_batched_durably import lengths

# ruff: noqa: F811

CALL_COST = 0.0015  # 1,000 tokens in and 100 out, at half of $2 and $10 for a million.


@pytest.fixture
def run(server, monkeypatch, tmp_path):
    """Maps a function over words through batches, and gives each row's result or else its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(quoth_providers_api, "Batched", partial(Batched, **QUICK))

    def run(function, words, kind="openai", **options):
        Path("in.csv").write_text("\n".join(["word", *words]))
        with api(kind, server.url) as model:
            options = {"provider": model, "batch": True} | options
            run.summary = map_file(function, "in.csv", "out.csv", **options)
        return results(Path("out.csv")) if run.summary.is_written else None

    return run


def results(path):
    return [row["result"] or row["error"] for row in csv.DictReader(path.read_text().splitlines())]


def leave_a_batch(run, server, words, **options):
    """Start the job, and have it end while its batch is under way."""
    server.faults.append(("GET .*batch_", 401, False))
    with pytest.raises(JournalError, match="Start again"):
        run(shout, words, **options)


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_row_that_expires_or_is_asked_again_goes_in_a_further_batch(run, server, kind):
    server.answer = lengths()
    assert run(measure, WORDS, kind) == list("33340")
    assert server.sizes == [4, 1, 1] and run.summary.cost == pytest.approx(5 * CALL_COST)
    assert run(measure, WORDS, kind) == list("33340") and len(server.sizes) == 3


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_the_parts_of_a_large_round_are_at_the_vendor_at_once(run, server, kind, monkeypatch):
    monkeypatch.setattr(batches, "_MAX_CALLS", 2)
    server.holds, add = True, server.add

    def end_none_before_the_third(*arguments):
        server.holds = len(server.batches) < 2
        return add(*arguments)

    server.add, server.answer = end_none_before_the_third, lengths()
    assert run(measure, ["late", "bad", "a", "bad", "bb", "ccc"], kind) == list("401023")
    assert server.sizes == [2, 2, 1, 1, 1] and set(server.billed.values()) == {1}
    assert (run.summary.calls, run.summary.cost) == (6, pytest.approx(6 * CALL_COST))


def test_parts_for_which_the_account_has_no_room_go_again_later(run, server, monkeypatch):
    monkeypatch.setattr(batches, "_MAX_CALLS", 4)
    server.most_enqueued = 5
    assert run(shout, "abcdefghijkl") == list("ABCDEFGHIJKL")
    assert list(server.billed.values()) == [1] * 12


def test_the_same_request_again_gets_a_new_reply(run, server):
    def vote(word: str, provider):
        return "".join(shout(word, provider=provider) for _ in range(3))

    numbers = itertools.count(1)
    server.answer = lambda _: str(next(numbers))
    assert run(vote, ["a"]) == ["123"]


def test_a_failed_row_is_submitted_again_by_the_next_start(run, server):
    strict = measure.with_options(retries=0)
    answers = {"a": "1", "b": "no", "c": (400, "Bad.")}
    server.answer = lambda prompt: answers[prompt.rpartition("<")[2][0]]
    run(strict, "abc", limit=3)
    assert (run.summary.succeeded, run.summary.failed) == (1, 2)
    server.answer = lambda _: "2"
    assert run(strict, "abc") == ["1", "2", "2"] and server.sizes == [3, 2]


@pytest.mark.parametrize("batch", [True, False])
def test_a_batch_that_was_left_is_collected_with_or_without_the_flag(run, server, batch, location):
    leave_a_batch(run, server, "abc", database=location)
    assert run(shout, "b", batch=batch, database=location, limit=1) == ["B"]
    assert run(shout, "cba", batch=batch, database=location) == ["C", "B", "A"]
    assert server.sizes == [3] and run.summary.cost == pytest.approx(2 * CALL_COST)


def test_without_the_flag_what_a_cancelled_batch_left_is_asked_directly(run, server):
    leave_a_batch(run, server, "ab")
    server.answer = {"a": "A", "b": CANCELLED}.get
    first, second = run(shout, "ab", batch=False)
    assert first == "A" and "There is no POST /v1/responses" in second and server.sizes == [2]


def test_a_batch_that_no_row_needs_any_more_is_warned_of_once(run, server, caplog):
    leave_a_batch(run, server, "abc")
    for _ in range(2):
        assert run(shout, "ad") == ["A", "D"]
    assert caplog.text.count("No row needs 2 of the calls") == 1 and server.sizes == [3, 1]


@pytest.mark.parametrize("part", [3, 1000])
def test_batches_keep_to_the_cost_limit(run, server, part, monkeypatch):
    monkeypatch.setattr(batches, "_MAX_CALLS", part)
    words = [f"{number:04000}" for number in range(30)]
    run(shout, words, max_cost=10.5 * CALL_COST)
    assert (run.summary.succeeded, run.summary.not_done, sum(server.sizes)) == (10, 20, 10)
    assert "allows no more calls" in run.summary.stopped
    assert run(shout, words, max_cost=1) == words and sum(server.sizes) == 30


def test_a_batched_model_needs_the_flag(run, server):
    with api("openai", server.url) as model, pytest.raises(ArgumentError, match="needs --batch"):
        run(shout, "a", provider=Batched(model), batch=False)
    assert not server.log


KILLED = """
import asyncio, os, sys
from functools import partial
import quoth_providers_api
from quoth_bulk import map_file
from quoth_store.faults import kill_at
from tests.integration.batch_program import QUICK, api, ashout, clients, measure

quoth_providers_api.Batched = partial(quoth_providers_api.Batched, **QUICK)
kind, url = sys.argv[1:]
with api(kind, url, client=clients()) as model:  # Or each fork would import the SDK again.
    asyncio.run(ashout("a", provider=quoth_providers_api.Batched(model)))
print("ready", flush=True)
for line in sys.stdin:
    point, folder = line.split(maxsplit=1)
    if (child := os.fork()) == 0:
        os.chdir(folder.strip())
        kill_at(int(point))
        model = api(kind, url, client=clients())
        map_file(measure, "in.csv", "out.csv", provider=model, batch=True)
        os._exit(0)
    print(os.waitpid(child, 0)[1], flush=True)
"""


def kill_and_resume(server, spawn, tmp_path, kind, points):
    """Kill the job at each of `points` until it survives, and return the number of kills.

    The points are before and after each request to the vendor, and each commit.
    """
    child = spawn(KILLED, kind, server.url)
    child.stdout.readline()

    def status(point, folder):
        print(point, folder, file=child.stdin, flush=True)
        return int(child.stdout.readline())

    for kills, point in enumerate(points):
        server.reset()
        server.answer = lengths()
        (folder := tmp_path / str(point)).mkdir()
        (folder / "in.csv").write_text("\n".join(["word", *WORDS]))
        first = status(point, folder)
        assert (first, status(0, folder)) in [(9, 0), (0, 0)], point
        assert results(folder / "out.csv") == list("33340"), point
        for batch in server.batches.values():
            server.end(batch)  # One that was lost would be paid for all the same.
        assert list(server.billed.values()) == [1] * 5, point
        if not first:
            return kills
    return len(points)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "first"), [("openai", 4), ("anthropic", 7)])
def test_a_kill_neither_loses_a_batch_nor_pays_twice(server, spawn, tmp_path, kind, first):
    assert kill_and_resume(server, spawn, tmp_path, kind, range(first, 25, 6)) >= 3
