"""Against mcp-server-time, the protocol's own reference server."""

import json
import sys
from importlib.util import find_spec

import pytest

from quoth import Session
from quoth.testing import ScriptedProvider, tool_call
from quoth.tools import MCPTools

pytestmark = pytest.mark.skipif(
    not find_spec("mcp_server_time"), reason="mcp-server-time is not installed"
)

SERVER = [sys.executable, "-m", "mcp_server_time", "--local-timezone", "UTC"]


def test_a_sync_session_calls_it_from_a_run_block():
    block = "```run\nconvert_time --source-timezone UTC --time 12:00 --target-timezone Asia/Tokyo"
    with MCPTools(SERVER) as tools:
        assert sorted(tools) == ["convert_time", "get_current_time"]
        session = Session(ScriptedProvider([block, "At nine."]), tools, tool_calls="blocks")
        session.run("When is noon in Tokyo?")
    result = json.loads(session.history[0]["work"][0]["result"]["content"])
    assert result["target"]["datetime"].endswith("T21:00:00+09:00")


async def test_an_async_session_calls_it_natively_and_is_told_its_errors():
    zones = [{}, {"timezone": "Mars/Olympus"}, {"timezone": "Asia/Tokyo"}]
    provider = ScriptedProvider([*(tool_call("get_current_time", **z) for z in zones), "Late."])
    async with MCPTools(SERVER) as tools:
        session = Session(provider, tools)
        await session.arun("What time is it?")
    missing, unknown, found = (each["work"][0]["result"] for each in session.history[:3])
    assert missing["is_error"] and "'timezone' is a required property" in missing["content"]
    assert unknown["is_error"] and "Mars/Olympus" in unknown["content"]
    assert json.loads(found["content"])["datetime"].endswith("+09:00")
