"""The one Temporal workflow: it has a run attempted, and holds it while it waits.

Temporal replays this code against the histories of open runs. So a change to the activities and
timers that it starts needs a new `WORKFLOW` name, with this class kept beside the new one.
"""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import is_cancelled_exception

WORKFLOW, ATTEMPT, CANCEL, WAKE = "quoth.run.1", "quoth.attempt", "quoth.cancel", "wake"

# Workers cache no workflow, and replay a history for each event in it. So histories stay short.
_WAITS_PER_HISTORY = 10
_YEAR = timedelta(days=365)
_BACK_OFF = RetryPolicy(maximum_interval=timedelta(minutes=2))


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    """Its arguments name a job. No input, result, message or URL passes through it."""

    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        """Something that the run waits for has come. One too many costs only a replay."""
        self._woken = True

    @workflow.run
    async def run(self, run_id: str, token: str, timeout: float) -> None:
        """Attempt the run until it ends."""

        async def execute(name: str, **options: Any) -> Any:
            return await workflow.execute_activity(
                name, args=[run_id, token, timeout], retry_policy=_BACK_OFF, **options
            )

        try:
            for _ in range(_WAITS_PER_HISTORY):
                self._woken = False  # Before the attempt, since a signal can overtake its end.
                waiting = await execute(
                    ATTEMPT,
                    start_to_close_timeout=_YEAR,
                    heartbeat_timeout=timedelta(seconds=timeout),
                )
                if waiting is None:
                    return
                await self._wait(waiting["until"])
        except (Exception, asyncio.CancelledError) as error:
            if is_cancelled_exception(error):
                await execute(CANCEL, start_to_close_timeout=timedelta(minutes=1))
            raise
        # The next history begins with an attempt, so it needs no signal that came to this one.
        workflow.continue_as_new(args=[run_id, token, timeout])

    async def _wait(self, until: float | None) -> None:
        seconds = None
        if until is not None:  # At least a second, in case the server's clock is ahead.
            seconds = min(max(until - workflow.time(), 1), _YEAR.total_seconds())
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._woken, timeout=seconds)
