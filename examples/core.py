"""Three plain functions: a typed summary, a conversation, and an answer from documents."""

from pydantic import BaseModel, Field

from examples.cli import command_line, open_provider, say
from examples.handbook import HANDBOOK, retrieve
from examples.prompts import template
from quoth import Provider, prompt


class Summary(BaseModel):
    headline: str
    points: list[str] = Field(min_length=1, max_length=3)


@prompt(template=template("summarize.j2"), retries=1)
def summarize(document: str) -> Summary:
    """The return annotation is the schema that the model is given."""


@prompt(template=template("chat.j2"))
def chat(messages: list[dict[str, str]]) -> str:
    """The conversation is an argument, so the caller decides what is in it."""


@prompt(template=template("answer.j2"))
def answer(question: str, documents: dict[str, str]) -> str:
    """The caller finds the documents, by any means."""


def run(provider: Provider) -> None:
    """Call each function once, and print what it gives."""
    summary = summarize(f"{HANDBOOK['prices']} {HANDBOOK['deposit']}", provider=provider)
    say("Summary:", summary.headline)
    for point in summary.points:
        say("-", point)

    messages = [
        {"role": "user", "content": "I have booked a cargo bike."},
        {"role": "assistant", "content": "It will be ready for you."},
        {"role": "user", "content": "Which kind of bike did I book?"},
    ]
    say("Chat:", chat(messages, provider=provider))

    question = "On which day is the shop closed?"
    say("Answer:", answer(question, retrieve(HANDBOOK, question), provider=provider))


SCRIPT = [
    Summary(headline="What a bike costs", points=["14 or 32 euros a day", "50 euros of deposit"]),
    "You booked a cargo bike.",
    "The shop is closed on Mondays.",
]

if __name__ == "__main__":
    with open_provider(command_line(__doc__).parse_args(), SCRIPT) as provider:
        run(provider)
