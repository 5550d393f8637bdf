import asyncio
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec
from pathlib import Path

import pytest

from quoth_tools import MCPTools, Tool, ToolError, prepare_tools, tool
from quoth_tools._internal import RunBlocks

pytestmark = pytest.mark.skipif(not find_spec("mcp"), reason="mcp is not installed")

SERVER = [sys.executable, Path(__file__).with_name("mcp_server.py")]


@contextmanager
def http_server():
    with subprocess.Popen([*SERVER, "http"], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url():
    with http_server() as address:
        yield address


@pytest.fixture(scope="module", params=["stdio", "http"])
def tools(request, url):
    stdio = request.param == "stdio"
    extra = {"env" if stdio else "headers": {"x-team": "blue"}}
    with MCPTools(SERVER if stdio else url, max_output=200, **extra) as tools:
        yield tools


def test_every_page_of_tools_is_listed_under_names_that_providers_accept(tools):
    assert " ".join(tools) == "add files_read fail hang picture answer total pid setting crash"
    assert tools["add"].description == "Add two numbers."
    assert tools["add"].parameters["required"] == ["a"]


async def test_a_tool_works_from_sync_and_async_code(tools):
    assert tools["add"].invoke({"a": "2", "b": 3}) == tools["add"](a=4) == "5"
    sums = await asyncio.gather(*(tools["add"].ainvoke({"a": a}) for a in range(3)))
    assert sums == ["1", "2", "3"]


def test_a_tool_can_be_called_from_a_run_block(tools):
    [call] = RunBlocks(tools).find_calls("```run\nadd --a 2 --b 5\n```")
    assert tools["add"].invoke(call["arguments"]) == "7"


def test_bad_arguments_never_reach_the_server(tools):
    with pytest.raises(ToolError, match=r"did not run(?s:.*)a: 9999 is greater"):
        tools["add"].invoke({"a": 9999})


def test_the_servers_error_is_a_tool_error(tools):
    with pytest.raises(ToolError, match="out of paper"):
        tools["fail"].invoke()


def test_output_is_capped_text(tools):
    text = tools["files_read"].invoke({"size": 1_000_000})
    assert text == f"a{'x' * 99}\n[... 999,802 characters cut ...]\n{'x' * 99}z"
    assert tools["picture"].invoke() == "A dot.\n[attachment: image/png]"


def text(content):
    return {"type": "text", "text": content}


def test_images_and_pdfs_become_attachments_and_the_rest_a_note(tools):
    pdf = {"uri": "file:///a/b.pdf", "mimeType": "application/pdf", "blob": "UERG"}
    content = [
        {"type": "image", "mimeType": "image/png", "data": "UE5H"},
        {"type": "resource", "resource": pdf},
        {"type": "resource", "resource": {"uri": "file:///c.txt", "text": "Notes."}},
        {"type": "resource_link", "uri": "file:///d.png", "name": "d", "mimeType": "image/png"},
        {"type": "audio", "mimeType": "audio/wav", "data": "V0FW"},
    ]
    request = {"id": "1", "name": "answer", "arguments": {"result": {"content": content}}}
    result = tools["answer"].respond(request)
    assert result["media"] == [
        {"media_type": "image/png", "data": "UE5H"},
        {"media_type": "application/pdf", "data": "UERG", "name": "b.pdf"},
    ]
    assert result["content"].split("\n")[2:] == [
        "Notes.",
        "[resource_link, not shown: file:///d.png]",
        "[audio, not shown: audio/wav]",
    ]


@pytest.mark.parametrize(
    ("texts", "data", "shown"),
    [
        (["Found one."], {"id": 7, "ok": True}, 'Found one.\n{"id":7,"ok":true}'),
        ([], {"id": 7}, '{"id":7}'),
        (["Found.", '{"b": 2, "a": 1}'], {"a": 1, "b": 2}, 'Found.\n{"b": 2, "a": 1}'),
        (["Oslo"], {"result": "Oslo"}, "Oslo"),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
        (["1"], {"result": [1, 2]}, '1\n{"result":[1,2]}'),
    ],
)
def test_structured_content_reaches_the_model_once(tools, texts, data, shown):
    result = {"content": [*map(text, texts)], "structuredContent": data}
    assert tools["answer"].invoke({"result": result}) == shown


def test_a_list_may_come_as_json_text(tools):
    assert tools["total"].invoke({"items": "[2, 3]"}) == "5\n2"
    assert tools["total"].invoke('{"items": "[2, 3]"}') == "5\n2"


def test_a_servers_tool_can_be_bound_or_decorated_and_keeps_its_approval(tools):
    add = tool(tools["add"], needs_approval=lambda given: given["a"] + given["b"] > 9)
    bound = Tool(partial(add, b=7))
    assert list(bound.parameters["properties"]) == ["a"]
    assert [bound.requires_approval({"a": a}) for a in (2, "3")] == [False, True]
    assert bound.invoke({"a": 2}) == "9"
    with pytest.raises(ToolError, match="b: Unexpected"):
        bound.invoke({"a": 2, "b": 0})
    with pytest.raises(TypeError, match="no parameter 'c'"):
        Tool(partial(add, c=7))
    decorated = Tool(wraps(add)(lambda **given: f"={add(**given)}"))
    assert (decorated.name, decorated.parameters) == ("add", add.parameters)
    assert decorated.requires_approval({"a": 1}) and decorated.invoke({"a": 1}) == "=2"


def test_tools_of_one_name_are_reported_and_a_prefix_tells_them_apart(url, caplog):
    def add(a: int) -> int: ...

    with MCPTools(url, names=["add"]) as first:
        with MCPTools(f"{url}?other", names=["add"], prefix="b_") as second:
            assert list(prepare_tools([*first.values(), *second.values()])) == ["add", "b_add"]
            assert "b_add" not in caplog.text
        caplog.clear()
        prepare_tools([add, *first.values()])
        assert "Two tools are called 'add'" in caplog.text
        with MCPTools(f"{url}?other", names=["add"]):  # They may be merged as dictionaries.
            assert "both have 'add'" in caplog.text


def test_headers_and_environment_reach_the_server(tools):
    assert tools["setting"].invoke({"name": "x-team"}) == "blue"


async def test_cancelling_reaches_the_server_and_keeps_the_connection(tools, tmp_path, eventually):
    marker = tmp_path / "marker"
    task = asyncio.create_task(tools["hang"].ainvoke({"marker": str(marker)}))
    await asyncio.to_thread(eventually, marker.exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.to_thread(eventually, lambda: marker.read_text() == "cancelled")
    assert await tools["add"].ainvoke({"a": 1}) == "2"


async def test_tools_can_be_chosen_renamed_and_limited(url, tmp_path):
    options = {"names": ["add", "hang"], "prefix": "my_", "per_tool": {"hang": {"timeout": 0.05}}}
    arguments = {"marker": str(tmp_path / "marker")}
    async with MCPTools(url, **options) as tools:
        assert list(tools) == ["my_add", "my_hang"]
        with pytest.raises(ToolError, match="timed out.*possibly done"):
            await tools["my_hang"].ainvoke(arguments)
        with pytest.raises(ToolError, match="timed out.*possibly done"):
            tools["my_hang"].invoke(arguments)
        assert await tools["my_add"].ainvoke({"a": 1}) == "2"


def test_a_limit_for_a_misspelt_tool_is_refused(url):
    connection = MCPTools(url, per_tool={"ad": {"needs_approval": True}})
    with pytest.raises(ValueError, match="no tool 'ad', only add"), connection:
        pass


async def test_closing_ends_the_server_and_fails_calls_in_progress(tmp_path, is_gone, eventually):
    marker = tmp_path / "marker"
    async with MCPTools(SERVER) as tools:
        pid = await tools["pid"].ainvoke()
        task = asyncio.create_task(tools["hang"].ainvoke({"marker": str(marker)}))
        await asyncio.to_thread(eventually, marker.exists)
    assert is_gone(pid)
    with pytest.raises(ToolError, match="possibly done"):
        await task
    with pytest.raises(ToolError, match="connection is closed"):
        tools["pid"].invoke()


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_server_that_dies_fails_its_calls(transport):
    with ExitStack() as stack:
        server = SERVER if transport == "stdio" else stack.enter_context(http_server())
        tools = stack.enter_context(MCPTools(server))
        with pytest.raises(ToolError, match="possibly done"):
            tools["crash"].invoke()
        with pytest.raises(ToolError, match="connection"):
            tools["pid"].invoke()


@pytest.mark.parametrize(
    ("command", "cause"),
    [(["no-such-mcp-server"], "No such file"), ([sys.executable, "-c", "pass"], "closed")],
)
def test_a_server_that_cannot_start_is_named(command, cause):
    before = set(threading.enumerate())
    with pytest.raises(ToolError, match=cause) as caught, MCPTools(command):
        pass
    assert (caught.value.name, caught.value.phase) == (command[0], "definition")
    assert not [t for t in set(threading.enumerate()) - before if "portal" in t.name]


async def test_a_silent_server_times_out_and_its_secret_is_not_shown():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/mcp?key=hunter2"
        with pytest.raises(ToolError, match="no answer in 0.2 s") as caught:
            async with MCPTools(url, connect_timeout=0.2):
                pass
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("status", [401, 404, 500])
def test_an_http_error_is_named(status):
    class Refuse(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        connection = MCPTools(f"http://127.0.0.1:{server.server_port}/mcp?key=hunter2")
        try:
            with pytest.raises(ToolError, match=f"HTTP {status}") as caught, connection:
                pass
        finally:
            server.shutdown()
    assert "hunter2" not in str(caught.value)
