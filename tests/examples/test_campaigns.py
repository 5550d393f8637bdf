"""The FastAPI service, killed with 200 runs under way."""

import signal
import socket
import threading
from collections import Counter
from contextlib import suppress

import httpx2
import pytest
from starlette.testclient import TestClient

from examples.campaigns import create_service
from quoth import App, Inbox
from quoth.testing import ScriptedProvider


def brief(number):
    return {"customer": f"customer {number % 20}", "topic": f"item {number}"}


@pytest.mark.slow
def test_200_runs_that_are_queued_running_and_waiting_survive_a_kill(
    launch, eventually, model_server, tmp_path
):
    asked, has_died = [], threading.Event()

    def model(request):
        asked.append(request.messages[-1].text)
        if len(asked) > 60 and not has_died.is_set():
            has_died.wait(120)
            return ""
        return f"For {request.messages[-1].text.partition(' for ')[2].strip()}"

    def statuses():
        return Counter(run.status for run in app.runs(limit=1000))

    def serve():
        def is_up():
            assert process.poll() is None
            with suppress(httpx2.ConnectError):
                return client.get("/openapi.json").is_success

        process = launch("campaigns", tmp_path, "--port", port, *model_server.options)
        eventually(is_up)
        return process

    def approve_and_look():
        for address, _ in inbox.pending():
            inbox.reply(address, "ok")
        # A run goes back and forth between the other statuses, and can slip past a look at each.
        return len(app.runs("done", limit=200)) == 200

    model_server.script = model
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
    with client, App(tmp_path / "quoth.db") as app, Inbox(tmp_path / "quoth.db") as inbox:
        process = serve()
        for number in range(200):
            assert client.put(f"/campaigns/{number}", json=brief(number)).status_code == 202
        eventually(lambda: len(asked) == 70)
        assert statuses() == {"waiting": 60, "running": 10, "queued": 130}
        process.kill()
        assert process.wait() == -signal.SIGKILL
        has_died.set()

        serve()
        eventually(approve_and_look)
        assert statuses() == {"done": 200}
        shown = client.get("/campaigns/7").json()
        assert shown == {"status": "done", "progress": {"drafts": 1}, "slogan": "For item 7."}
    published = sorted(path.read_text("utf-8") for path in (tmp_path / "published").iterdir())
    assert published == sorted(f"For item {number}." for number in range(200))
    # Only the ten calls that the kill cut short were made again.
    assert Counter(Counter(asked).values()) == {1: 190, 2: 10}


def test_feedback_a_repeated_request_and_bad_ones(tmp_path, eventually):
    provider = ScriptedProvider(["A long slogan.", "Short."])
    service = create_service(tmp_path, provider)
    with TestClient(service) as client, Inbox(tmp_path / "quoth.db") as inbox:
        briefs = [brief(1), brief(1), brief(2), {"customer": "ada", "topic": " "}]
        answers = [client.put("/campaigns/a", json=each).status_code for each in briefs]
        assert (answers, client.get("/campaigns/b").status_code) == ([202, 202, 409, 422], 404)
        for answer in ("Shorter.", "ok"):
            [(address, _)] = eventually(inbox.pending)
            inbox.reply(address, answer)
        eventually(lambda: client.get("/campaigns/a").json()["slogan"] == "Short.")
    assert provider.requests[1].messages[-1].text.endswith("item 1. Shorter.")
