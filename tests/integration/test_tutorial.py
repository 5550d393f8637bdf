"""The tutorial's second half, with real commands and a stand-in for Ollama."""

import json
import re

import httpx
import pytest

from quoth import App
from tests.integration.story import (
    CORRECTIONS,
    ROOT,
    SECOND_HALF,
    Story,
    correction_for,
    read_rows,
    score_in,
    written_tickets,
)
from tests.live.browser_rig import listening


def answer(messages):
    """Finds the order. Of a case, it knows the product only once it has seen all corrections."""
    shown = [json.loads(m["content"]) for m in messages if m["role"] == "assistant"]
    order = re.search(r"\d{4}", messages[-1]["content"])[0]
    products = {row["expected.order"]: row["expected.product"] for row in read_rows("cases.csv")}
    is_taught = all(ticket in shown for ticket in CORRECTIONS)
    product = products.get(order, "tray") if is_taught else "thing"
    return {"order": int(order), "product": product, "problem": "late"}


@pytest.mark.slow
def test_from_a_spreadsheet_to_a_schedule(tmp_path, monkeypatch):
    asked = []

    def ollama(request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        asked.append(body["messages"][-1]["content"])
        message = {"role": "assistant", "content": json.dumps(answer(body["messages"]))}
        reply = {"message": message, "done": True, "prompt_eval_count": 100, "eval_count": 10}
        request.send_response(200)
        request.end_headers()
        request.wfile.write(json.dumps(reply).encode())

    monkeypatch.chdir(tmp_path)
    story = Story("small")
    with listening(ollama) as address:
        monkeypatch.setenv("OLLAMA_HOST", address)
        assert "wait for review: 10." in story.run("quoth map").stderr
        assert [ticket["product"] for ticket in written_tickets()] == ["thing"] * 10
        assert score_in(story.run("quoth eval").stdout) == 44.4  # 20 of 45 fields.

        with story.review_page() as url, httpx.Client(base_url=url, trust_env=False) as page:
            for request in page.get("api/requests").json()["requests"]:
                reply = {"reply": correction_for(request["message"]["arguments"]["message"])}
                page.post(f"api/requests/{request['channel']}/reply", json=reply).raise_for_status()
            report = story.run("quoth eval").stdout
            assert "From 44.4% to 77.8% on 15 cases: 15 better, 0 worse." in report

            story.add_complaint()
            asked.clear()
            with story.running("quoth worker", until="is done") as log:
                assert "The schedule 'sort_mail' is next due at" in log
            first_run = re.search(r"Run '(.+)' is in progress", log)[1]
            timeline = page.get("run", params={"id": first_run}).text
            steps = set(re.findall(r"<b>(.*?)</b>", timeline))
            assert steps == {"Examples for extract", "Model call", "Ask for a review of extract"}
            [waiting] = page.get("api/requests").json()["requests"]

    new = {"order": 1115, "product": "tray", "problem": "late"}
    assert written_tickets() == [*CORRECTIONS, new]
    assert len(asked) == 1 and "wooden trays" in asked[0]
    assert "wooden trays" in waiting["message"]["arguments"]["message"]
    with App("quoth.db") as app:
        assert sum(run.input_tokens for run in app.runs("done")) == 100


def test_the_page_quotes_the_sample_files():
    for name in ("mail.csv", "cases.csv"):
        lines = (ROOT / "examples/sample_mail" / name).read_text("utf-8").splitlines()
        assert "\n".join(lines[:2]) in SECOND_HALF
