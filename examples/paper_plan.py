"""Turn a paper into an implementation plan, which a person can review from another process."""

import asyncio
import hashlib
import re
import shlex
import sys
import unicodedata
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator, validate_call

from examples.cli import command_line, note, open_provider, read_document, say
from examples.prompts import template
from quoth import Inbox, Provider, Request, Session, Workflow, prompt, workflow

Text = Annotated[str, Field(pattern=r"\S")]

QUESTIONS = {
    "method": "What does the method do?",
    "evaluation": "How was the method tested, and with what result?",
}


class Finding(BaseModel):
    quote: str
    claim: str


class Findings(BaseModel):
    findings: list[Finding] = Field(max_length=4)


class Assessment(BaseModel):
    """Findings whose quote is in the paper, and apart from them those whose quote is not."""

    findings: list[Finding]
    unsupported: list[Finding]


class Task(BaseModel):
    title: str
    kind: Literal["data", "code", "experiment"]
    done_when: str


class Plan(BaseModel):
    objective: str
    tasks: list[Task] = Field(min_length=1, max_length=8)
    questions: list[str] = Field(max_length=4)


class PaperPlan(BaseModel):
    """A plan, with what it rests on and the feedback that it has had."""

    plan: Plan
    assessments: dict[str, Assessment]
    feedback: list[str] = []


class ReviewDecision(BaseModel):
    """What to do with the draft. To revise it, say what should change."""

    # With the rule in the schema too, it is the reviewer who is told, before the reply is stored.
    model_config = ConfigDict(
        json_schema_extra={
            "if": {"properties": {"action": {"const": "revise"}}, "required": ["action"]},
            "then": {"properties": {"feedback": {"pattern": r"\S"}}, "required": ["feedback"]},
        }
    )

    action: Literal["approve", "revise", "reject"]
    feedback: str = ""

    @model_validator(mode="after")
    def _has_feedback(self) -> Self:
        if self.action == "revise" and not self.feedback.strip():
            raise ValueError("To revise, give feedback.")
        return self


class PaperPlanner:
    """Plans one paper. The model may call `tools` at every stage."""

    def __init__(
        self, paper: str, provider: Provider, tools: Sequence[Callable[..., Any]] = ()
    ) -> None:
        if not paper.strip():
            raise ValueError("The paper is empty.")
        self.paper = paper
        self.provider = provider
        self.tools = tools

    @prompt(template=template("paper_plan/assess.j2"), retries=1)
    async def assess(self, question: str, *, generated: Findings) -> Assessment:
        """Answer a question about the paper. Python checks each quote."""
        assessment = Assessment(findings=[], unsupported=[])
        for finding in generated.findings:
            found = is_quoted(finding.quote, self.paper)
            (assessment.findings if found else assessment.unsupported).append(finding)
        return assessment

    @prompt(template=template("paper_plan/plan.j2"), retries=1)
    async def plan(self, assessments: dict[str, Assessment], *, generated: Plan) -> PaperPlan:
        """Make the tasks. The model is not shown unsupported findings."""
        return PaperPlan(plan=generated, assessments=assessments)

    @validate_call  # Outside @prompt, so blank feedback is refused before a model is paid.
    @prompt(template=template("paper_plan/revise.j2"), retries=1)
    async def revise(self, draft: PaperPlan, feedback: Text, *, generated: Plan) -> PaperPlan:
        """A new draft that follows the feedback."""
        return draft.model_copy(update={"plan": generated, "feedback": [*draft.feedback, feedback]})

    async def run(self) -> PaperPlan:
        """Assess the paper on all questions at once, then make the first draft."""
        assessments = await asyncio.gather(
            *(self.assess(question, session=self._session()) for question in QUESTIONS.values())
        )
        by_topic = dict(zip(QUESTIONS, assessments, strict=True))
        return await self.plan(by_topic, session=self._session())

    @workflow
    async def review(self, draft: PaperPlan, inbox: Inbox) -> PaperPlan | None:
        """Revise until a reviewer approves. None means that they rejected it."""
        while True:
            decision = await inbox.request(draft, output_type=ReviewDecision)
            if decision.action != "revise":
                return draft if decision.action == "approve" else None
            draft = await self.revise(draft, decision.feedback, session=self._session())

    def _session(self) -> Session:
        return Session(provider=self.provider, tools=self.tools)


