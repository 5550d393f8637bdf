"""Prompt chaining: each prompt works on the last one's result, with a check in between."""

import re

from pydantic import BaseModel

from examples.cli import command_line, give_up, open_provider, say
from examples.prompts import template
from quoth import Provider, prompt


class Complaint(BaseModel):
    order: int
    problem: str
    wish: str


class UnknownOrderError(Exception):
    """The first link named an order that the letter does not."""


class Chain:
    def __init__(self, provider: Provider) -> None:
        self.provider = provider

    @prompt(template=template("chaining/extract.j2"), retries=1)
    def extract(self, letter: str, *, generated: Complaint) -> Complaint:
        """The gate: a made-up number stops the chain before it reaches the customer."""
        if generated.order not in map(int, re.findall(r"\d+", letter)):
            raise UnknownOrderError(f"The letter does not mention order {generated.order}.")
        return generated

    @prompt
    def reply(self, complaint: Complaint) -> str:
        """Write a shop's apology to a customer, in two sentences.
        Order: {{ complaint.order }}
        Problem: {{ complaint.problem }}
        They want: {{ complaint.wish }}
        """

    @prompt
    def subject(self, reply: str) -> str:
        """Write only a subject line, of at most six words, for this email: {{ reply }}"""

    def run(self, letter: str) -> tuple[Complaint, str, str]:
        """What each link gave: the complaint, the reply and its subject."""
        complaint = self.extract(letter, provider=self.provider)
        reply = self.reply(complaint, provider=self.provider)
        return complaint, reply, self.subject(reply, provider=self.provider)


LETTER = "The bike of order 4417 had a flat tire, and we lost the morning. I would like a refund."
SCRIPT = [
    Complaint(order=4417, problem="a flat tire", wish="a refund"),
    "We are sorry about the flat tire on order 4417. We have passed on your wish for a refund.",
    "Your flat tire, order 4417",
]

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("letter", nargs="?", help="a complaint that has an order number")
    args = parser.parse_args()
    with open_provider(args, None if args.letter else SCRIPT) as provider:
        try:
            complaint, reply, subject = Chain(provider).run(args.letter or LETTER)
        except UnknownOrderError as error:
            give_up(error)
    say("Extracted:", complaint)
    say("Reply:", reply)
    say("Subject:", subject)
