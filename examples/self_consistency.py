"""Self-consistency: sample several lines of reasoning, and take the answer that most reach."""

from collections import Counter
from itertools import cycle

from pydantic import BaseModel, FiniteFloat

from examples.cli import command_line, give_up, open_provider, positive, say
from examples.prompts import template
from quoth import Provider, ReplyError, prompt


class Solution(BaseModel):
    reasoning: str  # First, so that the answer is written after it.
    answer: FiniteFloat


class SelfConsistency:
    """The samples differ only if the provider's temperature is above zero."""

    def __init__(self, provider: Provider, samples: int = 5) -> None:
        self.provider = provider
        self.samples = samples

    @prompt(template=template("self_consistency/solve.j2"))
    def solve(self, problem: str) -> Solution: ...

    def run(self, problem: str) -> Counter[float]:
        """The votes for each answer. A reply that is not valid has no vote."""
        votes: Counter[float] = Counter()
        with self.solve.map(self, [problem] * self.samples, provider=self.provider) as results:
            for result in results:
                if isinstance(result, Solution):
                    votes[result.answer] += 1
                elif not isinstance(result, ReplyError):
                    raise result
        return votes


def winner(votes: Counter[float]) -> float | None:
    """The answer that has more votes than any other."""
    leaders = [answer for answer, count in votes.items() if count == max(votes.values())]
    return leaders[0] if len(leaders) == 1 else None


PROBLEM = "A bike costs 14 euros a day. What do 2 bikes cost for 3 days?"
SOLUTIONS = [
    Solution(reasoning="Two bikes are 28 a day, and 28 * 3 = 84.", answer=84),
    Solution(reasoning="Three days at 14 are 42.", answer=42),
    Solution(reasoning="That is 6 days of hire, and 6 * 14 = 84.", answer=84),
]

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("problem", nargs="?", help="a problem whose answer is a number")
    parser.add_argument("--samples", type=positive, default=5, help="default: 5")
    args = parser.parse_args()
    with open_provider(args, None if args.problem else cycle(SOLUTIONS)) as provider:
        votes = SelfConsistency(provider, args.samples).run(args.problem or PROBLEM)
    for answer, count in votes.most_common():
        say(f"{count} of {args.samples} say {answer:.15g}")
    if (best := winner(votes)) is None:
        give_up("No answer leads. Try more --samples.")
    say(f"Answer: {best:.15g}")
