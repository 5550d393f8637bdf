import asyncio
import threading
from datetime import UTC, date, datetime, timedelta
from typing import Literal

import pytest
from pydantic import BaseModel, Field, ValidationError

import quoth_inbox
from quoth_core import QuothError
from quoth_inbox import (
    AlreadyAnsweredError,
    Inbox,
    InboxError,
    InvalidReplyError,
    RequestWithdrawnError,
    UnknownChannelError,
    listing,
    requests,
)
from quoth_inbox._internal import SCHEMA, InboxRecords
from quoth_inbox.payloads import MAX_PAYLOAD_BYTES
from quoth_store import StoreError
from quoth_store._internal import Database


class Review(BaseModel):
    ok: bool
    note: str = Field("", alias="Note")


def test_the_exports():
    assert quoth_inbox.__all__ == [
        "AlreadyAnsweredError",
        "Delivery",
        "Inbox",
        "InboxError",
        "InboxRequest",
        "InvalidReplyError",
        "Rejection",
        "RequestWithdrawnError",
        "UnknownChannelError",
    ]


async def test_a_request_is_pending_until_its_first_reply(inbox, ask):
    inbox.send(inbox.new_channel(), "not a request")
    first, one = await ask(inbox, {"draft": "A plan"})
    _, two = await ask(inbox, {"draft": "A plan"})
    assert inbox.pending() == [(one, {"draft": "A plan"}), (two, {"draft": "A plan"})]
    inbox.send(one, {"feedback": "More"})
    assert inbox.pending() == [(two, {"draft": "A plan"})]
    assert await first == {"feedback": "More"}


@pytest.mark.parametrize("value", [None, False, "", "a\x00b \ud800 \x1a 🙂", [2**70, 0.1]])
async def test_any_json_goes_both_ways(inbox, ask, value):
    task, channel = await ask(inbox, value, key=f"key {value}")
    await inbox.asend(channel, value, by=f"by {value}")
    assert await task == value
    request = inbox.get(channel)
    assert (request.message, request.reply) == (value, value)
    assert (request.key, request.answered_by) == (f"key {value}", f"by {value}")


async def test_the_schema_the_time_and_the_name_are_kept(inbox, ask):
    task, channel = await ask(inbox, output_type=Review)
    assert inbox.get(channel).schema == Review.model_json_schema()
    assert inbox.reply(channel, Review(ok=True, Note="fine"), by="ada")
    assert await task == Review(ok=True, Note="fine")
    request = inbox.get(channel)
    assert (request.status, request.kind, request.answered_by) == ("answered", "request", "ada")
    assert request.created_at <= request.closed_at <= datetime.now(UTC)


async def test_a_reply_that_misses_the_schema_is_refused_and_the_request_stays_open(inbox, ask):
    _, channel = await ask(inbox, output_type=Review)
    with pytest.raises(InvalidReplyError, match="ok: this field is required"):
        inbox.reply(channel, {"okay": True})
    assert inbox.pending() == [(channel, "draft")]


async def test_each_problem_names_its_field(ask):
    class Form(BaseModel):
        reviews: list[Review]
        extra: Review | None
        due: date
        size: Literal["s", "m"] | None
        name: str = Field(pattern=r"^\p{L}+$")

    bad = {"reviews": [{"ok": 1}], "extra": {}, "due": "soon", "size": "xl" * 999, "name": "é"}
    good = {"reviews": [], "extra": None, "due": "2030-01-02", "size": None, "name": "é"}
    with Inbox(":memory:") as inbox:
        task, channel = await ask(inbox, output_type=Form)
        with pytest.raises(InvalidReplyError) as caught:
            inbox.reply(channel, bad)
        paths = [path for path, _ in caught.value.problems]
        assert paths == [("reviews", 0, "ok"), ("extra", "ok"), ("due",), ("size",)]
        assert len(str(caught.value)) < 600
        inbox.reply(channel, good)
        assert (await task).due == date(2030, 1, 2)


@pytest.mark.parametrize("extra", [{"minimum": None}, {"type": "count"}, {"not": 5}])
async def test_a_request_with_a_malformed_schema_can_be_answered(ask, extra):
    class Form(BaseModel):
        count: int = Field(json_schema_extra=extra)

    with Inbox(":memory:") as inbox:
        task, channel = await ask(inbox, output_type=Form)
        inbox.reply(channel, {"count": 1})
        assert await task == Form(count=1)


