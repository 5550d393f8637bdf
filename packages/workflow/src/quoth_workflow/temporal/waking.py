"""Tells Temporal of replies, and of other changes whose makers know only the database.

A suspended run leaves a row for each address that it waits at, and the row stays until Temporal
has taken the signal. Every worker looks for the rows that are ready, so none has to be up at the
moment of a reply, and none is special.
"""

import asyncio
import time

from temporalio.service import RPCError, RPCStatusCode

from quoth_core._internal import ASYNC
from quoth_inbox._internal import InboxRecords
from quoth_store._internal import Transaction

from ..jobs import table as jobs
from ..jobs.attempts import Workplace
from ..jobs.table import Job
from ..jobs.waits import IS_OVER
from ..jobs.worker import repeat
from .definition import WAKE
from .errors import TemporalError
from .sending import BATCH, Sender, lease, mark_sent, take_unsent
from .servers import RPC_TIMEOUT

_IDLE = 2.0
"""Seconds between looks while nothing is announced, as a lease that runs out is not."""
_LEAST_REST, _REST_PER_LOOK = 0.02, 9

_TAKE = f"""UPDATE quoth_job_waits SET taken_until = ? WHERE id IN (
    SELECT id FROM quoth_job_waits wait WHERE queue = ? AND taken_until < ? AND {IS_OVER}
    ORDER BY id LIMIT ? FOR UPDATE OF wait SKIP LOCKED) RETURNING id, run_id, token"""

Wait = tuple[int, str, str]


def take_ready(tx: Transaction, queue: str) -> list[Wait]:
    """Return waits that are over. Other workers leave them alone for as long as a signal takes."""
    now = time.time()
    return tx.tuples(_TAKE, lease(), queue, now, now, BATCH)


def _forget(tx: Transaction, ids: list[int], sent: list[Job]) -> None:
    mark_sent(tx, sent)
    # A row that is locked is being deleted by its run, which may be waiting for one of the others.
    tx.execute(
        "DELETE FROM quoth_job_waits WHERE id IN "
        "(SELECT id FROM quoth_job_waits WHERE id = ANY(?) FOR UPDATE SKIP LOCKED)",
        ids,
    )


async def wake_runs(place: Workplace, sender: Sender, queue: str) -> None:
    """Signal the runs of a queue as their waits end, and send its unsent jobs, until cancelled."""
    db, log = place.db, place.log

    def take(tx: Transaction) -> tuple[list[Wait], list[Job]]:
        return take_ready(tx, queue), take_unsent(tx, queue, list(place.entries))

    async def signal(run_id: str, token: str) -> str | None:
        try:
            await sender.handle(run_id, token).signal(WAKE, rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                log.warning("Run %r cannot be woken for now: %s", run_id, error)
                return None
        return token

    async def send(job: Job) -> Job | None:
        try:
            await sender.send(job)
        except TemporalError as error:
            log.warning("Run %r will be sent to Temporal later: %s", job.run_id, error)
            return None
        return job

    async def look() -> float:
        started = time.monotonic()
        ready, unsent = await db.write(ASYNC, take, lock=f"wake {queue}", point="temporal.take")
        # Looks take turns, so the more workers and waits there are, the longer each rests.
        rest = min(max((time.monotonic() - started) * _REST_PER_LOOK, _LEAST_REST), 10)
        runs = {(run_id, token) for _, run_id, token in ready}
        told = set(await asyncio.gather(*(signal(*run) for run in runs)))
        sent = list(filter(None, await asyncio.gather(*map(send, unsent))))
        ids = [number for number, _, token in ready if token in told]
        if ids or sent:
            lock = f"woken {ids[0] if ids else sent[0].token}"
            await db.write(ASYNC, _forget, ids, sent, lock=lock, point="temporal.woken")
        if max(len(ready), len(unsent)) >= BATCH:
            return 0
        await asyncio.sleep(rest)
        return _IDLE

    with db.watch(InboxRecords.TOPIC, jobs.QUEUE_TOPIC, poll_interval=_IDLE) as watch:
        await repeat(place, watch, look, "wake waiting runs")
