import asyncio
import json

import pytest
from pydantic import ValidationError

from examples.paper_plan import SAMPLE, PaperPlanner, is_quoted, plan_and_review, script
from quoth import Inbox, InvalidReplyError, Session, Workflow
from quoth.testing import ScriptedProvider, tool_call

PAPER = SAMPLE.read_text("utf-8")


@pytest.mark.parametrize(
    ("quote", "paper", "found"),
    [
        ("a microphone records", "A micro-\r\nphone  records.", True),
        ('the "first" filter', "the “ﬁrst” ﬁlter", True),
        ("检测玻璃", "我们检测玻璃碎片", True),
        ("found 91% of", "found 19% of", False),
        ("a gain of 5", "a gain of 5.5", False),
        ("a gain of 5", "a gain of -5", False),
        ("with p < 0.05", "with p > 0.05", False),
        ("supported by the data", "unsupported by the data", False),
        ("the", "the method", False),
        ("", "the method", False),
    ],
)
def test_quotations(quote, paper, found):
    assert is_quoted(quote, paper) == found


async def test_assessments_run_at_once_and_made_up_findings_are_kept_from_the_plan():
    both = asyncio.Barrier(2)

    class Meeting(ScriptedProvider):
        async def acomplete(self, request):
            if "word for word" in request.messages[0].text:
                await both.wait()
            return await super().acomplete(request)

    provider = Meeting(script)
    draft = await asyncio.wait_for(PaperPlanner(PAPER, provider).run(), 60)
    assert [finding.claim for finding in draft.assessments["method"].unsupported] == [
        "It needs a GPU."
    ]
    planning = provider.requests[-1].messages[0].text
    assert "The input is sound." in planning and "GPU" not in planning


async def test_revising_takes_a_provider_or_a_session_and_refuses_blank_feedback():
    provider = ScriptedProvider(script)
    planner = PaperPlanner(PAPER, provider)
    draft = await planner.run()
    with pytest.raises(ValidationError):
        await planner.revise(draft, " ", provider=provider)
    assert len(provider.requests) == 3
    second = await planner.revise(draft, "Verify it.", provider=provider)
    third = await planner.revise(second, "Be brief.", session=Session(provider=provider))
    assert (draft.feedback, third.feedback) == ([], ["Verify it.", "Be brief."])
    assert '"title": "Verify"' in provider.requests[-1].messages[0].text


async def test_the_model_may_use_tools():
    def datasets() -> str:
        return "Clips of 2024"

    def curious(request):
        return script(request) if request.messages[-1].tool_results else tool_call("datasets")

    provider = ScriptedProvider(curious)
    await PaperPlanner(PAPER, provider, [datasets]).run()
    results = [r["content"] for sent in provider.requests for r in sent.messages[-1].tool_results]
    assert results == ["Clips of 2024"] * 3


async def test_a_review_goes_on_after_each_restart_and_no_call_is_repeated(tmp_path):
    async def start():
        """Run until the end or until it waits. Gives the result and the number of model calls."""
        provider = ScriptedProvider(script)

        async def run():
            async with Workflow(tmp_path / "db", run_id="paper-42", inputs={"paper": PAPER}):
                return await plan_and_review(PaperPlanner(PAPER, provider), inbox)

        task = asyncio.create_task(run())
        while not (task.done() or inbox.pending()):
            await asyncio.sleep(0.005)
        task.cancel()
        await asyncio.wait([task])
        return None if task.cancelled() else task.result(), len(provider.requests)

    with Inbox(tmp_path / "db") as inbox:
        assert await start() == (None, 3)
        [(address, _)] = inbox.pending()
        with pytest.raises(InvalidReplyError, match="feedback"):
            inbox.reply(address, {"action": "revise"})
        inbox.reply(address, {"action": "revise", "feedback": "Verify it."})
        assert await start() == (None, 1)
        [(address, shown)] = inbox.pending()
        inbox.reply(address, {"action": "approve"})
        plan, calls = await start()
    assert (plan.model_dump(), plan.feedback, calls) == (shown, ["Verify it."], 0)


@pytest.mark.slow
@pytest.mark.parametrize("action", ["approve", "reject"])
def test_the_command_resumes_after_it_is_killed(
    example, launch, eventually, model_server, tmp_path, action
):
    model_server.script = script
    arguments = ["--review", tmp_path / "plans.db", *model_server.options]
    with Inbox(tmp_path / "plans.db") as inbox:
        process = launch("paper_plan", *arguments)
        [(address, draft)] = eventually(inbox.pending)
        process.kill()
        process.wait()
        inbox.reply(address, {"action": action})
    run = example("paper_plan", *arguments)
    assert len(model_server.bodies) == 3
    if action == "approve":
        assert json.loads(run.out) == draft
    else:
        assert (run.status, run.out) == (1, "") and "rejected" in run.err


def test_a_paper_of_ones_own_goes_to_openai(example, model_server, monkeypatch, tmp_path):
    model_server.script = script
    monkeypatch.setenv("OPENAI_BASE_URL", model_server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "mock")
    (tmp_path / "paper.md").write_text(PAPER, "utf-8")
    run = example("paper_plan", "paper.md", "--provider", "openai", "--model", "YOUR_MODEL_ID")
    assert run.out == example("paper_plan").out
    assert [body["model"] for body in model_server.bodies] == ["YOUR_MODEL_ID"] * 3


def test_a_bom_and_crlf_change_no_prompt(example, tmp_path):
    (tmp_path / "paper.md").write_text(f"\n{PAPER}\n\n", "utf-8-sig", newline="\r\n")
    saved, clean = (
        example("paper_plan", "paper.md", model=script),
        example("paper_plan", model=script),
    )
    assert saved.asked == clean.asked != []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        (b" \r\n", "is empty"),
        (PAPER.encode("utf-16"), "not UTF-8"),
        (b"x" * 1_000_001, "more than 1,000,000 bytes"),
    ],
    ids=["missing", "blank", "utf-16", "large"],
)
def test_a_bad_paper_costs_nothing(example, tmp_path, content, words):
    if content:
        (tmp_path / "paper.md").write_bytes(content)
    run = example("paper_plan", "paper.md", model=script)
    assert (run.status, run.asked) == (1, [])
    assert "paper.md" in run.err and words in run.err
