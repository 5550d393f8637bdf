"""How soon a waiter wakes, what waiting costs, and what a page of requests costs.

python -m tests.benchmarks.inbox [POSTGRES_URL]

The URL names an empty database or schema. Without one, a SQLite file is measured.
"""

import asyncio
import multiprocessing
import random
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from quoth_core._internal import SYNC, run_sync
from quoth_inbox import Inbox
from quoth_inbox._internal import SCHEMA, InboxRecords
from quoth_store._internal import Database

from .rounds import compare, timed

chance = random.Random(0)


def raw_connection(path):
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(
        """PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
        CREATE TABLE IF NOT EXISTS requests (id INTEGER PRIMARY KEY, reply TEXT)"""
    )
    return connection


def answer_by_polling(path):
    connection = raw_connection(path)
    while True:
        connection.execute("UPDATE requests SET reply = 'yes' WHERE reply IS NULL")
        time.sleep(0.1)


def ask_by_polling(connection):
    number = connection.execute("INSERT INTO requests DEFAULT VALUES").lastrowid
    find = "SELECT reply FROM requests WHERE id = ?"
    while not connection.execute(find, [number]).fetchone()[0]:
        time.sleep(0.1)


def answer(location):
    """Watches all activity, as a worker does."""
    inbox = Inbox(location)
    with Database(location, SCHEMA).watch(InboxRecords.TOPIC) as watch:
        while True:
            for channel, _ in inbox.pending():
                inbox.send(channel, "yes")
            run_sync(watch.wait(SYNC))


def after_a_lull(measure):
    def later():
        time.sleep(chance.uniform(0.3, 0.4))
        return measure()

    return later


def round_trips(location, folder):
    spawn = multiprocessing.get_context("spawn").Process
    with (
        closing(raw_connection(folder / "raw.db")) as raw,
        Inbox(location) as inbox,
        asyncio.Runner() as runner,
    ):
        peers = [
            spawn(target=answer_by_polling, args=[folder / "raw.db"], daemon=True),
            spawn(target=answer, args=[location], daemon=True),
        ]
        for peer in peers:
            peer.start()

        def ask():
            runner.run(inbox.request("draft"))

        compare(
            "A request and its reply, between two processes",
            {
                "sqlite3, polling every 0.1 s": after_a_lull(timed(partial(ask_by_polling, raw))),
                "Inbox, after a lull": after_a_lull(timed(ask)),
                "Inbox, 20 in a row": timed(ask, repeat=20),
            },
            rounds=20,
        )
        for peer in peers:
            peer.terminate()
            peer.join()


async def idle_waiters(location):
    with Inbox(location) as inbox:
        waiters = [asyncio.create_task(inbox.request(number)) for number in range(1000)]
        while len(inbox.pending()) < len(waiters):
            await asyncio.sleep(0.5)
        await asyncio.sleep(2)
        shares = []
        for _ in range(10):
            cpu, wall = time.process_time(), time.perf_counter()
            await asyncio.sleep(1)
            shares.append((time.process_time() - cpu) / (time.perf_counter() - wall))
        print(f"1,000 idle waiters: {median(shares):.2%} of a core")
        for channel, message in inbox.pending():
            await inbox.asend(channel, message)
        assert await asyncio.gather(*waiters) == list(range(1000))


def pages(location):
    def fill(tx):
        tx.execute("DELETE FROM quoth_requests")
        tx.execute_many(
            """INSERT INTO quoth_requests (channel, status, kind, created_at, closed_at, message)
                VALUES (?, ?, 'request', ?, ?, '"draft"')""",
            (
                (str(n), "answered" if n % 2 else "pending", n, n if n % 2 else None)
                for n in range(100_000)
            ),
        )
        if tx.kind == "postgres":  # As the server would by itself, within a minute.
            tx.execute("ANALYZE quoth_requests")

    with Database(location, SCHEMA) as db, Inbox(location) as inbox, Inbox(":memory:") as small:
        db.write_sync(fill)
        small._db.write_sync(fill)
        small._db.write_sync(lambda tx: tx.execute("DELETE FROM quoth_requests WHERE id > 100"))

        def page(source, status, after=None):
            assert len(source.requests(status, after=after)) == 50
            return timed(partial(source.requests, status, after=after), repeat=20)

        compare(
            "A page of 50 requests",
            {
                "of 100, SQLite in memory": page(small, "pending"),
                "of 100,000: pending, first": page(inbox, "pending"),
                "of 100,000: pending, near the end": page(inbox, "pending", "99800"),
                "of 100,000: answered, first": page(inbox, "answered"),
                "of 100,000: answered, near the end": page(inbox, "answered", "201"),
            },
        )


def main(url=None):
    with tempfile.TemporaryDirectory() as name:
        location = url or str(Path(name, "inbox.db"))
        with Inbox(location) as inbox:
            if inbox.requests(None):
                sys.exit("That database has requests, which this would answer and delete.")
        round_trips(location, Path(name))
        asyncio.run(idle_waiters(location))
        pages(location)


if __name__ == "__main__":
    main(*sys.argv[1:])