def is_quoted(quote: str, paper: str) -> bool:
    """Whether the paper has these words, three or more, in a row."""
    words = _words(quote)
    return len(words) >= 3 and f" {' '.join(words)} " in f" {' '.join(_words(paper))} "


def _words(text: str) -> list[str]:
    # OCR leaves ligatures, curly quotes and words that are broken at the end of a line.
    text = re.sub(r"(?<=[^\W\d])-\s*(?=[^\W\d])", "", unicodedata.normalize("NFKC", text))
    # A word is a number, a run of letters, a sign that changes a claim, or a CJK character.
    return re.findall(r"-?\d+(?:[.,]\d+)*|[^\W\d\u2e80-\u9fff]+|[<>=%]|\w", text.casefold())


@workflow
async def plan_and_review(planner: PaperPlanner, inbox: Inbox) -> PaperPlan | None:
    return await planner.review(await planner.run(), inbox)


async def make_plan(planner: PaperPlanner, args: Namespace) -> PaperPlan | None:
    if not args.review:
        draft = await planner.run()
        for feedback in args.feedback:
            draft = await planner.revise(draft, feedback, provider=planner.provider)
        return draft
    # By default a run is its paper and model, so a scripted draft never stands in for a real one.
    identity = repr((planner.paper, args.provider, args.model)).encode()
    run_id = args.run_id or f"paper-{hashlib.sha256(identity).hexdigest()[:8]}"
    hint = f"quoth inbox list --db {shlex.quote(args.review)}"
    note(f"Run {run_id}. Its drafts wait for review: {hint}")
    with Inbox(args.review) as inbox:
        async with Workflow(args.review, run_id=run_id, inputs={"paper": planner.paper}):
            return await plan_and_review(planner, inbox)


SAMPLE = Path(__file__).with_name("sample_paper.md")


def script(request: Request) -> BaseModel:
    """Replies for the sample. They go by the prompt, since a resumed run skips some calls."""
    asked = request.messages[0].text
    if QUESTIONS["method"] in asked:
        heard = Finding(quote="a microphone records two seconds", claim="The input is sound.")
        made_up = Finding(quote="we train a deep network", claim="It needs a GPU.")
        return Findings(findings=[heard, made_up])
    if QUESTIONS["evaluation"] in asked:
        tested = Finding(quote="held out 150 for testing", claim="A quarter is for testing.")
        return Findings(findings=[tested])
    tasks = [
        Task(title="Record parcels", kind="data", done_when="600 clips have labels"),
        Task(title="Fit the regression", kind="code", done_when="It scores a clip"),
    ]
    if "<plan>" in asked:
        tasks.append(Task(title="Verify", kind="experiment", done_when="It finds about 91%"))
    questions = ["What is the decision threshold?"]
    return Plan(objective="Detect broken glass by sound", tasks=tasks, questions=questions)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("paper", nargs="?", type=Path, help="a UTF-8 text file; default: a sample")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--feedback", action="append", default=[], help="revise the draft by this")
    how.add_argument("--review", metavar="DB", help="wait for review; the same command resumes")
    parser.add_argument("--run-id", help="with --review, a name for the run")
    args = parser.parse_args()
    if args.run_id and not args.review:
        parser.error("--run-id needs --review")
    if not all(map(str.strip, args.feedback)):
        parser.error("--feedback cannot be blank")
    with open_provider(args, None if args.paper else script) as provider:
        paper = read_document(args.paper or SAMPLE, most_bytes=1_000_000)
        result = asyncio.run(make_plan(PaperPlanner(paper, provider), args))
    if result is None:
        sys.exit("The reviewer rejected the plan. To start again, pass a new --run-id.")
    say(result.model_dump_json(indent=2))


if __name__ == "__main__":
    main()
