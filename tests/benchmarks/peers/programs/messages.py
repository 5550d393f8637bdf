"""A workflow sends a message to a workflow in another process, and waits for it to come back.

With `echo`, a function starts the far side and returns what tells its address. Without, it returns
the contender, which takes that address.
"""

import asyncio
import random
import threading
import time
import uuid
from importlib import import_module
from statistics import mean

from .steps import launch_dbos

EAGER = 0.01
SECONDS = 0.3


def trips(trip):
    """A round is the mean of the trips that start within `SECONDS`. Each follows a lull."""
    chance = random.Random(0)

    def measure(address):
        deadline, times = time.perf_counter() + SECONDS, []
        while time.perf_counter() < deadline:
            message = uuid.uuid4().hex
            reply, seconds = trip(address, message, chance.uniform(0.05, 0.15))
            assert reply == message, reply
            times.append(seconds)
        return mean(times)

    return measure


def quoth(location, echo, package="quoth", **options):
    library = import_module(package)
    inbox = library.Inbox(location, **options)

    async def send(address, message):
        inbox.send(address, message)

    @library.workflow
    async def answer(address):
        while True:
            message = await inbox.recv(address)
            await send(address, message)

    @library.workflow
    async def ask(address, message, lull) -> tuple[str, float]:
        time.sleep(lull)
        start = time.perf_counter()
        await send(address, message)
        reply = await inbox.recv(address)
        return reply, time.perf_counter() - start

    async def run(function, *arguments):
        async with library.Workflow(location, run_id=uuid.uuid4().hex):
            return await function(*arguments)

    if not echo:
        runner = asyncio.Runner()
        return trips(lambda *arguments: runner.run(run(ask, *arguments)))
    address = inbox.new_channel()
    threading.Thread(target=asyncio.run, args=[run(answer, address)], daemon=True).start()
    return lambda: inbox.peer(address)


def slick(location, echo):
    return quoth(location, echo, "slick")


def slick_eager(location, echo):
    return quoth(location, echo, "slick", poll_interval=EAGER)


def dbos(location, echo, **options):
    from dbos import DBOS

    @DBOS.workflow()
    def answer():
        while True:
            DBOS.send(*DBOS.recv(timeout_seconds=24 * 3600))

    @DBOS.workflow()
    def ask(address, message, lull):
        time.sleep(lull)
        start = time.perf_counter()
        DBOS.send(address, (DBOS.workflow_id, message))
        return DBOS.recv(), time.perf_counter() - start

    # With one executor's id, each process would take the other's workflow for its own.
    launch_dbos(location, executor_id="far" if echo else "near", **options)
    return DBOS.start_workflow(answer).get_workflow_id if echo else trips(ask)


def dbos_eager(location, echo):
    return dbos(location, echo, notification_listener_polling_interval_sec=EAGER)
