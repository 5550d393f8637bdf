"""What a body does between its steps happens again in a replay."""

import asyncio
import contextlib
import contextvars
import functools
import itertools
import sqlite3

import pytest

from quoth_workflow import MismatchError, Workflow, WorkflowError, idempotency_key, workflow
from quoth_workflow._internal import RunControl


def turns_of(database):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        sql = "SELECT turn, number FROM quoth_steps WHERE turn IS NOT NULL ORDER BY turn"
        return connection.execute(sql).fetchall()


class Door:
    def __init__(self, log):
        self.log = log

    async def __aenter__(self):
        self.log.append("in")
        return self

    async def __aexit__(self, *_):
        self.log.append("out")


async def test_a_context_manager_however_it_is_entered(local):
    @workflow
    async def main():
        door, stack = Door(log := []), contextlib.AsyncExitStack()
        await door.__aenter__()
        await door.__aexit__(None, None, None)
        assert await stack.enter_async_context(door) is door
        await asyncio.wait_for(stack.aclose(), 60)
        await local.do("end")
        return log

    assert await local.resumed(main) == ["in", "out"] * 2


async def test_closing_a_stack_repeats_no_helper_that_was_pushed_onto_it(local):
    @workflow
    async def main():
        stack, log = contextlib.AsyncExitStack(), []

        async def note():
            log.append("noted")

        await stack.enter_async_context(Door(log))
        stack.push_async_callback(note)
        stack.push_async_callback(local.do, name="refund")
        await stack.aclose()
        await local.do("end")
        return log

    assert await local.resumed(main) == ["in", "noted", "out"]
    assert local.calls == ["refund", "end"]


async def test_the_error_of_a_stacks_callback_comes_again_without_its_effect(local):
    @workflow
    async def main():
        stack, problem = contextlib.AsyncExitStack(), None
        stack.push_async_callback(local.fail, "refund")
        try:
            await stack.aclose()
        except ValueError as error:
            problem = str(error)
        await local.do("end")
        return problem

    assert await local.resumed(main) == "refund"
    assert local.calls == ["refund", "end"]


class Consumer:
    def __init__(self, messages):
        self.messages = messages

    def __aiter__(self):
        return self

    async def __anext__(self):
        if not self.messages:
            raise StopAsyncIteration
        if self.messages[0] is None:
            await asyncio.Event().wait()
        if isinstance(message := self.messages.pop(0), Exception):
            raise message
        return message


@workflow
async def consume(local, consumer):
    found = [await anext(consumer), await anext(consumer)]
    await local.do("end")
    return found + [message async for message in consumer]


warns_of_the_consumer = pytest.mark.filterwarnings("ignore:The Consumer of step")


@warns_of_the_consumer
async def test_a_consumer_that_goes_on_where_it_was_loses_no_message(local):
    messages = list("abcd")
    await local.crash("end", consume, local, Consumer(messages))
    with pytest.warns(RuntimeWarning, match="Consumer of step 2 is not read again"):
        assert await local.run(consume, local, Consumer(messages)) == list("abcd")
    messages.append("later")
    assert await local.run(consume, local, Consumer(messages)) == list("abcd")
    assert messages == ["later"]


@workflow
async def consume_with_patience(local, consumer):
    found = []
    for _ in range(2):
        try:
            async with asyncio.timeout(0.2):
                found.append(await anext(consumer))
        except (TimeoutError, ConnectionError) as error:
            found.append(type(error).__name__)
    await local.do("end")
    return found + [message async for message in consumer]


@warns_of_the_consumer
@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        (["a", None], ["b", "c"], ["a", "TimeoutError"]),
        ([None], ["b", "c"], ["TimeoutError"] * 2),
        (["a", ConnectionError()], ["b", "c"], ["a", "ConnectionError"]),
        (["a", ConnectionError()], ["a", ConnectionError(), "b", "c"], ["a", "ConnectionError"]),
        ([ConnectionError(), "a"], ["a", "b", "c"], ["ConnectionError", "a"]),
    ],
)
async def test_a_read_that_timed_out_or_failed_takes_no_message(local, before, after, found):
    await local.crash("end", consume_with_patience, local, Consumer(before))
    assert await local.run(consume_with_patience, local, Consumer(after)) == [*found, "b", "c"]


async def test_a_consumer_whose_messages_cannot_be_stored_is_warned_of(local):
    await local.crash("end", consume, local, Consumer([object(), object()]))
    with pytest.warns(RuntimeWarning, match="Consumer of step 2 is read again"):
        await local.run(consume, local, Consumer([object(), object()]))


@warns_of_the_consumer
async def test_a_consumer_that_starts_over_gives_no_message_twice(local):
    await local.crash("end", consume, local, Consumer(list("abcd")))
    with pytest.raises(MismatchError, match="step 3.*another value"):
        await local.run(consume, local, Consumer(list("aXcd")))
    assert await local.run(consume, local, Consumer(list("abcd"))) == list("abcd")


