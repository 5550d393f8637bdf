"""Retrieval-augmented answering: find documents, answer from them, and check what is cited."""

import sys
from collections.abc import Mapping

from pydantic import BaseModel, Field

from examples.cli import command_line, give_up, open_provider, say
from examples.handbook import HANDBOOK, retrieve
from examples.prompts import template
from quoth import Provider, prompt


class Answer(BaseModel):
    text: str
    documents: list[str] = Field(max_length=2, description="The names of the documents used")


class RetrievalAnswerer:
    def __init__(self, provider: Provider, documents: Mapping[str, str]) -> None:
        self.provider = provider
        self.documents = documents

    @prompt(template=template("rag/answer.j2"), retries=1)
    def answer(self, question: str, documents: dict[str, str]) -> Answer: ...

    def run(self, question: str) -> Answer | None:
        """An answer that cites retrieved documents, and only those. Otherwise None."""
        if not (found := retrieve(self.documents, question)):
            return None
        answer = self.answer(question, found, provider=self.provider)
        return answer if answer.documents and set(answer.documents) <= found.keys() else None


QUESTION = "What does a late return cost?"
SCRIPT = [Answer(text="It costs 5 euros for each hour.", documents=["lateness"])]

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("question", nargs="?", help="a question about the bicycle hire")
    args = parser.parse_args()
    question = args.question or QUESTION
    if not retrieve(HANDBOOK, question):
        sys.exit("The handbook has nothing on that, so no model was asked.")
    with open_provider(args, None if args.question else SCRIPT) as provider:
        answer = RetrievalAnswerer(provider, HANDBOOK).run(question)
    if answer is None:
        give_up("It has no answer that cites the handbook.")
    say("Answer:", answer.text)
    for name in answer.documents:
        say(f"Source ({name}):", HANDBOOK[name])