async def test_an_invalid_reply_that_was_sent_is_kept_and_reopens_the_request(inbox, ask):
    task, channel = await ask(inbox, key="k", output_type=Review)
    inbox.send(channel, {"okay": True}, by="ada")
    with pytest.raises(ValidationError):
        await task
    request = inbox.get(channel)
    assert (request.status, request.reply, request.answered_by) == ("pending", None, None)
    assert (request.rejection.reply, request.rejection.by) == ({"okay": True}, "ada")
    assert request.rejection.error == "ok: Field required"
    inbox.send(channel, {"ok": False})
    assert await inbox.request("draft", key="k", output_type=Review) == Review(ok=False)


async def test_the_first_answer_stands_and_repeating_it_is_harmless(inbox, ask):
    task, channel = await ask(inbox)
    assert inbox.reply(channel, {"a": 1, "b": 2}, by="ada") is True
    assert inbox.reply(channel, {"b": 2, "a": 1}, by="bob") is False
    with pytest.raises(AlreadyAnsweredError, match="by ada") as caught:
        inbox.send(channel, {"a": True, "b": 2})
    assert isinstance(caught.value, ValueError)
    assert await task == {"a": 1, "b": 2}


async def test_a_key_finds_its_request_after_a_cancellation(inbox, ask):
    task, channel = await ask(inbox, {"a": 1, "b": 2}, key="k")
    task.cancel()
    with pytest.raises(ValueError, match="different message"):
        await inbox.request({"a": 2}, key="k")
    again = [asyncio.create_task(inbox.request({"b": 2, "a": 1}, key="k")) for _ in range(2)]
    await asyncio.sleep(0)
    inbox.send(channel, "yes")
    assert await asyncio.gather(*again) == ["yes", "yes"]
    assert len(inbox.requests(None)) == 1


async def test_an_answer_holds_when_the_folder_is_moved(tmp_path, ask):
    with Inbox(tmp_path / "here" / "q.db") as inbox:
        task, channel = await ask(inbox, key="k")
        task.cancel()
        inbox.reply(channel, "approved")
    (tmp_path / "here").rename(tmp_path / "there")
    with Inbox(tmp_path / "there" / "q.db") as inbox:
        assert await inbox.request("draft", key="k") == "approved"


async def test_withdrawing_ends_the_wait_and_refuses_replies(inbox, ask):
    task, channel = await ask(inbox)
    inbox.withdraw(channel)
    inbox.withdraw(channel)
    with pytest.raises(RequestWithdrawnError):
        await task
    with pytest.raises(RequestWithdrawnError):
        inbox.reply(channel, "late")
    assert [request.channel for request in inbox.requests("withdrawn")] == [channel]


async def test_an_answer_cannot_be_withdrawn(inbox, ask):
    _, channel = await ask(inbox)
    inbox.reply(channel, 1)
    with pytest.raises(AlreadyAnsweredError):
        inbox.withdraw(channel)


def test_a_reply_that_a_withdrawal_overtakes_is_refused(postgres_location, monkeypatch):
    require_pending = requests._require_pending

    def overtake(row, channel):
        require_pending(row, channel)
        db.write_sync(lambda tx: InboxRecords(tx).withdraw_run("run"))

    with Inbox(postgres_location) as inbox, Database(postgres_location, SCHEMA) as db:
        db.write_sync(requests.publish, requests.NewRequest("c", "request", None, "run", "1", None))
        monkeypatch.setattr(requests, "_require_pending", overtake)
        with pytest.raises(RequestWithdrawnError):
            inbox.reply("c", "late")
        assert inbox.get("c").status == "withdrawn"


async def test_pruning_spares_what_is_recent_or_open(inbox, ask):
    (answered, one), (_, two), (waiting, three) = [await ask(inbox) for _ in range(3)]
    inbox.reply(one, 1)
    await answered
    inbox.withdraw(two)
    assert inbox.prune(timedelta(hours=1), pending=True) == 0
    assert inbox.prune(0) == 2
    assert inbox.pending() == [(three, "draft")]
    assert inbox.prune(0, pending=True) == 1
    with pytest.raises(UnknownChannelError, match="pruned"):
        await waiting


