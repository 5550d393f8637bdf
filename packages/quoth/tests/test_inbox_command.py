import asyncio
import json

import pytest
from pydantic import BaseModel

from quoth_inbox import Inbox
from quoth_store.testing import location, postgres_location  # noqa: F401


class Review(BaseModel):
    ok: bool


@pytest.fixture
def db(location, monkeypatch):  # noqa: F811
    monkeypatch.setenv("QUOTH_DB", location)
    return location


@pytest.fixture
def ask(db):
    """Leaves a request open, and gives its address."""

    async def publish(message, **options):
        with Inbox(db) as inbox:
            before = len(inbox.pending())
            asking = asyncio.create_task(inbox.request(message, **options))
            while len(inbox.pending()) == before:
                await asyncio.sleep(0.001)
            asking.cancel()
            return inbox.pending()[-1][0]

    return lambda message, **options: asyncio.run(publish(message, **options))


def test_a_reviewer_sees_the_schema_is_refused_and_then_answers(quoth, ask, db):
    address = ask({"draft": "A plan"}, output_type=Review)
    listing = quoth("inbox", "list", "--db", db).out
    assert address in listing and "A plan" in listing
    assert '"required": [\n    "ok"' in quoth("inbox", "show", address).out

    refused = quoth("inbox", "reply", address, '{"okay": true}')
    assert (refused.status, refused.out) == (1, "")
    assert "ok: this field is required" in refused.err
    [request] = json.loads(quoth("inbox", "list", "--json").out)
    assert (request["channel"], request["schema"]) == (address, Review.model_json_schema())

    sent = quoth("inbox", "reply", address, '{"ok": true}', "--by", "ada")
    assert sent.out == f"Answered {address}.\n"
    assert "already has this answer" in quoth("inbox", "reply", address, '{"ok":true}').out
    assert "already answered by ada" in quoth("inbox", "reply", address, '{"ok":false}').err
    assert json.loads(quoth("inbox", "show", address, "--json").out)["reply"] == {"ok": True}
    assert quoth("inbox", "list").err == "There are no pending requests.\n"


def test_a_long_list_says_how_to_go_on(quoth, ask):
    first, second = ask(1), ask(2)
    page = quoth("inbox", "list", "--limit", 1)
    assert second not in page.out and f"--after {first}" in page.err
    page = quoth("inbox", "list", "--limit", 1, "--after", first)
    assert second in page.out and page.err == ""


def test_a_message_cannot_command_the_terminal(quoth, ask):
    address = ask("[/etc] \x1b[2J \x00 \ud800", key="\x1b]0;x")
    for arguments in (["list"], ["show", address], ["show", address, "--json"]):
        out = quoth("inbox", *arguments).out
        assert "[/etc] \\u001b[2J" in out and "\x1b" not in out


def test_a_reply_may_be_text_a_file_or_piped(quoth, ask, tmp_path):
    def stored(*arguments, **options):
        sent = quoth("inbox", "reply", ask("draft"), "--json", *arguments, **options)
        return json.loads(sent.out)["reply"]

    (file := tmp_path / "reply.json").write_bytes(b'\xef\xbb\xbf{\r\n"ok": true}\r\n\r\n')
    assert stored("--file", file) == {"ok": True}
    assert stored("--file", "-", "--text", stdin="a\r\né") == "a\né"
    assert stored("--file", "-", "--text", stdin="ok\r\n\r\n") == "ok"
    assert stored("--text", "42") == "42"


@pytest.mark.parametrize(
    ("arguments", "stdin", "words"),
    [
        (["reply", "a", "yes"], "", "--text"),
        (["reply", "a", "NaN"], "", "not JSON"),
        (["reply", "a", "[" * 5000], "", "not JSON"),
        (["reply", "a"], "", "Give the reply once"),
        (["reply", "a", "--file", "-"], "{}".encode("utf-16"), "not UTF-8"),
        (["reply", "a", "1"], "", "no database at"),
        (["list"], "", "no database at"),
        (["prune", "--older-than", "30"], "", "as in 30d"),
        (["prune", "--older-than", "30d"], "", "no database at"),
        (["list", "postgresql://ada:hunter2@db/x?password=hunter2"], "", "postgresql://db/x"),
    ],
)
def test_a_mistake_gets_one_line_and_makes_no_file(quoth, tmp_path, arguments, stdin, words):
    result = quoth("inbox", *arguments, "--db", tmp_path / "typo.db", stdin=stdin)
    assert result.status and words in result.err and result.err.count("\n") == 1
    assert "hunter2" not in result.err
    assert list(tmp_path.iterdir()) == []


def test_pruning_deletes_open_requests_only_when_told(quoth, ask):
    ask("open")
    quoth("inbox", "reply", ask("closed"), "1")
    assert quoth("inbox", "prune", "--older-than", "1h").out == "Deleted 0 items.\n"
    assert quoth("inbox", "prune", "--older-than", "0s").out == "Deleted 1 item.\n"
    pruned = quoth("inbox", "prune", "--older-than", "0s", "--pending", "--json")
    assert json.loads(pruned.out) == {"deleted": 1}
