import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from quoth_core import prompt
from quoth_providers_api import OllamaAPI

pytestmark = pytest.mark.parametrize("kind", ["openai", "anthropic", "ollama"])


@prompt
def chat() -> str:
    """Hi"""


@prompt
async def achat() -> str:
    """Hi"""


def connections(server):
    return len({request.port for request in server.requests})


def hung_up(server, times=1):
    return all(server.closed.acquire(timeout=10) for _ in range(times))


def test_one_connection_serves_calls_and_streams_until_closed(kind, make, server):
    with make(kind) as provider:
        assert [chat(provider=provider), "".join(chat.stream(provider=provider))] == ["Hello"] * 2
        provider.call("Hi")
    assert connections(server) == 1 and hung_up(server)
    assert provider.call("Hi") == ("Hello", [])


def test_each_event_loop_has_a_client_that_ends_with_it(kind, make, server):
    provider = make(kind)

    async def twice():
        return [await achat(provider=provider), await achat(provider=provider)]

    for _ in range(2):
        assert asyncio.run(twice()) == ["Hello"] * 2
        assert hung_up(server)
    assert (len(server.requests), connections(server)) == (4, 2)
    gc.collect()


def test_loops_in_several_threads_share_a_provider(kind, make, server):
    provider, together = make(kind), threading.Barrier(3)

    async def ask():
        together.wait()
        return await achat(provider=provider)

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda _: asyncio.run(ask()), range(3))) == ["Hello"] * 3
    assert hung_up(server, 3)


async def test_aclose_closes_now(kind, make, server):
    async with make(kind) as provider:
        await provider.acall("Hi")
    assert await asyncio.to_thread(hung_up, server)


def test_a_reader_that_leaves_hangs_up(kind, make, server):
    server.begins(promise=100)
    with chat.stream(provider=make(kind)) as stream:
        assert next(stream) == "Hel"
    assert hung_up(server)


async def test_an_async_reader_that_leaves_hangs_up(kind, make, server):
    server.begins(promise=100)
    async with achat.stream(provider=make(kind)) as stream:
        assert await anext(stream) == "Hel"
    assert await asyncio.to_thread(hung_up, server)


async def test_cancelling_hangs_up_and_leaves_the_provider_usable(kind, make, server):
    provider, arrived = make(kind), threading.Event()
    server.script.append(lambda handler: (arrived.set(), handler.rfile.read(1)))
    call = asyncio.create_task(provider.acall("Hi"))
    await asyncio.to_thread(arrived.wait)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert await asyncio.to_thread(hung_up, server)
    assert await provider.acall("Hi") == ("Hello", [])


def test_providers_that_are_dropped_leave_no_connection(kind, make, server):
    build = type(make(kind))
    url = server.url if build is OllamaAPI else f"{server.url}/v1"
    build("m", base_url=url).call("Hi")
    assert hung_up(server)

    async def drop_some():
        # Opening a client closes those whose providers have been collected by then.
        for opened in range(1, 100):
            await build("m", base_url=url).acall("Hi")
            if server.closed.acquire(blocking=False):
                return opened
        pytest.fail("No connection was closed while the loop ran.")

    assert hung_up(server, asyncio.run(drop_some()) - 1)
