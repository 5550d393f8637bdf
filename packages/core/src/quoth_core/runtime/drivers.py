"""Runs a loop that was written once, from sync or from async code.

A loop is a coroutine that does no I/O of its own: it asks the `Driver` that it was given. Under
`ASYNC` it is simply awaited. Under `SYNC` the driver calls blocking functions, so the coroutine
never waits and `run_sync` takes it to its end without an event loop.

asyncio is imported where it is used, because sync programs should not pay for it at start-up.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar, copy_context
from typing import Any, Protocol, TypeAlias, TypeVar

from ..errors import UnsupportedModeError

T = TypeVar("T")

Loop: TypeAlias = Coroutine[Any, Any, T]
Start: TypeAlias = Callable[[Callable[[], Loop[Any]]], Any]


class Driver(Protocol):
    """Does a loop's I/O, by blocking in sync code and by awaiting in async code."""

    is_async: bool

    async def call(
        self, sync: Callable[..., T], async_: Callable[..., Awaitable[T]], *args: Any
    ) -> T:
        """Call whichever of the two functions fits."""

    async def blocking(self, function: Callable[..., T], *args: Any) -> T:
        """Call a blocking function without stalling an event loop."""

    async def each(self, items: Any, handle: Callable[[Any], Awaitable[None]]) -> None:
        """Hand over each item of an iterator of this driver's kind, and always close it."""

    def pool(self, size: int) -> AbstractAsyncContextManager[Start]:
        """Open a pool that runs at most `size` loops at once. It yields `start(make_loop)`.

        Once a job has raised or was cancelled, and on exit, jobs that have not begun never do.
        On exit running tasks are cancelled; running threads cannot be, so they are waited for.
        """

    async def join(self, job: Any) -> Any:
        """Wait for a pool's job, and return its result."""

    def run(self, loop: Loop[T]) -> T:
        """From sync code, run a loop that was given this driver to its end."""


class _Sync:
    is_async = False

    async def call(
        self, sync: Callable[..., T], async_: Callable[..., Awaitable[T]], *args: Any
    ) -> T:
        return sync(*args)

    async def blocking(self, function: Callable[..., T], *args: Any) -> T:
        return function(*args)

    async def each(self, items: Iterator[Any], handle: Callable[[Any], Awaitable[None]]) -> None:
        try:
            for item in items:
                await handle(item)
        finally:
            if close := getattr(items, "close", None):
                close()

    def pool(self, size: int) -> AbstractAsyncContextManager[Start]:
        return _Threads(size)

    async def join(self, job: Any) -> Any:
        return job.result()

    def run(self, loop: Loop[T]) -> T:
        return run_sync(loop)


class _Pool:
    _failure: BaseException | None = None

    async def _run(self, make: Callable[[], Loop[Any]]) -> Any:
        # A job's slot goes to the next one before the pool's owner hears that it failed.
        if self._failure is not None:
            raise self._failure
        try:
            return await make()
        except BaseException as error:
            self._failure = error
            raise


class _PoolLeft(BaseException):
    """Ends a job whose result nobody will read, as a cancellation ends a task."""


_thread_pools: ContextVar[tuple["_Threads", ...]] = ContextVar("quoth_thread_pools", default=())


def end_if_pool_is_left() -> None:
    """End this thread's job if its pool was left, as by Ctrl-C. A long wait should call it."""
    if any(pool.is_left for pool in _thread_pools.get()):
        raise _PoolLeft


class _Threads(_Pool):
    is_left = False

    def __init__(self, size: int) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self._threads = ThreadPoolExecutor(size, thread_name_prefix="quoth")

    async def __aenter__(self) -> Start:
        return lambda make: self._threads.submit(copy_context().run, self._run_in_thread, make)

    def _run_in_thread(self, make: Callable[[], Loop[Any]]) -> Any:
        _thread_pools.set((*_thread_pools.get(), self))
        return run_sync(self._run(make))

    async def __aexit__(self, *_: object) -> None:
        self.is_left = True
        self._threads.shutdown(cancel_futures=True)


class _Async:
    is_async = True

    async def call(
        self, sync: Callable[..., T], async_: Callable[..., Awaitable[T]], *args: Any
    ) -> T:
        return await async_(*args)

    async def blocking(self, function: Callable[..., T], *args: Any) -> T:
        import asyncio

        return await asyncio.to_thread(function, *args)

    async def each(
        self, items: AsyncIterator[Any], handle: Callable[[Any], Awaitable[None]]
    ) -> None:
        try:
            async for item in items:
                await handle(item)
        finally:
            if close := getattr(items, "aclose", None):
                await close()

    def pool(self, size: int) -> AbstractAsyncContextManager[Start]:
        return _Tasks(size)

    async def join(self, job: Any) -> Any:
        return await job

    def run(self, loop: Loop[T]) -> T:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:  # An event loop is running here already, as in a notebook.
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(copy_context().run, lambda: asyncio.run(loop)).result()
        return asyncio.run(loop)


class _Tasks(_Pool):
    def __init__(self, size: int) -> None:
        import asyncio

        self._slots = asyncio.Semaphore(size)
        # In order, since a semaphore takes quadratic time to lose its waiters in any other.
        self._running: dict[asyncio.Task[Any], None] = {}

    async def __aenter__(self) -> Start:
        return self._start

    def _start(self, make: Callable[[], Loop[Any]]) -> Any:
        import asyncio

        task = asyncio.create_task(self._run_in_slot(make))
        self._running[task] = None
        task.add_done_callback(self._forget)
        return task

    async def _run_in_slot(self, make: Callable[[], Loop[Any]]) -> Any:
        async with self._slots:
            return await self._run(make)

    def _forget(self, task: Any) -> None:
        del self._running[task]
        if not task.cancelled():
            task.exception()  # Or asyncio logs it for each job that is never joined.

    async def __aexit__(self, *_: object) -> None:
        import asyncio

        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)


SYNC: Driver = _Sync()
ASYNC: Driver = _Async()


class BlockOn:
    """Awaited by a sync loop that cannot go on until a `concurrent.futures.Future` is done.

    `run_sync` blocks for it. A pool in `parking.py` runs other loops in that thread meanwhile.
    """

    def __init__(self, future: Any) -> None:
        self.future = future

    def __await__(self) -> Generator[Any, None, None]:
        yield self

    @staticmethod
    def expect(signal: object, loop: Loop[Any]) -> "BlockOn":
        """Return what a sync loop was suspended with, which can be nothing else."""
        if not isinstance(signal, BlockOn):
            loop.close()
            raise UnsupportedModeError("Sync code cannot wait for async work. Use the async form.")
        return signal


def run_sync(loop: Loop[T]) -> T:
    """Run a loop that was given `SYNC` to its end."""
    try:
        signal = loop.send(None)
        while True:
            future = BlockOn.expect(signal, loop).future
            try:
                future.exception()
            except BaseException as interruption:
                signal = loop.throw(interruption)
            else:
                signal = loop.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
