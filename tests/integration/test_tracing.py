"""Spans across packages: what nests under what, and what a replay adds."""

import asyncio
import json
import os
import threading
from collections import Counter

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from quoth_agent import Agent
from quoth_core import Reply, Usage, prompt
from quoth_core.testing import ScriptedProvider
from quoth_memory import Memory
from quoth_observe import instrument
from quoth_session import Session
from quoth_tools import tool
from quoth_workflow import Workflow, workflow

CHAT = "chat ScriptedProvider"


class Traces:
    def __init__(self):
        self.exporter, self.reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.own = self.provider.get_tracer("application").start_as_current_span

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def paths(self):
        """How often each chain of names from a root to a leaf occurs."""
        by_id = {span.context.span_id: span for span in self.spans}
        parents = {span.parent.span_id for span in self.spans if span.parent}

        def path(span):
            return (*(path(by_id[span.parent.span_id]) if span.parent else ()), span.name)

        return Counter(" > ".join(path(s)) for key, s in by_id.items() if key not in parents)

    def tokens(self):
        """The total by the spans, and by the metric."""
        (scope,) = self.reader.get_metrics_data().resource_metrics[0].scope_metrics
        (metric,) = (m for m in scope.metrics if m.name == "gen_ai.client.token.usage")
        names = ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens")
        return (
            sum(span.attributes.get(name, 0) for span in self.spans for name in names),
            sum(point.sum for point in metric.data.data_points),
        )


@pytest.fixture
def traces(monkeypatch, caplog):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    traces = Traces()
    meters = MeterProvider([traces.reader], shutdown_on_exit=False)
    with instrument(tracer_provider=traces.provider, meter_provider=meters, content=True):
        yield traces
    assert not caplog.get_records("call")  # Such as of a span that ended in another context.


def model():
    return ScriptedProvider(lambda _: Reply("ok", usage=Usage(7, 3)))


def calls(*names):
    return Reply(tool_requests=tuple({"id": n, "name": n, "arguments": {}} for n in names))


@prompt
def ask(text: str) -> str:
    """{{ text }}"""


@prompt
async def aask(text: str) -> str:
    """{{ text }}"""


def test_threads_of_a_map(traces):
    together = threading.Barrier(3, timeout=30)
    provider = ScriptedProvider(lambda _: str(together.wait()))
    with traces.own("job"):
        assert sorted(ask.map(["a", "b", "c"], provider=provider, concurrency=3)) == list("012")
    assert traces.paths() == {f"job > prompt ask > {CHAT}": 3}


async def test_tasks_that_overlap(traces):
    together = asyncio.Barrier(3)

    class Slow(ScriptedProvider):
        async def acomplete(self, request):
            await together.wait()
            return Reply("ok")

    async def branch(name):
        with traces.own(name):
            await aask(name, provider=Slow([]))

    with traces.own("job"):
        await asyncio.gather(branch("a"), branch("b"), asyncio.create_task(branch("c")))
    assert traces.paths() == {f"job > {name} > prompt aask > chat Slow": 1 for name in "abc"}


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("timeout", [None, 30])
async def test_parallel_tools_that_call_a_model(traces, mode, timeout):
    together = threading.Barrier(2, timeout=30)

    def consult() -> str:
        """Ask another model."""
        together.wait()
        return ask("?", provider=model())

    tools = [tool(consult, name=name, timeout=timeout) for name in ("left", "right")]
    session = Session(ScriptedProvider([calls("left", "right"), "Done"]), tools, parallel=2)
    answer = ask("Go", session=session) if mode == "sync" else await aask("Go", session=session)
    root = "prompt ask" if mode == "sync" else "prompt aask"
    assert answer == "Done"
    assert traces.paths() == {
        f"{root} > {CHAT}": 2,
        f"{root} > execute_tool left > prompt ask > {CHAT}": 1,
        f"{root} > execute_tool right > prompt ask > {CHAT}": 1,
    }
    left = next(span.attributes for span in traces.spans if span.name == "execute_tool left")
    assert (left["gen_ai.tool.call.id"], left["gen_ai.tool.call.result"]) == ("left", "ok")


