"""Fills a database by running real workflows and an agent, with scripted models."""

import asyncio
from contextlib import suppress
from datetime import date
from typing import Literal

from pydantic import BaseModel, Field

from quoth import Agent, Inbox, Memory, Reply, Session, Usage, Workflow, prompt, tool, workflow
from quoth.testing import ScriptedProvider, tool_call
from quoth_workflow._internal import RunBrowser

DRAFT = (
    "Exports now run in the background, so you can close the tab. We send a link when the file is "
    "ready, and it works for seven days.\n\nSearch finds words inside PDF attachments, and the "
    "calendar no longer skips the first week of a leap year."
)
FACTS = [
    {"quote": "I live in Porto", "topic": "home", "fact": "The user lives in Porto."},
    {"quote": "My cat is Miso", "topic": "cat", "fact": "The user's cat is called Miso."},
    {"quote": "I moved to Graz", "topic": "home", "fact": "The user lives in Graz."},
]


class Review(BaseModel):
    decision: Literal["publish", "revise", "drop"]
    feedback: str | None = Field(None, description="The model gets this for its next draft.")


class Address(BaseModel):
    city: str = Field(min_length=1)
    postcode: str | None = None


class Order(BaseModel):
    accept: bool
    quantity: int = Field(ge=1, le=500)
    discount: float = 0.0
    deliver_on: date | None = None
    currency: Literal["CHF", "DKK", "EUR", "GBP", "JPY", "USD"] = "EUR"
    extras: list[Literal["assembly", "insurance"]] = []
    ship_to: Address | None = None
    labels: dict[str, str] = {}


class SlowModel(ScriptedProvider):
    model = "scripted"

    async def acomplete(self, request):
        text = request.messages[-1].text
        await asyncio.sleep(len(text) / 500)
        return Reply(DRAFT, usage=Usage(len(text), len(DRAFT) // 4))


@prompt
async def summarize(area: str) -> str:
    """Summarize this week's changes to {{ area }}."""


@prompt
async def write_notes(summaries: list[str]) -> str:
    """Write release notes from {{ summaries|length }} summaries. Keep them short and plain."""


async def fetch_changes(area: str) -> dict:
    await asyncio.sleep(len(area) / 200)
    if area == "billing":
        raise ConnectionError("The issue tracker answered 502 Bad Gateway.")
    return {"area": area, "merged": len(area), "breaking": False}


@workflow
async def cover(area: str) -> str:
    await fetch_changes(area)
    return await summarize(area, provider=SlowModel([]))


@workflow
async def release_notes(inbox, areas: list[str], review: bool):
    summaries = await asyncio.gather(*[cover(area) for area in areas])
    draft = await write_notes(summaries, provider=SlowModel([]))
    if review:
        message = {"question": "Publish these release notes?", "version": "4.2", "draft": draft}
        return await inbox.request(message, output_type=Review)
    return None


@tool(needs_approval=True)
def refund(order: str, amount: float, notify_customer: bool) -> str:
    """Pay an order back."""
    return "Refunded."


async def until_asked(inbox, work, ready=lambda: True):
    """Run `work` until it has published a request and is `ready()`, and stop it there."""
    count, task = len(inbox.pending()), asyncio.ensure_future(work)
    while len(inbox.pending()) == count or not ready():
        assert not task.done(), task.result()
        await asyncio.sleep(0.02)
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
    return inbox.pending()[-1][0]


async def _fill_inbox(database):
    async def release(version, areas, review=False):
        async with Workflow(database, run_id=f"release-{version}", inputs={"version": version}):
            await release_notes(inbox, areas, review)

    with Inbox(database) as inbox:
        await release("4.0", ["search"])
        with suppress(ConnectionError):
            await release("4.1", ["billing"])
        with RunBrowser(database) as history:
            third = release("4.2", ["exports", "search", "the calendar"], True)
            await until_asked(inbox, third, lambda: history.runs("waiting"))
        script = [tool_call("refund", order="A-20931", amount=149.5, notify_customer=True)]
        session = Session(ScriptedProvider(script), [refund], approve=inbox)
        await until_asked(inbox, session.arun("Refund order A-20931."))
        quotation = {
            "title": "Accept this quotation for office chairs?",
            "supplier": {"name": "Example Furniture", "verified": True},
            "lines": [
                {"item": "Task chair", "units": 24, "price": 189.0},
                {"item": "Visitor chair", "units": 6, "price": 74.5},
            ],
            "risks": ["Delivery takes six weeks.", "The price holds until the end of the month."],
        }
        await until_asked(inbox, inbox.request(quotation, output_type=Order))
        await until_asked(inbox, inbox.request("What should the next newsletter be about?"))
        answered = await until_asked(inbox, inbox.request("Ship 4.0?", output_type=Review))
        inbox.reply(answered, {"decision": "publish"}, by="release bot")


def weather(city: str) -> str:
    """Today's weather."""
    return f"{city}: 14 °C, light rain"


def _fill_memory(database):
    with Memory(database, scope="travel", embedder=False) as memory:
        for text in (
            "I live in Porto, near the river.",
            "My cat is Miso. She travels badly.",
            "I moved to Graz last month, and I live by the station now.",
        ):
            memory.add(text, session_id="spring")
            memory.add("Noted.", session_id="spring", role="assistant")
        memory.extract(ScriptedProvider([{"facts": FACTS}]))
    script = [
        "You live in Graz.",
        tool_call("weather", city="Graz"),
        "It is 14 °C with light rain.",
    ]
    options = {"scope": "travel", "session_id": "autumn", "embedder": False, "extract": "off"}
    provider = ScriptedProvider(script)
    with Agent([weather], state_path=database, provider=provider, budget=2048, **options) as agent:
        agent.ask("Where do I live?")
        agent.ask("What is the weather where I live?")


def fill(database):
    """Four waiting requests and an answered one, three runs, and a memory."""
    asyncio.run(_fill_inbox(database))
    _fill_memory(database)
