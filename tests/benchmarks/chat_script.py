"""The long chat that the agent's benchmarks share, and a stand-in for its model."""

import json
import random
from itertools import cycle
from pathlib import Path

from quoth import Provider, Reply

SUBJECTS = {
    "garden": "tomatoes compost seedlings hedge greenhouse slugs roses watering soil harvest",
    "trip": "Lisbon ferry hostel passport luggage museum timetable beach tickets mountains",
    "project": "deadline database migration review customer budget prototype release tests meeting",
    "kitchen": "sourdough risotto oven recipe lentils spices dinner market knives leftovers",
    "band": "rehearsal guitar drummer chorus concert amplifier lyrics studio audience tempo",
    "training": "marathon intervals knee shoes stretching coach pace hills recovery swimming",
    "family": "sister birthday grandmother wedding nephew visit letters holiday photos school",
    "flat": "landlord heating balcony neighbours paint shelves rent plumber windows moving",
}
SENTENCES = [
    "I spent most of {day} on the {0} and the {1}, which took {n} minutes.",
    "The {0} turned out better than the {1}, at least for the {subject}.",
    "Do you think the {0} should come before the {1} on {day}?",
    "It might help to ask {name} about the {0} before changing the {1}.",
    "{name} said that the {0} would cost about {n} euros with the {1}.",
    "There is still some doubt about the {0}, so the {subject} has to wait.",
]
NAMES = ["Ana", "Bo", "Chidi", "Dana", "Emre", "Farah", "Gus", "Hana"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def script(turns, file=None):
    """Pairs of a 25-word message and a 30-word reply: generated, or cut from a file of chats."""
    if file:
        chats = json.loads(Path(file).read_bytes())
        words = cycle(word for chat in chats for t in chat["turns"] for word in t["text"].split())
    else:
        words = _generated(random.Random(0))
    return [
        [" ".join(next(words) for _ in range(count)) for count in (25, 30)] for _ in range(turns)
    ]


def _generated(chance):
    while True:
        subject = chance.choice(list(SUBJECTS))
        for _ in range(chance.randint(8, 24)):
            yield from (
                chance.choice(SENTENCES)
                .format(
                    *chance.sample(SUBJECTS[subject].split(), 2),
                    subject=subject,
                    name=chance.choice(NAMES),
                    day=chance.choice(DAYS),
                    n=chance.randint(5, 400),
                )
                .split()
            )


class StandIn(Provider):
    """Answers with `reply`, keeps the skill, and finds one fact in each batch of messages."""

    structured = "native"

    def __init__(self, on_request=lambda request: None):
        self.reply = ""
        self._on_request = on_request

    def complete(self, request):
        self._on_request(request)
        if not request.schema:
            return Reply(self.reply)
        if "facts" not in request.schema["properties"]:
            return Reply('{"skill": "converse", "action": "keep", "goal": ""}')
        quote = " ".join(request.messages[-1].text.split()[-8:])
        fact = {"quote": quote, "fact": quote, "topic": " ".join(quote.split()[:2])}
        return Reply(json.dumps({"facts": [fact]}))


def take_turn(agent, message, reply):
    """One turn, and the extraction that it starts, as when the user takes a while to type."""
    agent.provider.reply = reply
    result = agent.ask(message)
    agent._extractor._ended.result()
    if failed := [note for note in result["receipt"]["fallbacks"] if "dropped" not in note]:
        raise SystemExit(failed[0])
    return result
