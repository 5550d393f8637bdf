"""A run of small steps in each library. It fails after the last one, and is then resumed."""

import asyncio
import atexit
import sqlite3
import time
import uuid
from contextlib import closing, suppress
from importlib import import_module
from typing import TypedDict


class Interrupted(Exception):
    pass


class Seen:
    """What really ran, whatever the library says."""

    steps = 0
    failing = False


def work(number):
    Seen.steps += 1
    return number * 2


def finish(total):
    if Seen.failing:
        raise Interrupted
    return total


def contest(record, resume):
    """Both take a run's id and its number of steps. `resume` gives the total and its seconds."""
    with closing(sqlite3.connect("")) as file:  # The peers leave this setting as it is.
        assert file.execute("PRAGMA synchronous").fetchone() == (2,), "The default is not FULL."

    def measure(steps):
        run_id, Seen.steps, Seen.failing = uuid.uuid4().hex, 0, True
        start = time.perf_counter()
        with suppress(Interrupted):
            record(run_id, steps)
            raise AssertionError("The run did not fail.")
        recording, recorded, Seen.failing = time.perf_counter() - start, Seen.steps, False
        total, resuming = resume(run_id, steps)
        assert (recorded, Seen.steps, total) == (steps, steps, steps * (steps - 1))
        return {"step": recording / steps, "resume": resuming}

    return measure


def with_seconds(function):
    def timed(*arguments):
        start = time.perf_counter()
        return function(*arguments), time.perf_counter() - start

    return timed


def quoth(location, package="quoth"):
    library, runner = import_module(package), asyncio.Runner()

    async def double(number: int) -> int:
        return work(number)

    @library.workflow
    async def count(steps) -> int:
        total = 0
        for number in range(steps):
            total += await double(number)
        return finish(total)

    async def enter(run_id, steps):
        async with library.Workflow(location, run_id=run_id):
            return await count(steps)

    def run(run_id, steps):
        return runner.run(enter(run_id, steps))

    return contest(run, with_seconds(run))


def quoth_open(location):
    """Something else in the process keeps the database open, as langgraph and dbos keep theirs."""
    from quoth import Inbox

    atexit.register(Inbox(location).close)
    return quoth(location)


def slick(location):
    return quoth(location, "slick")


def checkpointer(location):
    if "://" not in location:
        from langgraph.checkpoint.sqlite import SqliteSaver

        return SqliteSaver(sqlite3.connect(location, check_same_thread=False))

    import psycopg
    from langgraph.checkpoint.postgres import PostgresSaver

    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": psycopg.rows.dict_row}
    saver = PostgresSaver(psycopg.connect(location, **options))
    saver.setup()
    return saver


def langgraph(graph):
    def invoke(value, run_id, steps):
        config = {"configurable": {"thread_id": run_id}, "recursion_limit": steps + 10}
        return graph.invoke(value, config, durability="sync")["total"]

    return contest(
        lambda run_id, steps: invoke({"steps": steps, "done": 0, "total": 0}, run_id, steps),
        with_seconds(lambda run_id, steps: invoke(None, run_id, steps)),
    )


def langgraph_graph(location):
    """It stores the state after each step, so resuming reads one checkpoint and replays nothing."""
    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        steps: int
        done: int
        total: int

    def double(state):
        return {"done": state["done"] + 1, "total": state["total"] + work(state["done"])}

    graph = StateGraph(State).add_node(double).add_edge(START, "double")
    graph.add_node("finish", lambda state: {"total": finish(state["total"])})
    graph.add_conditional_edges(
        "double", lambda s: "double" if s["done"] < s["steps"] else "finish"
    )
    return langgraph(graph.compile(checkpointer(location)))


def langgraph_tasks(location):
    """A task's result is written in the background, so the next may start before it is safe."""
    from langgraph.func import entrypoint, task

    double = task(work)

    @entrypoint(checkpointer(location))
    def count(state):
        return {"total": finish(sum(double(number).result() for number in range(state["steps"])))}

    return langgraph(count)


def launch_dbos(location, **options):
    from dbos import DBOS

    url = location if "://" in location else f"sqlite:///{location}"
    DBOS(config={"name": "peers", "system_database_url": url, "log_level": "CRITICAL", **options})
    DBOS.launch()


def dbos(location):
    from dbos import DBOS, SetWorkflowID

    double = DBOS.step()(work)

    @DBOS.workflow()
    def count(steps):
        start = time.perf_counter()
        return finish(sum(map(double, range(steps)))), time.perf_counter() - start

    def record(run_id, steps):
        with SetWorkflowID(run_id):
            count(steps)

    def resume(run_id, steps):
        # A failed run goes on as a fork, by way of a polled queue. Only its body is timed.
        return DBOS.fork_workflow(run_id, steps + 1).get_result(polling_interval_sec=0.2)

    launch_dbos(location)
    return contest(record, resume)
