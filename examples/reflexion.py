"""Reflexion: when an outside check fails, write down a lesson, and start afresh with it."""

from collections import deque
from collections.abc import Callable

from examples.cli import command_line, give_up, open_provider, positive, say
from examples.prompts import template
from quoth import Provider, prompt


class Reflexion:
    """`check` lists an attempt's faults. The latest lessons are kept from task to task."""

    def __init__(self, provider: Provider, check: Callable[[str], list[str]]) -> None:
        self.provider = provider
        self.check = check
        self.lessons: deque[str] = deque(maxlen=3)

    @prompt(template=template("reflexion/attempt.j2"))
    def attempt(self, task: str) -> str: ...

    @prompt(template=template("reflexion/reflect.j2"))
    def reflect(self, task: str, attempt: str, faults: list[str], *, generated: str) -> None:
        self.lessons.append(generated)

    def run(self, task: str, trials: int = 3) -> list[tuple[str, list[str]]]:
        """Each attempt with its faults. It succeeded if the last has none."""
        attempts: list[tuple[str, list[str]]] = []
        for _ in range(trials):
            if attempts:
                self.reflect(task, *attempts[-1], provider=self.provider)
            attempt = self.attempt(task, provider=self.provider)
            attempts.append((attempt, faults := self.check(attempt)))
            if not faults:
                break
        return attempts


def check_slogan(slogan: str) -> list[str]:
    faults = []
    if (count := len(slogan.split())) > 6:
        faults.append(f"It has {count} words, and the sign has room for 6.")
    if "pedal" not in slogan.casefold():
        faults.append("It must contain the word 'pedal'.")
    return faults


TASK = "Write a slogan for the sign of a bicycle hire."
SCRIPT = [
    "See the whole city from the saddle of a bike.",
    "Use six words at most, and make 'pedal' one of them.",
    "Pedal more, see more.",
]

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--trials", type=positive, default=3, help="default: 3")
    args = parser.parse_args()
    with open_provider(args, SCRIPT) as provider:
        writer = Reflexion(provider, check_slogan)
        attempts = writer.run(TASK, args.trials)
    for attempt, faults in attempts:
        say("Attempt:", attempt)
        say("Check:", " ".join(faults) or "Passed.")
    for lesson in writer.lessons:
        say("Lesson:", lesson)
    if attempts[-1][1]:
        give_up("No attempt passed. Try more --trials.")
