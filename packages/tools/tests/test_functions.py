import asyncio
import contextvars
import subprocess
import sys
import threading
from datetime import date
from functools import partial
from typing import Annotated

import pytest
from pydantic import BaseModel, ConfigDict, Field

import quoth_tools
from quoth_core import QuothError
from quoth_core.testing import ScriptedProvider
from quoth_tools import Tool, ToolError, prepare_tools, tool
from quoth_tools._internal import Toolbox


class Trip(BaseModel):
    model_config = ConfigDict(strict=True)

    city: str
    day: date


class Documents:
    def __init__(self, **records):
        self.records = records

    def read(self, key: str) -> str:
        """Retrieve a document."""
        return self.records[key]

    @tool
    def count(self, extra: int = 0) -> int:
        return len(self.records) + extra

    async def __call__(self, key: str) -> bool:
        return key in self.records


def double(amount: Annotated[int, Field(le=100, description="How much.")]) -> int:
    """Double an amount."""
    return amount * 2


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    if request.param == "sync":
        return lambda tool, arguments=None: tool.invoke(arguments)
    return lambda tool, arguments=None: asyncio.run(tool.ainvoke(arguments))


def test_the_exports():
    assert " ".join(quoth_tools.__all__) == (
        "Injected MCPTools Tool ToolError ToolRequest ToolResult builtin_tools command_tool "
        "prepare_tools tool"
    )


def test_importing_loads_no_sdk():
    code = "import sys, quoth_tools; print({'mcp', 'anyio', 'httpx2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("make", [tool, tool(), Tool])
def test_a_function_describes_its_tool(make):
    made = make(double)
    assert (made.name, made.description) == ("double", "Double an amount.")
    assert made.parameters["required"] == ["amount"]
    assert made.parameters["properties"]["amount"]["maximum"] == 100
    assert made(9999) == 19998


def test_name_and_description_can_be_given():
    for made in tool(name="a", description="b")(double), Tool(double, name="a", description="b"):
        assert (made.name, made.description) == ("a", "b")
    assert tool(lambda: 1).description == ""


async def test_methods_keep_their_instance():
    one, two = Documents(intro="Hello."), Documents(a="", b="")
    tools = prepare_tools([one.read, two.count, one])
    assert list(tools["read"].parameters["properties"]) == ["key"]
    assert tools["read"].invoke({"key": "intro"}) == "Hello."
    assert (one.count.invoke(), tools["count"].invoke({"extra": 1})) == ("1", "3")
    assert await tools["Documents"].ainvoke({"key": "intro"}) == "true"


def test_a_static_method_is_not_bound():
    class Sums:
        @tool
        @staticmethod
        def negate(number: int) -> int:
            return -number

    assert Sums().negate.invoke({"number": 1}) == "-1"


def test_a_default_is_the_functions_own_object():
    notes = []

    def note(text: str, into: list = notes) -> None:
        into.append(text)

    tool(note).invoke({"text": "a"})
    tool(note).invoke({"text": "b", "into": ["a"]})
    assert notes == ["a"]


def test_a_tool_is_copied_with_only_the_given_options_changed():
    original = tool(double, needs_approval=True)
    changed = tool(original, name="twice", description=None, max_output=2)
    assert (changed.name, changed.description) == ("twice", "Double an amount.")
    assert changed.requires_approval({"amount": 1})
    assert "cut" in changed.invoke({"amount": 50})
    assert (original.name, original.invoke({"amount": 50})) == ("double", "100")
    with pytest.raises(TypeError, match="no option approve="):
        tool(original, approve=True)
    with pytest.raises(TypeError, match="a tool already"):
        Tool(original)


def test_a_model_cannot_see_or_set_what_partial_fixed():
    def orders(user: str, limit: int) -> str:
        return f"{user}:{limit}"

    made = tool(partial(orders, user="ada"))
    assert list(made.parameters["properties"]) == ["limit"]
    assert made.invoke({"limit": 2}) == "ada:2"
    with pytest.raises(ToolError, match="user: Unexpected"):
        made.invoke({"limit": 2, "user": "bob"})


def test_the_last_of_a_name_counts_and_keys_are_names():
    first, last = tool(double), tool(double)
    assert prepare_tools([first, last]) == {"double": last}
    assert prepare_tools(prepare_tools([first])) == {"double": first}
    tools = prepare_tools({"twice": first, "one": lambda: 1, "two": lambda: 2})
    assert [each.name for each in tools.values()] == list(tools) == ["twice", "one", "two"]
    assert first.name == "double"


@pytest.mark.parametrize("tools", [double, tool(double), "calc", ["calc"], [{"a": double}]])
def test_what_is_no_list_of_tools_is_refused(tools):
    with pytest.raises(TypeError) as caught:
        prepare_tools(tools)
    assert isinstance(caught.value, QuothError)


def test_providers_take_tools_as_they_are():
    provider = ScriptedProvider(["Done."])
    provider.call("Hi", tools=prepare_tools([double]))
    assert provider.requests[0].to_dict()["tools"][0]["name"] == "double"


