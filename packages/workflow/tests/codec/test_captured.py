"""Plain data is compared wherever it reaches a step from. Live objects and state are not."""

import asyncio
import tempfile
import time
import uuid
from collections import deque
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import randrange
from types import SimpleNamespace

import pytest

from quoth_workflow import MismatchError, workflow


@dataclass
class Option:
    strike: int
    call: bool = True


def same(value):
    return repr(value)


async def use(anything):
    return "used"


def maker(number):
    async def made():
        return number

    return made


@workflow
async def through(way, number):
    numbers = [number]

    def inner():
        return numbers[0]

    async def no_await():
        return number

    loop = asyncio.get_running_loop()
    ways = {
        "partial": lambda: asyncio.to_thread(partial(same, value={"n": number})),
        "nested partial": lambda: use([partial(same, partial(same, number))]),
        "closure": lambda: asyncio.to_thread(lambda: inner()),
        "default": lambda: asyncio.to_thread(lambda n=number: n),
        "executor": lambda: loop.run_in_executor(None, inner),
        "function": lambda: asyncio.to_thread([same, str][number - 1], 1),
        "lambda": lambda: asyncio.to_thread([lambda: 10, lambda: 15][number - 1]),
        "method": lambda: asyncio.to_thread(str(number).upper),
        "inner function": no_await,
        "factory": lambda: maker(number)(),
        "dataclass": lambda: use({"option": Option(number)}),
        "deque": lambda: use(deque([number])),
        "generator": lambda: use(2 * n for n in numbers),
        "generator's variable": lambda: use(number * n for n in {3}),
        "iterator": lambda: use(enumerate(map(str, {"key": number}.values()))),
    }
    made = ways[way]()
    return await made


@pytest.mark.parametrize(
    "way",
    [
        "partial",
        "nested partial",
        "closure",
        "default",
        "executor",
        "function",
        "lambda",
        "method",
        "inner function",
        "factory",
        "dataclass",
        "deque",
        "generator",
        "generator's variable",
        "iterator",
    ],
)
async def test_a_change_is_noticed(local, way):
    first = await local.run(through, way, 1)
    with pytest.raises(MismatchError, match="is given another"):
        await local.run(through, way, 2)
    assert await local.run(through, way, 1) == first


async def test_state_live_objects_and_what_the_program_shares_are_not_compared(local):
    class Client:
        def __init__(self, port):
            self.port = port

        def get(self):
            return "got"

    attempts = []

    async def helper(callback):
        attempts.append("helper")
        return len(attempts)

    @workflow
    async def main(client, callback):
        cache = {}
        for _ in range(2):
            await asyncio.to_thread(lambda: cache.setdefault("key", client.get()))
        await asyncio.to_thread(partial(client.get))
        await helper(callback)
        return await local.do("end")

    await local.crash("end", main, Client(1), print)
    assert await local.run(main, Client(2), repr) == "end"


async def test_captured_values_are_stored_only_as_digests(local):
    @workflow
    async def main(password):
        await asyncio.to_thread(lambda: len(password))

    await local.run(main, "hunter2")
    assert b"hunter2" not in local.database.read_bytes()


@pytest.mark.parametrize("first_rows", [[], ["header"]])
async def test_a_list_that_an_earlier_step_filled_is_no_error(local, first_rows):
    class Loader:
        async def fill(self):
            self.rows.append("row")

    async def fill(rows):
        rows.append("row")

    @workflow
    async def main():
        loader, rows = Loader(), list(first_rows)
        loader.rows = others = list(first_rows)
        await fill(rows)
        await loader.fill()
        count = await asyncio.to_thread(lambda: len(rows) + len(others))
        await local.do("end")
        return count

    with pytest.warns(RuntimeWarning, match="which an earlier step may have changed"):
        assert await local.resumed(main) == 2 * len(first_rows) + 2


async def total(numbers):
    return sum(numbers)


