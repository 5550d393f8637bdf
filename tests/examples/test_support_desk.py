import asyncio
import re
import socket
from contextlib import suppress

import httpx2
import pytest

from examples.support_desk.shop import Shop
from examples.support_desk.tour import COMPLAINT, QUESTION, connect, script
from quoth import ProviderConnectionError
from quoth.testing import ScriptedProvider, tool_call


@pytest.fixture
def service(tmp_path):
    return lambda model=script: connect(
        tmp_path, model if isinstance(model, ScriptedProvider) else ScriptedProvider(model)
    )


@pytest.fixture
def outcome(eventually):
    """Waits for a ticket to be no longer open."""

    def wait(client, ticket):
        eventually(lambda: client.get(ticket).json()["status"] != "open")
        found = client.get(ticket).json()
        return found["status"], found["answer"]

    return wait


@pytest.fixture
def review(eventually):
    """Waits for a form on the review page, and presses one of its buttons."""

    def press(client, approve="true", **fields):
        form = r'<form [^>]*action="(/review/requests/\w+)"'
        [action] = eventually(lambda: re.findall(form, client.get("/review/").text))
        response = client.post(action, data={"reply.approve": approve, **fields})
        assert response.status_code in (200, 303), response.text

    return press


def write(client, message=COMPLAINT, customer="ada"):
    response = client.post("/tickets", json={"customer": customer, "message": message})
    assert response.status_code == 202
    return f"/tickets/{response.json()['id']}"


def requests(client, status="pending"):
    return client.get("/review/api/requests", params={"status": status}).json()["requests"]


def refunded(client, customer="ada"):
    return client.get(f"/orders/{customer}").json()[0]["refunded"]


@pytest.mark.slow
def test_a_refund_is_approved_on_the_page_after_the_service_was_killed(
    launch, eventually, outcome, review, service, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = launch("support_desk", "--serve", tmp_path, "--port", port)
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:

        def is_up():
            with suppress(httpx2.ConnectError):
                return client.get("/review/").is_success

        eventually(is_up)
        ticket = write(client)
        [request] = eventually(lambda: requests(client))
        assert request["message"] == {"tool": "refund", "arguments": {"order": 1042, "euros": 40}}
    process.kill()
    process.wait()

    provider = ScriptedProvider(script)
    with service(provider) as client:
        assert refunded(client) == 0
        review(client, by="clerk")
        assert outcome(client, ticket) == ("answered", "Refunded 40 euros for order 1042.")
        assert refunded(client) == 40
        assert [found["channel"] for found in requests(client, "all")] == [request["channel"]]
        assert ticket.removeprefix("/tickets/") in client.get("/review/runs").text
    assert len(provider.requests) == 1  # Only for the words after the refund.


def test_a_crash_just_after_paying_does_not_pay_twice(
    service, review, outcome, eventually, monkeypatch
):
    pay, keys = Shop.refund, []

    def pay_and_crash_once(*arguments, key):
        pay(*arguments, key=key)
        keys.append(key)
        if len(keys) == 1:
            asyncio.current_task().cancel()  # Like a kill, this lets the run record nothing more.
            raise asyncio.CancelledError

    monkeypatch.setattr(Shop, "refund", pay_and_crash_once)
    with service() as client:
        ticket = write(client, "For order 1042, refund 15 euros.")
        review(client)
        eventually(lambda: keys)
    with service() as client:
        assert outcome(client, ticket) == ("answered", "Refunded 15 euros for order 1042.")
        assert (refunded(client), len(keys)) == (15, 2)


def test_a_denied_refund_is_not_paid_and_the_model_is_told_why(service, review, outcome):
    with service() as client:
        ticket = write(client)
        review(client, "false", **{"reply.reason": "Send a photo first."})
        assert "Send a photo first." in outcome(client, ticket)[1]
        assert refunded(client) == 0


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("For order 1043, refund 25 euros.", "no order 1043"),
        ("For order 1042, refund 41 euros.", "Only 40 euros"),
    ],
)
def test_approval_cannot_pay_for_anothers_order_or_too_much(
    service, review, outcome, message, words
):
    with service() as client:
        ticket = write(client, message)
        review(client)
        assert words in outcome(client, ticket)[1]
        assert refunded(client) == refunded(client, "bo") == 0


