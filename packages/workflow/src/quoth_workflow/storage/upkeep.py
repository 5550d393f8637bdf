"""Deletes and prunes runs. Each of these blocks."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from quoth_core._internal import SYNC, run_sync
from quoth_inbox._internal import InboxRecords
from quoth_store._internal import Database, OwnerLock, Transaction

from ..errors import RunBusyError, RunNotFoundError
from .job_tables import ON_A_WORKER, QUEUE_TOPIC, RESULT_OF
from .runs import find_run, own
from .tables import delete_steps

_IS_NEEDED = """SELECT 1 FROM quoth_jobs job LEFT JOIN quoth_jobs parent
    ON parent.run_id = job.parent WHERE job.run_id = ?
    AND (job.ended IS NULL OR parent.state NOT IN ('done', 'cancelled'))"""


def prune_runs(db: Database, older_than: float, *, unfinished: bool = False) -> list[str]:
    """Delete the runs that were done or cancelled that many seconds ago, and give their ids.

    A child stays while its parent may yet ask for its result. With `unfinished`, every run of that
    age goes, unless it has an owner.
    """
    old = (
        "updated < ?"
        if unfinished
        else "updated < ? AND status IN ('done', 'partial', 'cancelled')"
    )
    before, deleted = time.time() - older_than, []
    rows = db.read_sync(lambda tx: tx.tuples(f"SELECT id FROM quoth_runs WHERE {old}", before))
    for (run_id,) in rows:
        try:
            if delete_run(db, run_id, before, keep_needed=not unfinished):
                deleted.append(run_id)
        except (RunBusyError, RunNotFoundError):
            continue
    return deleted


def delete_run(
    db: Database, run_id: str, before: float | None = None, keep_needed: bool = False
) -> bool:
    """Delete a run, unless it changed after `before` or is to be kept. Return whether it went."""

    def delete(tx: Transaction) -> bool:
        row = find_run(tx, run_id)
        # It may have been resumed just now. A step that is committed alone does not set `updated`.
        recent = "SELECT 1 FROM quoth_steps WHERE run = ? AND ended >= ? LIMIT 1"
        if before is not None and (
            row["updated"] >= before or tx.value(recent, row["token"], before)
        ):
            return False
        if keep_needed and tx.value(_IS_NEEDED, run_id):
            return False
        job = tx.row("SELECT state, worker FROM quoth_jobs WHERE run_id = ?", run_id)
        if job and job["state"] in ON_A_WORKER and job["worker"] in alive:
            raise RunBusyError(f"A worker has the run {run_id!r}. Cancel it first.")
        tx.wake(RESULT_OF + row["token"], QUEUE_TOPIC)
        delete_steps(tx, row["token"])
        tx.execute("DELETE FROM quoth_runs WHERE id = ?", run_id)
        InboxRecords(tx).withdraw_run(run_id)
        return True

    with _owning(db, run_id) as owner_lock:
        alive = run_sync(db.held_owner_locks(SYNC))
        return db.write_sync(
            delete, lock=owner_lock.name, owner_lock=owner_lock, point="workflow.delete"
        )


@contextmanager
def _owning(db: Database, run_id: str) -> Iterator[OwnerLock]:
    owner_lock = run_sync(own(SYNC, db, run_id))
    try:
        yield owner_lock
    finally:
        run_sync(db.release_owner_lock(SYNC, owner_lock))
