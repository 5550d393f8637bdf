"""Memory and open sockets over 10,000 typed calls at a concurrency of 64. Linux only."""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from quoth import prompt
from quoth.providers import OpenAIAPI

from .mock import mock_server

CALLS, CONCURRENCY, EVERY = 10_000, 64, 2_000


class Person(BaseModel):
    name: str
    age: int


@prompt
def extract(text: str) -> Person:
    """Extract the person: {{ text }}"""


@prompt
async def aextract(text: str) -> Person:
    """Extract the person: {{ text }}"""


def sockets():
    count = 0
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            count += os.readlink(descriptor).startswith("socket:")
    return count


def megabytes():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


class Gauge:
    def __init__(self, title):
        print(f"{title}\n  {'calls':>8}{'MB':>8}{'sockets':>9}{'CPU ms/call':>13}")
        self.calls, self.cpu = 0, time.process_time()

    def count(self, person):
        assert person.age == 36
        self.calls += 1
        if self.calls % EVERY == 0:
            before, self.cpu = self.cpu, time.process_time()
            each = (self.cpu - before) / EVERY * 1000
            print(f"  {self.calls:>8}{megabytes():>8.1f}{sockets():>9}{each:>13.2f}", flush=True)


def texts():
    return (f"Person {number} is 36." for number in range(CALLS))


async def with_tasks(provider):
    gauge = Gauge("Async")
    async for person in aextract.map(texts(), provider=provider, concurrency=CONCURRENCY):
        gauge.count(person)


def with_threads(provider):
    gauge = Gauge("Threads")
    for person in extract.map(texts(), provider=provider, concurrency=CONCURRENCY):
        gauge.count(person)


if __name__ == "__main__":
    with mock_server() as url:
        with OpenAIAPI("mock", base_url=f"{url}/v1", api_key="mock") as model:
            asyncio.run(with_tasks(model))
            with_threads(model)
        print(f"Sockets left open: {sockets()}")
