"""Few-shot: show the model solved cases, picking for each label the one most like the input."""

from collections.abc import Mapping, Sequence
from typing import Literal

from examples.cli import command_line, open_provider, say
from examples.handbook import retrieve
from examples.prompts import template
from quoth import Provider, prompt

Team = Literal["billing", "booking", "repair"]

CASES: dict[Team, list[str]] = {
    "billing": ["I was charged twice.", "My deposit has not come back."],
    "booking": ["Can I reserve two bikes for Friday?", "Please cancel my Sunday ride."],
    "repair": ["The chain came off.", "The front brake is squeaking."],
}


class FewShot:
    def __init__(self, provider: Provider, cases: Mapping[Team, Sequence[str]]) -> None:
        self.provider = provider
        self.cases = cases

    def shots(self, message: str) -> list[tuple[str, Team]]:
        """One case for every team, since models favor the label that they see most."""
        shots = []
        for team, cases in self.cases.items():
            alike = retrieve({case: case for case in cases}, message, limit=1)
            shots.append((next(iter(alike), cases[0]), team))
        return shots

    @prompt(template=template("few_shot/classify.j2"), retries=1)
    def classify(self, message: str, shots: list[tuple[str, Team]]) -> Team: ...

    def run(self, message: str) -> Team:
        return self.classify(message, self.shots(message), provider=self.provider)


MESSAGE = "My back brake does not work."
SCRIPT = ['"repair"']

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("message", nargs="?", help="a customer's message")
    args = parser.parse_args()
    with open_provider(args, None if args.message else SCRIPT) as provider:
        router, message = FewShot(provider, CASES), args.message or MESSAGE
        for case, team in router.shots(message):
            say("Shown:", case, "->", team)
        say("Answer:", message, "->", router.run(message))
