"""A tool conversation, twice: run by a session, then by hand with a restart in the middle."""

import asyncio
import json

from examples.cli import command_line, give_up, open_provider, say
from examples.handbook import search
from quoth import Provider, Session
from quoth.testing import tool_call

SYSTEM = "You work at a bicycle hire. Search the handbook, then answer in one sentence."


async def automatic(provider: Provider, question: str) -> str:
    """`arun` calls the model and its tools in turn, until there is an answer."""
    session = Session(provider=provider, tools=[search], system=SYSTEM)
    answer: str = await session.arun(question, max_turns=5)
    calls = [work for exchange in session.history for work in exchange["work"]]
    if not calls:
        give_up(f"It did not search, and said: {answer}")
    for work in calls:
        say("Tool:", work["request"]["arguments"], "gave", work["result"]["content"])
    return answer


async def by_hand(provider: Provider, question: str) -> str:
    """`acall` makes one model call and runs nothing, so the work can wait in a snapshot."""
    session = Session(provider=provider, tools=[search], system=SYSTEM)
    text, requests = await session.acall(question)
    if not requests:
        give_up(f"It did not search, and said: {text}")
    saved = json.dumps(session.to_dict())
    say("Saved as JSON. Calls pending:", len(requests))

    restored = Session.from_dict(json.loads(saved), provider=provider, tools=[search])
    for result in await restored.resolve_pending():
        say("Restored, and the tool gave:", result["content"])
    text, requests = await restored.acall(f"Now answer, with no more searches: {question}")
    if requests:
        give_up("It asked for another search instead of answering.")
    return text


async def run(provider: Provider) -> None:
    for ask, question in [(automatic, "How much is the deposit?"), (by_hand, "When do you open?")]:
        say("Question:", question)
        say("Answer:", await ask(provider, question))


SCRIPT = [
    tool_call("search", query="deposit"),
    "It is 50 euros for each bike.",
    tool_call("search", query="opens"),
    "We open at 8, except on Mondays.",
]

if __name__ == "__main__":
    with open_provider(command_line(__doc__).parse_args(), SCRIPT) as provider:
        asyncio.run(run(provider))