async def test_a_generator_over_a_dictionary_that_a_step_filled_is_no_error(local):
    async def fill(prices):
        prices["tea"] = 3

    @workflow
    async def main():
        await fill(prices := {"milk": 1})
        found = await total(price for price in prices.values())
        await local.do("end")
        return found

    with pytest.warns(RuntimeWarning, match="which an earlier step may have changed"):
        assert await local.resumed(main) == 4


async def test_the_order_of_a_dictionary_behind_a_generator_is_not_compared(local):
    @workflow
    async def main(words):  # As a set gives them, in another order in each process.
        lengths = {word: len(word) for word in words}
        return await total(length for length in lengths.values())

    assert await local.run(main, ["a", "bb"]) == await local.run(main, ["bb", "a"]) == 3


async def test_the_key_under_which_a_time_is_kept_is_still_compared(local):
    @workflow
    async def main(name):
        started = {}
        started[name] = time.time()
        return await asyncio.to_thread(lambda: name)

    await local.run(main, "a")
    with pytest.raises(MismatchError, match="another value of `name`"):
        await local.run(main, "b")


async def test_an_iterator_that_steps_read_in_turn_is_compared_once(local):
    @workflow
    async def main():
        numbers = iter(range(2))
        found = [await asyncio.to_thread(next, numbers, None) for _ in range(4)]
        await local.do("end")
        return found

    assert await local.resumed(main) == [0, 1, None, None]


@workflow
async def with_time_and_chance(local, way, number):
    started = time.time()
    deadline, request = started + 60, uuid.uuid4().hex

    def is_in_time():
        return time.time() < deadline and number

    with tempfile.TemporaryDirectory(prefix="scratch") as folder:
        ways = {
            "clock": is_in_time,
            "chance": lambda: len(request) and number,
            "folder": lambda: Path(folder).is_dir() and number,
            "partial": partial(lambda path, n=number: n, Path(folder, "page")),
        }
        found = await asyncio.to_thread(ways[way])
        await local.do("end")
        return found


@pytest.mark.parametrize("way", ["clock", "chance", "folder", "partial"])
async def test_time_chance_and_temporary_folders_only_warn(local, way):
    with pytest.warns(RuntimeWarning, match="comes from the clock, from chance or from a temp"):
        assert await local.resumed(with_time_and_chance, local, way, 1) == 1
    assert local.calls == ["end"]


@pytest.mark.filterwarnings("ignore:.*comes from the clock")
@pytest.mark.parametrize("way", ["clock", "chance", "folder"])
async def test_other_data_beside_them_is_still_compared(local, way):
    await local.run(with_time_and_chance, local, way, 1)
    with pytest.raises(MismatchError, match="another value of `number`"):
        await local.run(with_time_and_chance, local, way, 2)


def new_id():
    return uuid.uuid4().hex[:12]


async def test_chance_through_a_helper_or_an_imported_function_only_warns(local):
    @workflow
    async def main():
        request, seed = new_id(), randrange(10**12)
        found = await asyncio.to_thread(lambda: len(request) + min(seed, 0))
        await local.do("end")
        return found

    with pytest.warns(RuntimeWarning, match="comes from the clock, from chance"):
        assert await local.resumed(main) == 12


async def test_a_body_that_only_logs_the_time_compares_its_partials(local):
    @workflow
    async def main(number):
        started = time.monotonic()
        found = await asyncio.to_thread(partial(same, number))
        local.did(time.monotonic() - started)
        return found

    await local.run(main, 1)
    with pytest.raises(MismatchError, match="argument 1"):
        await local.run(main, 2)


async def test_the_callers_temporary_folder_and_a_namespace_only_warn(local, tmp_path):
    @workflow
    async def main(folder, options):
        return await asyncio.to_thread(lambda: Path(folder).is_dir()), await use(options)

    await local.run(main, tempfile.mkdtemp(dir=tmp_path), SimpleNamespace(resume=False))
    with pytest.warns(RuntimeWarning) as warned:
        found = await local.run(main, tempfile.mkdtemp(dir=tmp_path), SimpleNamespace(resume=True))
    assert found == (True, "used")
    assert "`folder`, which names a temporary" in str(warned[0].message)
    assert "`anything`, which may be settings" in str(warned[1].message)