def test_arguments_are_converted(invoke):
    def book(trip: "Trip", seats: int = Field(2, ge=1)) -> str:
        return f"{trip.day.year} {seats}"

    assert invoke(tool(double), {"amount": "50"}) == "100"
    assert invoke(tool(book), {"trip": {"city": "Oslo", "day": "2031-05-01"}}) == "2031 2"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"amount": 9999}, "amount: Input should be less than or equal to 100"),
        ({"amount": "many"}, "amount: Input should be a valid integer"),
        ({}, "amount: Missing"),
        ({"amount": 1, "colour": 2}, "colour: Unexpected"),
        ([1], "must be a JSON object"),
    ],
)
def test_a_bad_argument_is_explained_and_nothing_runs(invoke, arguments, problem):
    ran = []

    def pay(amount: Annotated[int, Field(le=100)]) -> None:
        ran.append(amount)

    with pytest.raises(ToolError, match=problem) as caught:
        invoke(tool(pay), arguments)
    assert (caught.value.name, caught.value.phase, ran) == ("pay", "execution", [])


def test_validation_can_be_turned_off():
    assert tool(double, validate=False).invoke({"amount": "50"}) == "5050"


@pytest.mark.parametrize("arguments", [None, "", {}])
def test_empty_arguments_mean_none(arguments):
    assert tool(lambda: "ok").invoke(arguments) == "ok"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ('"quoted"', '"quoted"'),
        (None, "null"),
        ({"é": (1, 2)}, '{"é":[1,2]}'),
        (Trip(city="Oslo", day=date(2031, 5, 1)), '{"city":"Oslo","day":"2031-05-01"}'),
        (b"caf\xe9", "caf\ufffd"),
        pytest.param("caf\udce9", "caf?", id="surrogate"),
    ],
)
def test_results_become_text(value, text):
    assert tool(lambda: value).invoke() == text


def test_errors_have_a_phase_and_a_cause(invoke):
    def unknown(lock: threading.Event) -> None: ...

    with pytest.raises(ToolError) as defined:
        tool(unknown)
    with pytest.raises(ToolError, match="KeyError: 'x'") as ran:
        invoke(tool(Documents().read), {"key": "x"})
    with pytest.raises(ToolError, match="it ran") as returned:
        invoke(tool(lambda: object()))
    errors = [defined.value, ran.value, returned.value]
    assert [error.phase for error in errors] == ["definition", "execution", "result"]
    assert all(error.__cause__ for error in errors)


def test_parameters_that_cannot_be_named_are_refused():
    with pytest.raises(ToolError, match="definition"):
        tool(lambda a, /: a)


def test_a_huge_result_keeps_its_head_and_tail():
    huge = "head" + "x" * 20_000_000 + "tail"
    text = tool(lambda: huge).invoke()
    assert text == f"{huge[:10_000]}\n[... 19,980,008 characters cut ...]\n{huge[-10_000:]}"
    assert tool(lambda: huge, max_output=None).invoke() == huge
    assert tool(lambda: "abc", max_output=3).invoke() == "abc"


def test_a_huge_error_is_capped_too():
    with pytest.raises(ToolError, match="characters cut") as caught:
        tool(Documents().read, max_output=100).invoke({"key": "x" * 100_000})
    assert len(str(caught.value)) < 200


def test_a_function_that_times_out_is_possibly_done(invoke):
    release = threading.Event()
    with pytest.raises(ToolError, match="timed out after 0.01 s.*possibly done"):
        invoke(tool(lambda: release.wait(), timeout=0.01))
    release.set()


async def test_an_async_function_that_times_out_is_cancelled():
    ended = []

    async def wait() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    with pytest.raises(ToolError, match="possibly done"):
        await tool(wait, timeout=0.01).ainvoke()
    assert ended


def test_a_functions_own_timeout_is_not_mistaken_for_the_tools(invoke):
    def fetch() -> None:
        raise TimeoutError("upstream")

    with pytest.raises(ToolError, match="TimeoutError: upstream"):
        invoke(tool(fetch, timeout=60))


def test_a_function_gets_a_thread_only_when_asked_and_context_goes_along(invoke):
    user = contextvars.ContextVar("user")
    user.set("ada")
    here = threading.get_ident()

    def where() -> str:
        return f"{user.get()} {threading.get_ident() == here}"

    assert invoke(tool(where)) == "ada True"
    assert invoke(tool(where, timeout=60)) == "ada False"
    assert invoke(tool(where, in_thread=True)) == "ada False"


async def test_a_function_in_a_thread_leaves_the_event_loop_free():
    release = threading.Event()
    asyncio.get_running_loop().call_soon(release.set)
    assert await tool(lambda: release.wait(60), in_thread=True).ainvoke() == "true"


async def test_cancellation_propagates():
    started = asyncio.Event()

    async def wait() -> None:
        started.set()
        await asyncio.Event().wait()

    task = asyncio.create_task(tool(wait).ainvoke())
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_an_async_function_is_refused_in_sync_code():
    with pytest.raises(QuothError, match="is async"):
        tool(Documents()).invoke({"key": "a"})
    with pytest.raises(ToolError, match="returned a coroutine"):
        tool(lambda: asyncio.sleep(0)).invoke()


def test_a_sync_program_can_run_async_tools_on_its_own_loop():
    async def wait() -> None:
        await asyncio.Event().wait()

    plain = tool(double)
    with asyncio.Runner() as runner:
        assert Toolbox({"it": plain}).as_sync(runner.run)["it"] is plain
        assert (
            Toolbox({"it": tool(Documents(a=""))}).as_sync(runner.run)["it"].invoke({"key": "a"})
            == "true"
        )
        with pytest.raises(ToolError, match="timed out"):
            Toolbox({"it": tool(wait, timeout=0.01)}).as_sync(runner.run)["it"].invoke()


@pytest.mark.parametrize("options", [{"timeout": 0}, {"max_output": 0}])
def test_limits_must_be_positive(options):
    with pytest.raises(ValueError, match="above 0"):
        tool(double, **options)
