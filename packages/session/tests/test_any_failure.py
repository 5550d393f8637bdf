"""Whatever fails, and wherever the session is saved and restored, no work is lost or repeated."""

import asyncio
import itertools
import json
from collections import Counter
from contextlib import suppress

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from quoth_core import ParseError, RateLimitError, RefusedError, Reply, TruncatedError
from quoth_core.testing import ScriptedProvider
from quoth_session import Session, SessionError, TurnLimitError
from quoth_tools import tool

FAILURES = (ParseError, RateLimitError, RefusedError, TruncatedError, TurnLimitError)
CALLS = st.lists(st.sampled_from(["ok", "ok", "fail", "cancel", "deny", "bad"]), max_size=3)
REPLY = st.tuples(
    st.sampled_from(
        ["complete"] * 5 + ["prose", "429", "cancel", "truncated", "refused", "paused"]
    ),
    CALLS,
)


class Conversation(RuleBasedStateMachine):
    @initialize(blocks=st.booleans(), parallel=st.sampled_from([1, 2]))
    def begin(self, blocks, parallel):
        self.blocks, self.script = blocks, []
        self.numbers = itertools.count()
        self.began, self.completed, self.runnable = Counter(), set(), set()
        self.kept = []
        self.provider = ScriptedProvider(self.reply)
        self.options = {
            "provider": self.provider,
            "tools": [tool(self.act, needs_approval=lambda arguments: arguments["how"] == "deny")],
            "parallel": parallel,
        }
        self.session = Session(**self.options, tool_calls="blocks" if blocks else "native")

    def act(self, number: int, how: str) -> str:
        self.began[number] += 1
        if how == "fail":
            raise OSError
        if how == "cancel":
            raise asyncio.CancelledError
        self.completed.add(number)
        return f"<done {number}>"

    def reply(self, request):
        kind, hows = self.script.pop(0) if self.script else ("complete", [])
        if kind in ("429", "cancel"):
            return RateLimitError("Busy.") if kind == "429" else asyncio.CancelledError()
        finish = "complete" if kind == "prose" else kind
        calls = [
            {"number": "x" if how == "bad" else next(self.numbers), "how": how} for how in hows
        ]
        if finish == "complete":
            self.runnable |= {c["number"] for c in calls if c["how"] not in ("bad", "deny")}
        if self.blocks and calls:
            lines = (f"act --number {call['number']} --how {call['how']}" for call in calls)
            return Reply("\n".join(["```run", *lines, "```"]), finish=finish)
        requests = tuple({"id": "same", "name": "act", "arguments": call} for call in calls)
        return Reply("Many." if kind == "prose" else "7", requests, finish)

    @rule(
        script=st.lists(REPLY, max_size=4),
        max_turns=st.integers(1, 4),
        resume=st.booleans(),
        way=st.sampled_from(["run", "arun", 1, 2, 3, 5]),
    )
    def run(self, script, max_turns, resume, way):
        self.script, session = list(script), self.session
        prompt = None if resume and session.history else "Go."
        options = {"output_type": int, "max_turns": max_turns}
        refused = (SessionError,) if prompt and session.pending_requests else ()
        with suppress(*FAILURES, *refused, asyncio.CancelledError):
            if way == "run":
                session.run(prompt, **options)
            elif way == "arun":
                asyncio.run(session.arun(prompt, **options))
            else:
                with session.stream(prompt, **options) as stream:
                    list(itertools.islice(stream, way))

    @rule()
    def restore(self):
        before = self.session
        self.session = Session.from_dict(json.loads(json.dumps(before.to_dict())), **self.options)
        for view in "history", "pending_requests", "ready_results", "usage":
            assert getattr(self.session, view) == getattr(before, view)

    @rule()
    def resolve_the_last(self):
        for request in self.session.pending_requests[-1:]:
            with suppress(asyncio.CancelledError):
                asyncio.run(self.session.resolve(request))

    @rule()
    def cancel(self):
        self.session.cancel_pending()

    @invariant()
    def no_tool_runs_twice_or_without_leave(self):
        assert set(self.began.values()) <= {1}
        assert set(self.began) <= self.runnable

    @invariant()
    def entries_are_only_added(self):
        entries = self.session.to_dict()["entries"]
        assert entries[: len(self.kept)] == self.kept
        self.kept = entries

    @invariant()
    def every_call_was_sent_with_its_result(self):
        while self.provider.requests:
            messages = self.provider.requests.pop().messages
            ids = [call["id"] for message in messages for call in message.tool_requests]
            assert len(set(ids)) == len(ids)
            assert not messages[0].tool_results and not messages[-1].tool_requests
            for message, after in itertools.pairwise(messages):
                assert [r["request"] for r in after.tool_results] == list(message.tool_requests)
                assert after.role != "user" or message.role in ("system", "assistant")
                if after.text.startswith(("Result of", "Error from")):
                    assert after.text.count(" act:\n") == message.text.count("\nact ")

    def teardown(self):
        if not hasattr(self, "session"):
            return
        self.script = []
        self.cancel()
        assert self.session.run("Last.", output_type=int) == 7
        sent = json.dumps(self.provider.requests[-1].to_dict())
        for number in self.completed:
            lost = sent.count(f"<done {number}>") != 1
            # A thread that was cancelled may finish unseen, and is reported as possibly done.
            assert not lost or (self.options["parallel"] > 1 and "possibly done" in sent)
        self.every_call_was_sent_with_its_result()


TestConversation = Conversation.TestCase
TestConversation.settings = settings(
    derandomize=True, deadline=None, max_examples=80, stateful_step_count=20
)
