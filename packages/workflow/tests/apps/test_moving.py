"""An app moves from its file to Temporal with runs that are open."""

import asyncio

import pytest

from quoth_core import CredentialsError
from quoth_inbox._internal import SCHEMA as INBOX
from quoth_store._internal import copy_database
from quoth_workflow import RunFailedError, workflow
from quoth_workflow._internal import SCHEMA, RunBrowser


def define(rig):
    async def check_the_key(name):
        if name == "failed" and not rig.temporal:
            raise CredentialsError("No.")

    @rig.app.entry
    @workflow
    async def order(name: str) -> str:
        await rig.do(f"{name} first")
        await check_the_key(name)
        if name == "running":
            await rig.hold("held")
        elif name == "asking":
            await rig.inbox.request("Ok?")
        elif name == "sleeping":
            await asyncio.sleep(4)
        elif name == "parent":
            await (await rig.app.run(order, "asking").start("asking")).result()
        return await rig.do(f"{name} last")

    rig.app.schedule(order, "0 0 1 1 *", inputs={"name": "scheduled"})
    return order


@pytest.mark.parametrize("any_engine", ["temporal"], indirect=True)
async def test_open_runs_go_on_after_a_copy_with_no_further_call(on_a_file, rig):
    old, order = on_a_file, define(on_a_file)
    await old.work()
    for name in ("done", "failed", "running", "parent", "sleeping"):
        await old.start(order, name, id=name)
    await old.until(lambda: "held" in old.calls and old.inbox.pending())
    await old.in_state("waiting", 3)
    await old.stop()
    await old.start(order, "queued", id="queued", priority=100)
    await old.start(order, "delayed", id="delayed", delay=2)
    copy_database(old.location, rig.location, {"inbox": INBOX, "workflow": SCHEMA}.__getitem__)

    order = define(rig)
    rig.gate.set()
    await rig.work()
    [(address, _)] = old.inbox.pending()
    rig.inbox.reply(address, "ok")
    with pytest.raises(RunFailedError, match="CredentialsError"):
        await rig.result(rig.app.run(order, "failed"))
    await rig.app.run(order, "failed").retry()
    names = ["done", "failed", "running", "parent", "asking", "sleeping", "queued", "delayed"]
    for name in names:
        assert await rig.result(rig.app.run(order, name)) == f"{name} last"
    steps = [call for call in old.calls + rig.calls if not call.startswith("held")]
    assert sorted(steps) == sorted(f"{name} {step}" for name in names for step in ("first", "last"))
    with RunBrowser(rig.location) as new, RunBrowser(old.location) as file:
        assert new.schedules() == file.schedules() != []