def test_a_tool_that_fails_does_not_fail_its_prompt(traces):
    def broken() -> str:
        """Fail."""
        raise OSError("no disk")

    ask("Go", session=Session(ScriptedProvider([calls("broken"), "Sorry"]), [broken]))
    failed = [s for s in traces.spans if s.status.status_code is StatusCode.ERROR]
    assert [(s.name, s.attributes["error.type"]) for s in failed] == [
        ("execute_tool broken", "ToolError")
    ]


async def test_a_resumed_run_marks_replays_and_counts_tokens_once(traces, tmp_path):
    provider, reached, go_on = model(), asyncio.Event(), asyncio.Event()

    async def draft(text):
        return await aask(text, provider=provider)

    async def pause():
        reached.set()
        await go_on.wait()

    @workflow
    async def write():
        await asyncio.gather(draft("a"), draft("b"))
        await pause()
        return await draft("c")

    async def run():
        async with Workflow(tmp_path / "runs.db", run_id="r"):
            return await write()

    first = asyncio.create_task(run())
    await reached.wait()
    first.cancel()
    await asyncio.wait([first])
    assert traces.paths() == {
        f"invoke_workflow write > step gather > step draft > prompt aask > step model > {CHAT}": 2,
        "invoke_workflow write > step pause": 1,
    }
    assert traces.spans[-1].attributes["quoth.interrupted"]
    assert traces.tokens() == (20, 20)

    before = len(traces.spans)
    go_on.set()
    assert await run() == "ok"
    drafts = [span.attributes for span in traces.spans[before:] if span.name.endswith("draft")]
    assert [step["quoth.step.replayed"] for step in drafts] == [True, True, False]
    assert {step["quoth.run.id"] for step in drafts} == {"r"}
    assert traces.tokens() == (30, 30)

    assert await run() == "ok"
    assert (traces.tokens(), len(provider.requests)) == ((30, 30), 3)


def test_a_replayed_model_call_is_a_step_and_no_chat(traces, tmp_path):
    for _ in range(2):
        traces.exporter.clear()
        with Workflow(tmp_path / "runs.db", run_id="r"):
            ask("Hi", provider=model())
    assert traces.paths() == {"prompt ask > step model": 1}
    assert traces.spans[0].attributes["quoth.step.replayed"]
    assert traces.tokens() == (0, 10)


async def test_a_search_of_memory(traces, tmp_path):
    with Memory(tmp_path / "memory.db", scope="a", embedder=False) as memory:
        code = memory.add("My door code is P-42.", session_id="s1")
        with traces.own("job"):
            memory.search("door code", session_id="s1", limit=3)
            await memory.asearch("door code", session_id="s1", limit=3)
    assert traces.paths() == {"job > retrieval memory": 2}
    for search in (span.attributes for span in traces.spans[:2]):
        (hit,) = json.loads(search["gen_ai.retrieval.documents"])
        assert (hit["id"], hit["content"]) == (str(code), "My door code is P-42.")
        assert (search["gen_ai.request.top_k"], search["gen_ai.conversation.id"]) == (3, "s1")


@pytest.mark.parametrize("mode", ["sync", "async", "stream"])
async def test_an_agents_turn(traces, tmp_path, mode):
    def look() -> str:
        """Look around."""
        return "A door."

    replies = [Reply("```run\nlook\n```", usage=Usage(7, 3)), Reply("Door.", usage=Usage(9, 1))]
    options = {"state_path": tmp_path / "agent.db", "embedder": False, "extract": "off"}
    with Agent([look], provider=ScriptedProvider(replies), session_id="s1", **options) as agent:
        if mode == "sync":
            agent.ask("What is there?")
        elif mode == "async":
            await agent.aask("What is there?")
        else:
            list(agent.stream("What is there?"))
    assert traces.paths() == {
        "invoke_agent agent > retrieval memory": 1,
        f"invoke_agent agent > {CHAT}": 2,
        "invoke_agent agent > execute_tool look": 1,
    }
    assert {span.attributes["gen_ai.conversation.id"] for span in traces.spans} == {"s1"}
    turn = traces.spans[-1].attributes
    assert turn["quoth.agent.skill"] == "converse"
    assert json.loads(turn["gen_ai.output.messages"])[0]["parts"][0]["content"] == "Door."
    assert traces.tokens() == (20, 20)
