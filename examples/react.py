"""ReAct: the model thinks, acts and reads what happened, in turn, until it can answer."""

from typing import Literal

from pydantic import BaseModel

from examples.cli import command_line, give_up, open_provider, positive, say
from examples.handbook import search
from examples.prompts import template
from quoth import Provider, prompt
from quoth.tools import ToolError, builtin_tools, prepare_tools


class Step(BaseModel):
    thought: str
    action: Literal["search", "calc", "finish"]
    argument: str


Trace = list[tuple[Step, str]]


class ReAct:
    """The loop is written out, and needs no tool API. A `Session` would run it for you."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.tools = prepare_tools([search]) | builtin_tools("calc")

    @prompt(template=template("react/step.j2"), retries=1)
    def think(self, question: str, trace: Trace) -> Step: ...

    def act(self, step: Step) -> str:
        """The observation. A failure is one too, so that the model can correct itself."""
        tool = self.tools[step.action]
        [parameter] = tool.parameters["required"]
        try:
            return tool.invoke({parameter: step.argument})
        except ToolError as error:
            return str(error)

    def run(self, question: str, steps: int = 6) -> tuple[str | None, Trace]:
        """The answer, or None if the steps ran out, and each step with its observation."""
        trace: Trace = []
        for _ in range(steps):
            step = self.think(question, trace, provider=self.provider)
            if step.action == "finish":
                return step.argument, trace
            trace.append((step, self.act(step)))
        return None, trace


QUESTION = "What does a cargo bike cost for 3 days?"
SCRIPT = [
    Step(thought="I need the daily price.", action="search", argument="cargo price"),
    Step(thought="It is 32 euros a day.", action="calc", argument="32 * 3"),
    Step(thought="That is the total.", action="finish", argument="96 euros"),
]

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("question", nargs="?", help="a question about the bicycle hire")
    parser.add_argument("--steps", type=positive, default=6, help="the most steps; default: 6")
    args = parser.parse_args()
    with open_provider(args, None if args.question else SCRIPT) as provider:
        answer, trace = ReAct(provider).run(args.question or QUESTION, args.steps)
    for step, observation in trace:
        say("Thought:", step.thought)
        say(f"Action: {step.action}[{step.argument}]")
        say("Observation:", observation)
    if answer is None:
        give_up("It has no answer yet. Try more --steps.")
    say("Answer:", answer)
