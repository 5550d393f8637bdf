import subprocess
import sys
import textwrap
import time

import pytest

from quoth_store._internal import Database, Schema
from quoth_store.testing import location, postgres_location, postgres_server  # noqa: F401

PRELUDE = """
import os, sys
from quoth_core._internal import SYNC, run_sync
from quoth_store import *
from quoth_store._internal import *

def create_notes(tx):
    tx.define("CREATE TABLE quoth_notes (id {serial}, text TEXT UNIQUE, data {bytes})")

def connect(**options):
    return Database(sys.argv[1], Schema("notes", [create_notes]), **options)

def add(tx, text):
    tx.execute("INSERT INTO quoth_notes (text) VALUES (?)", text)
    tx.wake(text)
"""


def create_notes(tx):
    tx.define("CREATE TABLE quoth_notes (id {serial}, text TEXT UNIQUE, data {bytes})")


class Notes(Database):
    """A database with one table."""

    schema = Schema("notes", [create_notes])

    def __init__(self, place, **options):
        super().__init__(place, self.schema, **options)

    @staticmethod
    def add(tx, text):
        tx.wake(text)
        return tx.value("INSERT INTO quoth_notes (text) VALUES (?) RETURNING id", text)

    def texts(self):
        rows = self.read_sync(lambda tx: tx.tuples("SELECT text FROM quoth_notes ORDER BY id"))
        return [text for (text,) in rows]


@pytest.fixture
def notes():
    return Notes


@pytest.fixture
def db(location):  # noqa: F811
    with Notes(location) as database:
        yield database


@pytest.fixture
def child():
    """Starts a script that has `connect()` and `add`, with pipes of text."""
    started = []

    def start(script, *arguments):
        command = [sys.executable, "-uc", PRELUDE + textwrap.dedent(script), *map(str, arguments)]
        pipe = subprocess.PIPE
        started.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def eventually():
    """Waits for what another process or a server does in its own time."""

    def wait(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait
