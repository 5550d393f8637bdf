import pytest

from quoth_core import prompt
from quoth_core.testing import ScriptedProvider
from quoth_session import RunFinished, Session, SessionError, TextDelta, ToolFinished, ToolStarted


@pytest.fixture
def session(till, calls):
    return Session(ScriptedProvider([calls(1, 2, text="Paying both."), "[1, 2]"]), [till.pay])


@pytest.mark.parametrize("mode", ["sync", "async"])
async def test_a_stream_tells_text_tools_and_the_value(session, mode):
    if mode == "sync":
        events = list(stream := session.stream("Go.", output_type=list[int]))
    else:
        stream = session.astream("Go.", output_type=list[int])
        events = [event async for event in stream]
    first, second = session.history[0]["work"]
    assert events == [
        *(TextDelta("Paying b"), TextDelta("oth.")),
        *(ToolStarted(first["request"]), ToolFinished(first["result"])),
        *(ToolStarted(second["request"]), ToolFinished(second["result"])),
        *(TextDelta("[1, 2]"), RunFinished([1, 2])),
    ]
    assert stream.result == [1, 2]


@pytest.mark.parametrize("parallel", [1, 2])
@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("stop", range(1, 9))
async def test_a_stream_closed_at_any_event_resumes(till, calls, stop, mode, parallel):
    def model(request):
        return "Done." if len(request.messages) > 1 else calls(1, 2, text="Paying both.")

    session = Session(ScriptedProvider(model), [till.pay], parallel=parallel)
    if mode == "sync":
        with session.stream("Go.") as stream:
            for _ in range(stop):
                next(stream)
    else:
        async with session.astream("Go.") as stream:
            for _ in range(stop):
                await anext(stream)
    assert session.run() == "Done."
    if (mode, parallel) != ("async", 2):  # There, closing may interrupt a call.
        assert sorted(till.paid) == [1, 2]
    assert len(set(till.paid)) == len(till.paid)


def test_an_open_stream_holds_the_session(session):
    with session.stream("Go.") as stream:
        next(stream)
        with pytest.raises(SessionError, match="close its stream"):
            session.run("Other.")


def test_a_prompt_function_streams_through_a_session(session, till):
    @prompt
    def settle() -> list[int]:
        """Settle up."""

    assert list(settle.stream(session=session))[-1] == till.paid == [1, 2]