def test_the_model_sees_only_this_customers_orders(service, outcome):
    def model(request):
        return script(request) if request.messages[-1].tool_results else tool_call("orders")

    with service(model) as client:
        answer = outcome(client, write(client, "My orders?", "bo"))[1]
    assert "kettle" in answer and "lamp" not in answer


def test_each_customer_has_a_memory_that_outlasts_a_restart(service, outcome):
    with service() as client:
        outcome(client, write(client, "The lamp of order 1042 came broken."))
    provider = ScriptedProvider(script)
    with service(provider) as client:
        assert "the lamp" in outcome(client, write(client, QUESTION))[1]
        outcome(client, write(client, QUESTION, "bo"))
    assert "lamp" not in repr(provider.requests[-1])


@pytest.mark.parametrize("limit", [100, 8000])
def test_memory_keeps_to_the_providers_limit_on_a_reply(service, outcome, limit):
    provider = ScriptedProvider(["Hello."])
    provider.max_output_tokens = limit
    with service(provider) as client:
        outcome(client, write(client, "Hello?"))
    assert provider.requests[0].max_output_tokens == limit


def test_a_ticket_that_an_outage_stalled_goes_on_at_the_next_start(service, outcome, eventually):
    with service([ProviderConnectionError("Down.")]) as client:
        ticket = write(client, "Hello?")
        assert outcome(client, ticket) == ("stalled", None)
    with service(["Hello."]) as client:
        assert eventually(lambda: client.get(ticket).json()["answer"]) == "Hello."


def test_a_model_that_goes_round_in_circles_is_stopped_for_good(service, outcome):
    provider = ScriptedProvider(lambda _: tool_call("orders"))
    with service(provider) as client:
        ticket = write(client)
        assert outcome(client, ticket) == ("escalated", None)
    with service(provider) as client:
        assert client.get(ticket).json()["status"] == "escalated"
    assert len(provider.requests) == 4


def test_a_second_service_leaves_a_waiting_ticket_to_the_first(
    service, review, outcome, eventually, caplog
):
    with service() as first:
        ticket = write(first)
        eventually(lambda: requests(first))
        with service() as second:
            eventually(lambda: "another process" in caplog.text)
            review(second)
            assert outcome(second, ticket)[0] == "answered"
        assert refunded(first) == 40


def chat(client, text, customer="ada"):
    headers = {"authorization": f"Bearer key-of-{customer}", "x-conversation-id": "1"}
    body = {"model": "support", "messages": [{"role": "user", "content": text}]}
    response = client.post("/chat/v1/chat/completions", json=body, headers=headers)
    return response.raise_for_status().json()["choices"][0]["message"]["content"]


def test_a_refund_in_the_chat_waits_for_the_page_through_a_restart(service, review):
    with service() as client:
        assert "A reviewer has been asked" in chat(client, COMPLAINT)
    with service() as client:
        assert "not passed on" in chat(client, "approve") and refunded(client) == 0
        review(client)
        assert "Refunded" not in chat(client, "Any news?", "bo")
        assert chat(client, "Any news?").startswith("Refunded 40 euros for order 1042.")
        assert refunded(client) == 40


def test_the_chat_needs_a_login_and_recalls_that_customers_tickets(service, outcome):
    with service() as client:
        outcome(client, write(client, "The lamp of order 1042 came broken."))
        assert "the lamp" in chat(client, QUESTION)
        assert "the lamp" not in chat(client, QUESTION, "bo")
        assert client.get("/chat/v1/models").status_code == 403


def test_bad_tickets_are_refused(service):
    with service() as client:
        for customer, message, status in [
            ("ada", " ", 422),
            ("ada", "x" * 2001, 422),
            ("ada", "x" * 50_001, 413),
            ("../bo", "Hello", 422),
        ]:
            body = {"customer": customer, "message": message}
            assert client.post("/tickets", json=body).status_code == status
        assert client.post("/tickets", content="Hello").status_code == 415
        json = {"content-type": "application/json"}
        assert client.post("/tickets", content="{", headers=json).status_code == 422
        assert client.get("/tickets/nothing").status_code == 404
