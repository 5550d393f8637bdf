"""Self-refine: one model drafts, criticizes its draft and rewrites it, until it is content."""

from pydantic import BaseModel

from examples.cli import command_line, open_provider, positive, say
from examples.prompts import template
from quoth import Provider, prompt


class Critique(BaseModel):
    feedback: str
    good_enough: bool


class SelfRefine:
    def __init__(self, provider: Provider) -> None:
        self.provider = provider

    @prompt
    def draft(self, task: str) -> str:
        """{{ task }} Reply with the text alone."""

    @prompt(template=template("self_refine/critique.j2"), retries=1)
    def critique(self, task: str, draft: str) -> Critique: ...

    @prompt(template=template("self_refine/refine.j2"))
    def refine(self, task: str, history: list[tuple[str, str]]) -> str:
        """The model sees every earlier draft, so that it does not bring an old fault back."""

    def run(self, task: str, rounds: int = 3) -> tuple[str, list[tuple[str, str]]]:
        """The final text, and each earlier draft with its feedback."""
        draft = self.draft(task, provider=self.provider)
        history: list[tuple[str, str]] = []
        for _ in range(rounds):
            critique = self.critique(task, draft, provider=self.provider)
            if critique.good_enough:
                break
            history.append((draft, critique.feedback))
            draft = self.refine(task, history, provider=self.provider)
        return draft, history


TASK = "Write a one-sentence notice that the shop is closed on Monday and opens on Tuesday at 8."
SCRIPT = [
    "Please be advised that the premises will not be operating on Monday.",
    Critique(feedback="Use plain words.", good_enough=False),
    "We are closed on Monday.",
    Critique(feedback="Say when the shop opens again.", good_enough=False),
    "We are closed on Monday, and open on Tuesday at 8.",
    Critique(feedback="Nothing is missing.", good_enough=True),
]

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("task", nargs="?", help="something to write")
    parser.add_argument("--rounds", type=positive, default=3, help="the most rewrites; default: 3")
    args = parser.parse_args()
    with open_provider(args, None if args.task else SCRIPT) as provider:
        final, history = SelfRefine(provider).run(args.task or TASK, args.rounds)
    for draft, feedback in history:
        say("Draft:", draft)
        say("Feedback:", feedback)
    say("Final:", final)
