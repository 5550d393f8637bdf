"""The addresses at which suspended runs wait: those of requests, channels and other runs."""

from quoth_inbox._internal import InboxRecords
from quoth_store._internal import Transaction

from ..errors import WorkflowError
from ..storage.job_tables import RESULT_OF
from . import table as jobs
from .table import Job

_RUN_IS_DELETED = "NOT EXISTS (SELECT 1 FROM quoth_jobs WHERE token = wait.token)"

IS_OVER = f"""{InboxRecords.ready_condition("wait.channel", abandoned=_RUN_IS_DELETED)}
    AND NOT EXISTS (SELECT 1 FROM quoth_jobs
        WHERE token = substr(wait.channel, {len(RESULT_OF) + 1}) AND ended IS NULL)"""
"""SQL that holds for a row `wait` whose run can go on. Its one placeholder is the time."""


def suspend(tx: Transaction, job: Job, channels: list[str], until: float | None) -> None:
    """Have a job woken at a time, or when one of `channels` is ready, as it may be already."""
    for channel in channels:
        if not (
            InboxRecords(tx).has_address(channel)
            or jobs.by_token(tx, channel.removeprefix(RESULT_OF))
        ):
            raise WorkflowError(
                f"The run {job.run_id!r} waits at {channel}, which is not in its own database, so "
                "nothing could wake it. Give the Inbox, and any other App, this App's database."
            )
    tx.execute_many(
        "INSERT INTO quoth_job_waits (run_id, token, queue, channel) VALUES (?, ?, ?, ?)",
        [(job.run_id, job.token, job.queue, channel) for channel in channels],
    )
    jobs.move(tx, job, "waiting", due=until, crashes=0)
    # A reply that came during this attempt was announced before there was a row to find.
    tx.wake(jobs.QUEUE_TOPIC, *channels)


def forget(tx: Transaction, token: str) -> None:
    """Delete a job's waits."""
    tx.execute("DELETE FROM quoth_job_waits WHERE token = ?", token)