async def test_a_generator_however_it_is_read_keeps_the_keys_of_its_effects(local):
    keys = []

    async def numbers():
        for number in range(6):
            keys.append((number, idempotency_key()))
            yield number

    @workflow
    async def main():
        source = numbers()
        later = anext(source, None)
        found = [await later, await source.asend(None), await source.__anext__()]
        found.append(await asyncio.wait_for(anext(source), 60))
        await local.do("end")
        return found + [number async for number in source]

    assert await local.resumed(main) == list(range(6))
    assert len(set(keys)) == len({key for _, key in keys}) == 6


async def test_the_awaits_of_a_generator_inside_the_body_are_steps(local):
    @workflow
    async def main():
        async def pages():
            for name in ["a", "b", "end"]:
                yield await local.do(name)

        return [page async for page in pages()]

    assert await local.resumed(main) == local.calls == ["a", "b", "end"]


@pytest.mark.parametrize("reads_on", [False, True])
async def test_a_generator_that_gives_another_value_is_an_error_only_if_it_is_read_on(
    local, reads_on
):
    counter = itertools.count()

    async def tickets():
        while True:
            yield next(counter)

    @workflow
    async def main():
        source = tickets()
        first = await anext(source)
        await local.do("end")
        return await anext(source) if reads_on else first

    await local.crash("end", main)
    with (
        pytest.raises(MismatchError, match="another value")
        if reads_on
        else contextlib.nullcontext()
    ):
        assert await local.run(main) == 0


def with_wraps(function):
    @functools.wraps(function)
    async def wrapper(*args):
        return await function(*args)

    return wrapper


def without_wraps(function):
    async def wrapper(*args):
        return await function(*args)

    return wrapper


def with_named_parameters(function):
    async def wrapper(notes, name, seconds):
        return await function(notes, name, seconds)

    return wrapper


def in_a_task(function):
    @functools.wraps(function)
    async def wrapper(*args):
        return await asyncio.create_task(function(*args))

    return wrapper


class AsObject:
    def __init__(self, function):
        self.function = function

    async def __call__(self, *args):
        return await self.function(*args)


@pytest.mark.parametrize(
    "decorator", [with_wraps, without_wraps, with_named_parameters, in_a_task, AsObject]
)
async def test_decorated_workflows_run_again_and_in_order(local, decorator):
    async def after(name, seconds):
        await asyncio.sleep(seconds)
        return await local.do(name)

    @decorator
    @workflow
    async def collect(notes, name, seconds):
        notes.append(await after(name, seconds))

    @workflow
    async def main():
        notes = []
        await asyncio.gather(collect(notes, "slow", 0.1), collect(notes, "fast", 0))
        await local.do("end")
        return notes

    assert await local.resumed(main) == ["fast", "slow"]
    assert local.calls == ["fast", "slow", "end"]


async def test_a_decorator_that_passes_on_something_new_repeats_no_step(local):
    counter = itertools.count()

    def numbered(function):
        @functools.wraps(function)
        async def wrapper():
            number = next(counter)
            return [number, await function(number)]

        return wrapper

    @numbered
    @workflow
    async def inner(request_number):
        return await local.do("a")

    @workflow
    async def main():
        return await inner(), await local.do("end")

    assert await local.resumed(main) == ([0, "a"], "end")
    assert local.calls == ["a", "end"]


async def test_an_inner_function_runs_again_only_if_it_changes_the_bodys_objects(local):
    counter = itertools.count()

    class Cart:
        total = 0

        def add(self, cents):
            self.total += cents

    @workflow
    async def main(given):
        cart, notes, rows = Cart(), [], [{"id": number} for number in range(900)]

        def write(text):
            notes.append(text)

        async def add(cents):
            cart.add(cents)

        async def note(text):
            write(text)

        async def count():
            given.total += 1

        async def send():
            local.did(f"mail to {len(rows)}")
            return next(counter)

        async def later():
            notes.append(await local.do("later"))

        await add(5)
        await count()
        await note("note")
        await (lambda: later())()
        await asyncio.shield(later())
        number = await send()
        await local.do("end")
        return cart.total + given.total, notes, number

    await local.crash("end", main, Cart())
    assert await local.run(main, Cart()) == (6, ["note", "later", "later"], 0)
    assert local.calls.count("mail to 900") == 1


async def test_an_inner_function_does_not_use_a_client_of_the_programs_own_twice(local):
    class Mailer:
        sent = 0

        def send(self):
            local.did("mail")
            self.sent += 1

    class Desk:
        def __init__(self):
            self.mailer, self.notes = Mailer(), []

        @workflow
        async def main(self):
            mailer = self.mailer

            async def send():
                mailer.send()

            async def note():
                self.notes.append("noted")

            await send()
            await note()
            await local.do("end")
            return self.notes

    await local.crash("end", Desk().main)
    with pytest.warns(RuntimeWarning, match="send has changed an object that the run was given"):
        assert await local.run(Desk().main) == ["noted"]
    assert local.calls == ["mail", "end"]


