"""Least-to-most: split a problem into easier questions, and answer each with those before it."""

from pydantic import BaseModel, Field

from examples.cli import command_line, open_provider, say
from examples.prompts import template
from quoth import Provider, prompt


class Steps(BaseModel):
    questions: list[str] = Field(max_length=4)


class LeastToMost:
    def __init__(self, provider: Provider) -> None:
        self.provider = provider

    @prompt(template=template("least_to_most/decompose.j2"), retries=1)
    def decompose(self, problem: str) -> Steps: ...

    @prompt(template=template("least_to_most/answer.j2"))
    def answer(self, problem: str, solved: list[tuple[str, str]], question: str) -> str: ...

    def run(self, problem: str) -> list[tuple[str, str]]:
        """Each question with its answer. The last is the problem itself."""
        solved: list[tuple[str, str]] = []
        for question in [*self.decompose(problem, provider=self.provider).questions, problem]:
            answer = self.answer(problem, solved, question, provider=self.provider)
            solved.append((question, answer))
        return solved


PROBLEM = "A lap takes 12 minutes, and the rest after it 3. How many laps fit into an hour?"
SCRIPT = [
    Steps(questions=["How long is a lap with its rest?", "How many minutes has an hour?"]),
    "15 minutes.",
    "60 minutes.",
    "60 / 15 = 4 laps.",
]

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("problem", nargs="?", help="a problem that takes several steps")
    args = parser.parse_args()
    with open_provider(args, None if args.problem else SCRIPT) as provider:
        for question, answer in LeastToMost(provider).run(args.problem or PROBLEM):
            say("Question:", question)
            say("Answer:", answer)
