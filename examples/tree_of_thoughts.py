"""Tree of thoughts: propose moves, judge where each leads, and follow only the best few.

The puzzle is to make 24 from some numbers. The model guides the search, and Python does the sums.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, get_args

from pydantic import BaseModel, Field

from examples.cli import command_line, give_up, open_provider, positive, say
from examples.prompts import template
from quoth import Provider, Request, prompt

Numbers = tuple[int, ...]
Outlook = Literal["sure", "maybe", "impossible"]


class Move(BaseModel):
    left: int
    operator: Literal["+", "-", "*", "/"]
    right: int

    def result(self) -> int | None:
        """None if it is not a whole number."""
        a, b = self.left, self.right
        quotient = a // b if b and a % b == 0 else None
        return {"+": a + b, "-": a - b, "*": a * b, "/": quotient}[self.operator]

    def apply(self, numbers: Numbers) -> Numbers | None:
        """The numbers after this move, or None if it is against the rules."""
        have, used, result = Counter(numbers), Counter([self.left, self.right]), self.result()
        if result is None or not used <= have:
            return None
        return tuple(sorted([*(have - used).elements(), result]))


class Moves(BaseModel):
    moves: list[Move] = Field(max_length=4)


class TreeOfThoughts:
    """A breadth-first search that keeps `breadth` states at each depth."""

    def __init__(self, provider: Provider, target: int = 24, breadth: int = 2) -> None:
        self.provider = provider
        self.target = target
        self.breadth = breadth

    @prompt(template=template("tree_of_thoughts/propose.j2"), retries=1)
    def propose(self, numbers: Numbers) -> Moves: ...

    @prompt(template=template("tree_of_thoughts/judge.j2"), retries=1)
    def judge(self, numbers: Numbers) -> Outlook: ...

    def rank(self, numbers: Numbers) -> int:
        """Lower is better. A last number needs no model to judge it."""
        if len(numbers) == 1:
            return int(numbers != (self.target,))
        return get_args(Outlook).index(self.judge(numbers, provider=self.provider))

    def run(self, numbers: Sequence[int]) -> list[Move] | None:
        """The moves that reach the target, or None if the search missed it."""
        paths: dict[Numbers, list[Move]] = {tuple(sorted(numbers)): []}
        for _ in numbers[1:]:
            reached: dict[Numbers, list[Move]] = {}
            for state, path in paths.items():
                for move in self.propose(state, provider=self.provider).moves:
                    if after := move.apply(state):
                        reached.setdefault(after, [*path, move])
            best = sorted(reached, key=self.rank)[: self.breadth]
            paths = {state: reached[state] for state in best}
        return paths.get((self.target,))


NUMBERS = [2, 5, 7, 10]
PROPOSALS = {
    "2 5 7 10": ["7 * 10", "5 + 10", "7 - 5"],
    "2 2 10": ["2 + 2", "10 + 2"],
    "2 7 15": ["2 + 7"],
    "2 12": ["12 + 2", "12 * 2"],
    "9 15": ["9 + 15"],
}
OUTLOOKS = {"2 2 10": "sure", "2 7 15": "maybe", "2 12": "sure", "9 15": "maybe"}


def script(request: Request) -> Moves | str:
    """Replies for the sample. They go by the prompt, since the breadth changes what is asked."""
    asked = request.messages[0].text
    [numbers] = re.findall(r"Numbers: (.*)", asked)
    if "Propose" not in asked:
        return f'"{OUTLOOKS.get(numbers, "impossible")}"'
    moves = [zip(Move.model_fields, m.split(), strict=True) for m in PROPOSALS.get(numbers, [])]
    return Moves.model_validate({"moves": list(map(dict, moves))})


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="default: 2 5 7 10")
    parser.add_argument("--breadth", type=positive, default=2, help="states kept; default: 2")
    args = parser.parse_args()
    if len(args.numbers) == 1:
        parser.error("give two numbers or more")
    with open_provider(args, None if args.numbers else script) as provider:
        moves = TreeOfThoughts(provider, breadth=args.breadth).run(args.numbers or NUMBERS)
    if moves is None:
        give_up("The search did not reach 24. Try more --breadth.")
    for move in moves:
        say(move.left, move.operator, move.right, "=", move.result())
