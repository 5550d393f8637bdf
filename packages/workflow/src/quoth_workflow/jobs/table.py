"""A job's row, and the queries that take it from one state to the next.

    delayed ─► queued ─► running ─► done, or failed until it is retried
                 ▲         │ ▲
                 │         │ └─► resting
                 └─────────┴───► waiting, or delayed before another try

Any state but `done` can become `cancelled`. `storage/job_tables.py` describes each.
"""

import json
import os
import time
from collections import Counter
from dataclasses import dataclass, fields, replace
from itertools import starmap
from typing import Any, NamedTuple

from quoth_inbox._internal import InboxRecords
from quoth_store._internal import Transaction

from ..codec.arguments import difference
from ..errors import MismatchError, RunNotFoundError
from ..storage.job_tables import ON_A_WORKER, OPEN, QUEUED, RESULT_OF, JobState
from ..storage.job_tables import QUEUE_TOPIC as QUEUE_TOPIC
from ..storage.runs import start_run, update_run
from ..storage.tables import SCHEMA, delete_steps
from .entries import Entry, Inputs

EMBEDDED = ""
"""The `queue` of the embedded engine. On Temporal it is the namespace and the task queue."""
ENDINGS_TOPIC = "job endings"
"""Woken when a job is cancelled, or gets a deadline."""

LIMITS_LOCK = "job limits"
"""The writes that count the runs in progress take turns on this."""
IS_ON_A_WORKER = f"state IN {ON_A_WORKER}"

_RUN_STATUS = dict.fromkeys(QUEUED, "queued") | {
    "waiting": "suspended",
    "failed": "failed",
    "cancelled": "cancelled",
}


@dataclass(frozen=True)
class Job:
    """A job as it was read. Its `token` tells it from a deleted run that had the same id."""

    run_id: str
    token: str
    entry: str
    queue: str | None
    state: JobState
    priority: int
    key: str
    queued: float
    due: float | None
    deadline: float | None
    send_after: float | None
    """Unless Temporal has been told of the job's state, the time at which a worker tells it."""
    worker: str | None
    turn: float
    """Grows with each attempt, so that an earlier one can write no more."""
    crashes: int

    @property
    def is_open(self) -> bool:
        """Whether it has yet to end."""
        return self.state in OPEN

    @property
    def is_overdue(self) -> bool:
        """Whether it is open after its deadline."""
        return self.is_open and self.deadline is not None and self.deadline <= time.time()

    @property
    def address(self) -> str:
        """The topic that its end wakes, and the address at which other runs wait for that."""
        return RESULT_OF + self.token


class NewJob(NamedTuple):
    """A job that is about to be stored."""

    run_id: str
    entry: str
    version: str | None
    inputs: Inputs
    queue: str | None
    priority: int = 0
    due: float | None = None
    deadline: float | None = None
    parent: str | None = None
    send_after: float | None = None


_COLUMNS = ", ".join(field.name for field in fields(Job))


def lock_name(run_id: str) -> str:
    """Return what the writes to one job take turns on."""
    return f"job {run_id}"


def _locking(tx: Transaction, to_change: bool) -> str:
    return " FOR UPDATE" if to_change and tx.kind == "postgres" else ""


def select(tx: Transaction, where: str, *values: object, to_change: bool = False) -> list[Job]:
    """Return the jobs that meet a condition. With `to_change`, nobody else can until the commit."""
    sql = f"SELECT {_COLUMNS} FROM quoth_jobs WHERE {where}{_locking(tx, to_change)}"
    return list(starmap(Job, tx.tuples(sql, *values)))


def by_token(tx: Transaction, token: str, *, to_change: bool = False) -> Job | None:
    """Return a job, or None if its run has been deleted."""
    return next(iter(select(tx, "token = ?", token, to_change=to_change)), None)


def find(tx: Transaction, run_id: str, *, to_change: bool = False) -> Job:
    """Return the job of a run that has been started."""
    if found := select(tx, "run_id = ?", run_id, to_change=to_change):
        return found[0]
    raise RunNotFoundError(
        f"The run {run_id!r} has not been started through an App, or was deleted. "
        "See `quoth runs list`."
    )


def read_column(tx: Transaction, job: Job, column: str) -> Any:
    """Return one column, such as `inputs` or `outcome`, which are too large to read each time."""
    return tx.value(f"SELECT {column} FROM quoth_jobs WHERE token = ?", job.token)


def update(tx: Transaction, job: Job, **columns: object) -> None:
    """Change columns of a job's row."""
    settings = ", ".join(f"{column} = ?" for column in columns)
    tx.execute(f"UPDATE quoth_jobs SET {settings} WHERE token = ?", *columns.values(), job.token)


def move(tx: Transaction, job: Job, state: JobState, **columns: object) -> None:
    """Put a job into `state`, and keep its run's status in step."""
    left_behind = {"due": None} | ({} if state in ON_A_WORKER else {"worker": None})
    update(tx, job, **left_behind | columns, state=state)
    if status := _RUN_STATUS.get(state):
        # A fork accepts another version for as long as its status says that it is one.
        tx.execute(
            "UPDATE quoth_runs SET updated = ?, status = CASE WHEN status = 'forked' "
            "AND ? = 'queued' THEN status ELSE ? END WHERE id = ?",
            time.time(),
            status,
            status,
            job.run_id,
        )