async def test_pages_neither_skip_nor_repeat_while_requests_are_answered(inbox, ask):
    channels = [(await ask(inbox, number))[1] for number in range(5)]

    def page(status, after=None):
        after = None if after is None else channels[after]
        return [request.message for request in inbox.requests(status, after=after, limit=2)]

    assert page("pending") == [0, 1]
    for number in (1, 4, 0):
        inbox.reply(channels[number], "done")
    assert page("pending", after=1) == [2, 3]
    assert [page("answered"), page("answered", 4), page("answered", 1)] == [[0, 4], [1], []]
    assert page(None, after=2) == [3, 4]


async def test_closing_ends_a_wait_and_keeps_the_request(inbox, location, ask):
    task, channel = await ask(inbox)
    inbox.close()
    with pytest.raises(StoreError, match="closed"):
        await task
    with Inbox(location, readonly=True) as reader:
        assert reader.pending() == [(channel, "draft")]


def test_one_inbox_serves_several_threads_and_loops(inbox):
    end, got = inbox.new_channel(), []
    receivers = [
        threading.Thread(target=lambda: got.append(asyncio.run(inbox.recv(end)))) for _ in range(3)
    ]
    for number, receiver in enumerate(receivers):
        receiver.start()
        inbox.send(inbox.peer(end), number)
    for receiver in receivers:
        receiver.join()
    assert sorted(got) == [0, 1, 2]


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (object, "cannot be stored"),
        (lambda: float("nan"), "cannot be stored"),
        (lambda: {1, 2}, "made a list"),
        (lambda: nested(101), "100 levels"),
        (lambda: "é" * (MAX_PAYLOAD_BYTES // 2), "the limit is 10,000,000"),
    ],
)
async def test_a_message_that_cannot_be_kept_is_refused(make, words):
    with Inbox(":memory:") as inbox:
        with pytest.raises(InboxError, match=words):
            await inbox.request(make())
        assert inbox.pending() == []


async def test_a_message_at_the_limits_is_kept(inbox):
    end = inbox.new_channel()
    for message in ("x" * (MAX_PAYLOAD_BYTES - 2), [nested(99), []]):
        inbox.send(end, message)
        assert await inbox.recv(inbox.peer(end)) == message


@pytest.mark.parametrize(
    "misuse",
    [
        lambda inbox: Inbox(":memory:", poll_interval=0),
        lambda inbox: Inbox(""),
        lambda inbox: inbox.send("nowhere", 1),
        lambda inbox: inbox.send(None, 1),
        lambda inbox: inbox.send(inbox.new_channel(), 1, by="ada"),
        lambda inbox: inbox.peer("nowhere-a"),
        lambda inbox: inbox.prune(-1),
        lambda inbox: inbox.requests("open"),
        lambda inbox: inbox.requests(limit=-1),
        lambda inbox: inbox.requests(after="nowhere"),
        lambda inbox: asyncio.run(inbox.recv("nowhere-a")),
        lambda inbox: asyncio.run(inbox.request(1, key="")),
        lambda inbox: asyncio.run(inbox.request(1, output_type=threading.Thread)),
    ],
)
def test_misuse_is_an_error_of_ours(misuse):
    with Inbox(":memory:") as inbox:
        with pytest.raises(QuothError):
            misuse(inbox)
        assert inbox.pending() == []


@pytest.mark.parametrize("status", ["pending", "answered"])
@pytest.mark.parametrize(
    ("kind", "run_id", "index"),
    [("review", None, "kind"), (None, "r", "run"), ("review", "r", "run")],
)
def test_a_filter_uses_its_own_index(status, kind, run_id, index):
    def plan(tx):
        rows = tx.rows
        tx.rows = lambda sql, *values: rows(f"EXPLAIN QUERY PLAN {sql}", *values)
        return listing.read_page(tx, listing.Filter(status, None, kind, run_id), None, 50)

    with Database(":memory:", SCHEMA) as db:
        assert f"_by_{index} " in db.read_sync(plan)[0]["detail"]


@pytest.mark.parametrize("status", ["pending", "answered", "withdrawn", None])
def test_a_page_is_read_from_an_index_with_no_scan_or_sort(status):
    def plan(tx):
        rows = tx.rows
        tx.rows = lambda sql, *values: rows(f"EXPLAIN QUERY PLAN {sql}", *values)
        return [
            step["detail"]
            for step in listing.read_page(tx, listing.Filter(status, None, None, None), None, 50)
        ]

    with Database(":memory:", SCHEMA) as db:
        [step] = db.read_sync(plan)
    assert step.startswith("SEARCH")
    assert status is None or "USING INDEX quoth_requests_" in step
