"""A customer and a reviewer use the service through its routes, with a restart in the middle."""

import re
import sys
import time
from pathlib import Path
from typing import Any

from starlette.testclient import TestClient

from examples.cli import give_up, say
from examples.support_desk.web import create_service
from quoth import Provider, Reply, Request
from quoth.testing import tool_call

COMPLAINT = "The lamp of order 1042 came broken. Please refund 40 euros."
QUESTION = "Which of my things came broken?"


def connect(folder: Path, provider: Provider) -> TestClient:
    """A client of the service, which runs in this process for as long as a `with` block."""
    return TestClient(create_service(folder, provider), "http://localhost", client=("127.0.0.1", 0))


def tour(folder: Path, provider: Provider) -> None:
    with connect(folder, provider) as client:
        ticket = write(client, COMPLAINT)
        if request := wait(client, ticket):
            say("Waiting for approval:", request["message"])
    say("The service is restarted.")
    with connect(folder, provider) as client:
        if request:
            decide(client, request, approve=True)
            deny_the_rest(client, ticket)
        deny_the_rest(client, write(client, QUESTION))
        [order] = client.get("/orders/ada").json()
    say(f"The shop has paid back {order['refunded']} of {order['euros']} euros.")
    if order["refunded"] != order["euros"]:
        give_up("It did not ask for the right refund.")


def write(client: TestClient, message: str) -> str:
    """Open a ticket, and give its address."""
    say("Customer:", message)
    response = client.post("/tickets", json={"customer": "ada", "message": message})
    return f"/tickets/{response.raise_for_status().json()['id']}"


def wait(client: TestClient, address: str) -> Any:
    """The request that a ticket waits for, or None once it has its answer."""
    while (ticket := client.get(address).json())["status"] == "open":
        if requests := client.get("/review/api/requests").json()["requests"]:
            return requests[0]
        time.sleep(0.05)
    if ticket["status"] == "escalated":
        give_up("The ticket was passed to a person.")
    if ticket["status"] == "stalled":
        sys.exit("Error: The ticket is stalled.")
    say("Desk:", ticket["answer"])
    return None


def decide(client: TestClient, request: Any, *, approve: bool) -> None:
    address = f"/review/api/requests/{request['channel']}/reply"
    client.post(address, json={"reply": {"approve": approve}}).raise_for_status()
    say("Approved:" if approve else "Denied:", request["message"])


def deny_the_rest(client: TestClient, ticket: str) -> None:
    while request := wait(client, ticket):
        decide(client, request, approve=False)


def script(request: Request) -> Reply | str:
    """Replies for messages like the two above. Recalled lines stand before a message's own."""
    last = request.messages[-1]
    if last.tool_results:
        return last.tool_results[0]["content"]
    recalled, _, message = last.text.rpartition("\n")
    if wish := re.search(r"order (\d+).*refund (\d+) euros", message):
        return tool_call("refund", order=int(wish[1]), euros=int(wish[2]))
    if broken := re.search(r"The (\w+) of order \d+ came broken", recalled):
        return f"You told us that the {broken[1]} came broken."
    return "The script has no reply to that. For a model, pass --provider and --model."