def add(tx: Transaction, new: NewJob) -> Job:
    """Store a job, or check that the one on record is the same."""
    run_id, previews = new.run_id, new.inputs.previews
    started = tx.tuples("SELECT entry, started_with FROM quoth_jobs WHERE run_id = ?", run_id)
    if not started:
        # A run that began in a plain `Workflow` need not have named its inputs.
        tx.execute(
            "UPDATE quoth_runs SET inputs = ? WHERE id = ? AND inputs = ''", previews, run_id
        )
        run = start_run(tx, run_id, previews, new.version)
        update_run(tx, run_id, status="queued")
        insert(tx, new, run["token"], run["created"])
    elif (was := started[0]) != (new.entry, previews):
        how = f"the entry {was[0]!r}" if was[0] != new.entry else "other inputs"
        detail = "" if was[0] != new.entry else f": {difference(was[1], previews)}"
        raise MismatchError(f"The run {run_id!r} was started with {how}{detail}. Use a new run_id.")
    return find(tx, run_id)


def insert(tx: Transaction, new: NewJob, token: str, created: float) -> None:
    """Store the job of a run that exists."""
    row = {
        "run_id": new.run_id,
        "token": token,
        "entry": new.entry,
        "queue": new.queue,
        "state": "queued" if new.due is None else "delayed",
        # A parent in another database is no parent here.
        "parent": new.parent and tx.value("SELECT id FROM quoth_runs WHERE id = ?", new.parent),
        "priority": new.priority,
        "key": new.inputs.key,
        "created": created,
        "queued": time.time(),
        "due": new.due,
        "deadline": new.deadline,
        "send_after": new.send_after,
        "started_with": new.inputs.previews,
        "inputs": new.inputs.packed,
    }
    marks = ", ".join("?" * len(row))
    tx.execute(f"INSERT INTO quoth_jobs ({', '.join(row)}) VALUES ({marks})", *row.values())
    tx.wake(QUEUE_TOPIC, *([] if new.deadline is None else [ENDINGS_TOPIC]))


def give_to(tx: Transaction, job: Job, worker: str, turn: float, **columns: Any) -> Job:
    """Begin an attempt, and return the job as that attempt has it."""
    move(tx, job, "running", worker=worker, turn=turn, **columns)
    return replace(job, state="running", worker=worker, turn=turn, **columns)


def has_turn(tx: Transaction, job: Job, *, to_change: bool = False) -> bool:
    """Return whether the attempt that was given `job` may still write."""
    sql = (
        f"SELECT 1 FROM quoth_jobs WHERE token = ? AND turn = ? AND {IS_ON_A_WORKER} "
        f"AND (deadline IS NULL OR deadline > ?){_locking(tx, to_change)}"
    )
    return bool(tx.value(sql, job.token, job.turn, time.time()))


def was_taken_away(tx: Transaction, job: Job) -> bool:
    """Return whether a job has since been cancelled, deleted, or given to a later attempt."""
    now = by_token(tx, job.token)
    return now is None or now.state == "cancelled" or now.turn > job.turn


def running_keys(tx: Transaction, entry: Entry) -> Counter[str]:
    """Count the runs of an entry that are in progress, by their key, if it has a limit."""
    if not (entry.concurrency or entry.key_concurrency):
        return Counter()
    running = "SELECT key FROM quoth_jobs WHERE state = 'running' AND queue = ? AND entry = ?"
    return Counter(key for (key,) in tx.tuples(running, EMBEDDED, entry.name))


def end(tx: Transaction, job: Job, state: JobState, outcome: str | None, **columns: object) -> None:
    """Store how a job ended, for whoever awaits it. The outcome is JSON: a result, or an error."""
    move(tx, job, state, outcome=outcome, ended=time.time(), **columns)
    if state != "done":
        error = outcome and json.loads(outcome)
        summary = error and json.dumps({"type": error["type"], "message": error["message"]})
        update_run(tx, job.run_id, error=summary)
    tx.wake(job.address, QUEUE_TOPIC)


def reopen(tx: Transaction, job: Job, **columns: object) -> None:
    """Queue a job that has failed. A deadline that has passed no longer holds."""
    now = time.time()
    deadline = job.deadline if job.deadline and job.deadline > now else None
    counts = {"failures": 0, "pauses": 0, "crashes": 0}
    changes = {"outcome": None, "ended": None, "queued": now, "deadline": deadline}
    move(tx, job, "queued", **changes, **counts, **columns)
    update_run(tx, job.run_id, error=None)
    tx.wake(QUEUE_TOPIC, ENDINGS_TOPIC)


def begin_anew(tx: Transaction, job: Job, inputs: Inputs) -> None:
    """Give a run other inputs, no steps, and idempotency keys that it has not used before."""
    unanswered = "SELECT channel FROM quoth_steps WHERE run = ? AND state <> 'done'"
    for (address,) in tx.tuples(f"{unanswered} AND channel IS NOT NULL", job.token):
        InboxRecords(tx).withdraw_run(job.run_id, address)
    delete_steps(tx, job.token)
    update_run(
        tx,
        job.run_id,
        inputs=inputs.previews,
        status="running",
        keys_of=os.urandom(8).hex(),
        format=len(SCHEMA.migrations),
        patches=None,
    )
    update(tx, job, inputs=inputs.packed, key=inputs.key, failures=0, pauses=0, crashes=0)


def count(tx: Transaction, job: Job, column: str) -> int:
    """Add one to a job's `failures`, `pauses` or `crashes`. A finished step resets all three."""
    done = tx.value("SELECT count(*) FROM quoth_steps WHERE run = ? AND state = 'done'", job.token)
    tx.execute(
        "UPDATE quoth_jobs SET failures = 0, pauses = 0, crashes = 0, counted_after = ? "
        "WHERE token = ? AND counted_after <> ?",
        done,
        job.token,
        done,
    )
    adding = f"UPDATE quoth_jobs SET {column} = {column} + 1 WHERE token = ? RETURNING {column}"
    return int(tx.value(adding, job.token))
