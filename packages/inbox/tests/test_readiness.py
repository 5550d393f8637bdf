import asyncio
import time

import pytest

from quoth_inbox import InvalidReplyError
from quoth_inbox._internal import SCHEMA, InboxRecords
from quoth_store._internal import Database


@pytest.fixture
def db(location):
    with Database(location, SCHEMA) as database:
        yield database


@pytest.fixture
async def address(inbox):
    """The address of a pending request for a number."""
    asking = asyncio.create_task(inbox.request("How many?", output_type=int))
    while not inbox.pending():
        await asyncio.sleep(0.001)
    yield inbox.pending()[0][0]
    asking.cancel()
    await asyncio.wait([asking])


def exists(db, address):
    return db.read_sync(lambda tx: InboxRecords(tx).has_address(address))


def is_ready(db, address, **options):
    condition = InboxRecords.ready_condition("wait.address", **options)
    sql = f"SELECT 1 FROM (SELECT CAST(? AS TEXT) AS address) wait WHERE {condition}"
    return bool(db.read_sync(lambda tx: tx.value(sql, address, time.time())))


async def test_a_request_is_ready_once_it_is_answered(inbox, db, address):
    assert exists(db, address)
    assert not is_ready(db, address)
    inbox.reply(address, 3)
    assert is_ready(db, address)


async def test_a_channel_is_ready_while_a_message_can_be_taken(inbox, db):
    end = inbox.new_channel()
    assert exists(db, end)
    assert not is_ready(db, end) and is_ready(db, end, abandoned="TRUE")
    inbox.send(inbox.peer(end), "Hello")
    assert is_ready(db, end) and not is_ready(db, inbox.peer(end))
    await inbox.lease(end)
    assert not is_ready(db, end)


def test_nothing_waits_at_an_unknown_address(db):
    assert not exists(db, "gone-a")
    assert is_ready(db, "gone-a")


def test_withdrawing_a_run_needs_no_inbox(location):
    with Database(location) as db:
        db.write_sync(lambda tx: InboxRecords(tx).withdraw_run("run"))
        assert "quoth_requests" not in db.read_sync(lambda tx: tx.tables())


async def test_a_reply_can_be_checked_without_sending_it(inbox, address):
    inbox.get(address).check_reply(3)
    with pytest.raises(InvalidReplyError, match="enter a whole number"):
        inbox.get(address).check_reply("three")
    assert inbox.get(address).status == "pending"
