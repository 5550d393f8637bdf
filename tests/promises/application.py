"""The program that wrote the samples, and goes on from them. An edit here is an edit to theirs."""

import asyncio
from datetime import date

from pydantic import BaseModel

from quoth import Session, Workflow, prompt, tool, workflow

TOPICS = [("cat", "pet"), ("door", "entrance"), ("live", "moved", "town")]


class Offer(BaseModel):
    item: str
    total: int
    until: date


class Review(BaseModel):
    ok: bool


class TopicEmbedder:
    """Knows a few synonyms, so that a search can find what no word matches."""

    name = "topics"

    def __init__(self):
        self.embedded = []

    def embed_many(self, texts):
        self.embedded += texts
        return [[0.1, *(float(any(w in t for w in words)) for words in TOPICS)] for t in texts]


def price(item: str) -> int:
    """The price of an item."""
    return 40


@tool(needs_approval=True)
def order(item: str) -> str:
    """Order an item."""
    return f"Ordered a {item}."


@prompt(retries=1)
async def offer(wish: str) -> Offer:
    """Make an offer for: {{ wish }}"""


@prompt
async def translate(word: str):
    """Say {{ word }} in French."""


@workflow
async def sell(model, inbox):
    session = Session(model, [price, order], approve=inbox)
    made = await offer("a lamp", session=session)
    [word] = await asyncio.gather(translate(made.item, provider=model))
    try:
        await offer("the moon", provider=model)
    except ValueError:
        await asyncio.sleep(0.01)
    review = await inbox.request(made, output_type=Review)
    return made, word, review, await session.arun("Order it.")


async def sale(location, model, inbox):
    async with Workflow(location, run_id="sale", inputs={"wish": "a lamp"}, version="1"):
        return await sell(model, inbox)
