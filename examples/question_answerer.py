"""A class that owns its conversation, with prompt functions as methods."""

import asyncio

from examples.cli import command_line, open_provider, say
from examples.prompts import template
from quoth import Provider, prompt


class QuestionAnswerer:
    """Answers one question at a time. Its template reads `instance.history`."""

    def __init__(self) -> None:
        self.history: list[dict[str, str]] = []

    @prompt(template=template("question_answerer/answer.j2"))
    async def ask(self, question: str, *, generated: str) -> str:
        """The body runs only after a reply, so a failed call leaves the history as it was."""
        self.history.append({"role": "user", "content": question})
        self.history.append({"role": "assistant", "content": generated})
        return generated

    @prompt(template=template("critique.j2"))
    async def critique(self, answer: str) -> str:
        """Find an answer's weak point. This is no part of the conversation."""


async def run(provider: Provider) -> None:
    answerer = QuestionAnswerer()
    for question in ("What is the capital of France?", "Which river runs through it?"):
        say("Question:", question)
        say("Answer:", answer := await answerer.ask(question, provider=provider))
    say("Critique:", await answerer.critique(answer, provider=provider))
    say("Messages in the history:", len(answerer.history))


SCRIPT = ["Paris.", "The Seine.", "It does not say which city it is about."]

if __name__ == "__main__":
    with open_provider(command_line(__doc__).parse_args(), SCRIPT) as provider:
        asyncio.run(run(provider))
