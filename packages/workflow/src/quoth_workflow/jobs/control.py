"""Cancels, retries, forks and deletes runs through the database alone, so with no `App` at hand.

Workers see the change there. Those on Temporal pass it on.
"""

import json

from quoth_core._internal import SYNC, Driver, run_sync
from quoth_inbox._internal import InboxRecords
from quoth_store._internal import Database, Location, Transaction

from ..errors import RunCancelledError, WorkflowError
from ..storage.forks import fork_run
from ..storage.job_tables import ON_A_WORKER
from ..storage.runs import check_run_id, find_run, own
from ..storage.tables import SCHEMA
from ..storage.upkeep import delete_run, prune_runs
from . import table as jobs
from . import waits
from .entries import Inputs
from .table import Job

_OVERDUE = json.dumps({"type": "TimeoutError", "message": "its deadline passed"})


class RunControl:
    """Changes the runs of a database that exists. Each method opens it, and blocks."""

    def __init__(self, database: Location) -> None:
        self._location = database

    def _open(self) -> Database:
        return Database(self._location, SCHEMA, create=False)

    def cancel(self, run_id: str) -> bool:
        """Cancel a run that an `App` has started, and its children. Return False if it was done."""
        with self._open() as db:
            return run_sync(cancel(SYNC, db, db.read_sync(jobs.find, run_id)))

    def retry(self, run_id: str) -> bool:
        """Queue a run that an `App` has started and that has failed. Return False for any other."""
        with self._open() as db:
            job: Job = db.write_sync(
                retry, run_id, 0, lock=jobs.lock_name(run_id), point="job.retry"
            )
        return job.state == "failed"

    def fork(self, run_id: str, step: int | None, new_id: str | None = None) -> str:
        """Copy a run, to redo it from a `step` or with None what failed. Return the new id."""
        if new_id is not None:
            check_run_id(new_id)
        with self._open() as db:
            return fork_run(db, run_id, step, new_id)

    def start_fork(self, fork_id: str) -> None:
        """Queue a fork with the entry, inputs and priority of the run that it was made from."""

        def start(tx: Transaction) -> None:
            fork = find_run(tx, fork_id)
            if fork["status"] != "forked" or jobs.select(tx, "run_id = ?", fork_id):
                raise WorkflowError(
                    f"The run {fork_id!r} is not a fork that has yet to be started."
                )
            source = jobs.find(tx, fork["forked_from"])
            inputs = Inputs(jobs.read_column(tx, source, "inputs"), fork["inputs"], source.key)
            new = jobs.NewJob(fork_id, source.entry, None, inputs, source.queue, source.priority)
            new = new._replace(send_after=_to_tell_temporal(source, 0))
            jobs.insert(tx, new, fork["token"], fork["created"])

        with self._open() as db:
            db.write_sync(start, lock=jobs.lock_name(fork_id), point="job.start")

    def delete(self, run_id: str) -> None:
        """Delete a run that nobody is working on, and withdraw its requests in this database."""
        with self._open() as db:
            delete_run(db, run_id)

    def prune(self, older_than: float, *, unfinished: bool = False) -> list[str]:
        """Delete the runs that ended that many seconds ago, or all that old. Return their ids."""
        with self._open() as db:
            return prune_runs(db, older_than, unfinished=unfinished)


def _to_tell_temporal(job: Job, when: float) -> float | None:
    return None if job.queue == jobs.EMBEDDED else when


def retry(tx: Transaction, run_id: str, send_after: float) -> Job:
    """Queue a job again if it has failed, and return it as it was."""
    job = jobs.find(tx, run_id, to_change=True)
    if job.state == "cancelled":
        raise RunCancelledError(
            f"The run {run_id!r} was cancelled. `quoth runs fork` can keep its steps."
        )
    if job.state == "failed":
        jobs.reopen(tx, job, send_after=_to_tell_temporal(job, send_after))
    return job


async def cancel(driver: Driver, db: Database, job: Job, *, if_overdue: bool = False) -> bool:
    """End a job that is not done, with the runs under it that are open. It may be repeated.

    Their requests are withdrawn, and their workers can record no more.
    """

    def mark(tx: Transaction) -> list[Job]:
        root = jobs.by_token(tx, job.token, to_change=True)
        if root is None or root.state == "done" or (if_overdue and not root.is_overdue):
            return []
        ending = [root, *(child for child in _descendants(tx, root) if child.is_open)]
        for each in ending:
            if each.state != "cancelled":
                reason = _OVERDUE if if_overdue and each is root else None
                jobs.end(tx, each, "cancelled", reason, send_after=_to_tell_temporal(each, 0))
            waits.forget(tx, each.token)
            InboxRecords(tx).withdraw_run(each.run_id)
            _close_run(tx, each)
        tx.wake(jobs.ENDINGS_TOPIC)
        return ending

    cancelled = await db.write(driver, mark, lock=jobs.lock_name(job.run_id), point="job.cancel")
    for each in cancelled:
        if each.state in (*ON_A_WORKER, "cancelled"):
            lock = await own(driver, db, each.run_id, steal=True)
            await db.release_owner_lock(
                driver,
                lock,
                also=lambda tx: _close_run(tx, each),  # noqa: B023
                point="job.stop",
            )
    return bool(cancelled)


def _descendants(tx: Transaction, root: Job) -> list[Job]:
    found = [root]
    for job in found:
        children = jobs.select(tx, "parent = ?", job.run_id, to_change=True)
        # A run that began in a plain `Workflow` can be started by its own child.
        found += [child for child in children if child.token != root.token]
    return found[1:]


def _close_run(tx: Transaction, job: Job) -> None:
    waiting = "UPDATE quoth_steps SET state = 'cancelled' WHERE run = ? AND state = 'waiting'"
    tx.execute(waiting, job.token)
    tx.execute(
        "UPDATE quoth_runs SET status = 'cancelled', error = ? WHERE id = ? AND token = ?",
        jobs.read_column(tx, job, "outcome"),
        job.run_id,
        job.token,
    )