async def test_a_context_manager_that_opens_sooner_in_a_replay_keeps_the_order(local):
    delays = iter([60, 0, 0])

    @contextlib.asynccontextmanager
    async def connection():
        if delay := next(delays):
            await asyncio.sleep(delay)
        try:
            yield
        finally:
            await asyncio.sleep(0.01)

    async def after(seconds):
        await asyncio.sleep(seconds)
        return seconds

    @workflow
    async def main():
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.01), connection():
                await local.do("connected")
        finished = [await each for each in asyncio.as_completed([after(0.02), after(0)])]
        await local.do(f"got {finished}")
        await local.do("end")

    await local.crash("end", main)
    before = turns_of(local.database)
    await local.run(main)
    assert turns_of(local.database)[: len(before)] == before
    assert local.calls == ["got [0, 0.02]", "end"]


async def test_a_decorated_inner_function_that_changes_the_body_is_refused_with_a_safe_fix(local):
    @workflow
    async def broken():
        notes = []

        @with_wraps
        async def note():
            notes.append(await local.do("a"))

        await note()

    @workflow
    async def fixed():
        notes = []

        @with_wraps
        @workflow
        async def note():
            notes.append(await local.do("b"))

        await note()
        await local.do("end")
        return notes

    with pytest.raises(WorkflowError, match="put @workflow directly above"):
        await local.run(broken, run_id="broken")
    assert await local.resumed(fixed) == ["b"]


async def test_a_queue_of_the_bodys_own_is_filled_and_emptied_again(local):
    @workflow
    async def main():
        queue = asyncio.Queue[object]()
        for item in (1, 2, object):
            await queue.put(item)
        first = await queue.get()
        await local.do("end")
        return first, await queue.get(), await queue.get(), queue.qsize()

    assert await local.resumed(main) == (1, 2, object, 0)


async def test_what_a_helper_put_into_a_queue_or_an_event_is_replayed(local):
    async def produce(queue, event):
        await asyncio.sleep(0.01)
        queue.put_nowait(await local.do("item"))
        event.set()

    @workflow
    async def main():
        queue, event = asyncio.Queue(), asyncio.Event()
        found = await asyncio.gather(queue.get(), event.wait(), produce(queue, event))
        queue.task_done()
        await local.do("end")
        return found

    assert await local.resumed(main) == ["item", True, None]
    assert local.calls == ["item", "end"]


async def test_a_queue_that_the_caller_fills_on_each_start_gives_no_item_twice(local):
    @workflow
    async def main(queue):
        while not queue.empty():
            await local.do(await queue.get())

    def filled():
        queue = asyncio.Queue()
        for name in ["a", "end", "b"]:
            queue.put_nowait(name)
        return queue

    await local.crash("end", main, filled())
    await local.run(main, filled())
    assert local.calls == ["a", "end", "b"]


async def test_a_future_and_a_condition_of_the_bodys_own(local):
    @workflow
    async def main():
        future, condition, log = asyncio.get_running_loop().create_future(), asyncio.Condition(), []

        async def waits():
            async with condition:
                await condition.wait_for(lambda: log)
            future.set_result(log[0])

        async def tells():
            log.append(await local.do("a"))
            async with condition:
                condition.notify()

        found = await asyncio.gather(future, waits(), tells())
        await local.do("end")
        return found[0]

    assert await local.resumed(main) == "a"


async def test_a_context_variable_that_the_body_sets_reaches_its_caller(local):
    user = contextvars.ContextVar("user")

    @workflow
    async def main():
        user.set(await local.do("ada"))

    await local.run(main)
    assert user.get() == "ada"


async def test_a_body_and_its_caller_can_reset_with_each_others_tokens(local):
    user, shop = contextvars.ContextVar("user"), contextvars.ContextVar("shop")
    tokens = [user.set("ada")]

    @workflow
    async def main():
        await local.do("a")
        user.reset(tokens.pop())
        tokens.append(shop.set("north"))

    async with Workflow(local.database, run_id="r"):
        await main()
    assert (user.get(None), shop.get()) == (None, "north")
    shop.reset(tokens.pop())
    assert shop.get(None) is None


async def test_waiting_for_what_a_replayed_helper_did_in_memory_is_an_error_and_no_hang(local):
    async def fill(queue):
        queue.put_nowait("job")

    @workflow
    async def main():
        queue = asyncio.Queue()
        await fill(queue)
        await local.do("end")
        return await queue.get()

    await local.crash("end", main)
    with pytest.raises(WorkflowError, match="step 2, fill, did to its Queue.*--from 2"):
        await local.run(main)
    assert await local.run(main, run_id=RunControl(local.database).fork("r", 2)) == "job"
