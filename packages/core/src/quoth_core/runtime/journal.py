"""The seam through which a workflow records and replays work. Without one it does nothing."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from ..messages import Reply, Request
from .drivers import Driver

T = TypeVar("T")


class Step(NamedTuple):
    """A piece of work whose result a workflow records, such as a model call."""

    kind: str
    """Such as `model`, `tool`, `approval`, `request` or `item`."""
    name: str
    arguments: Any
    """What tells this step from others of its name. Of a model call, the `Request`."""
    result_type: Any
    undo: Callable[[str], Awaitable[None]] | None = None
    """Given the step's key, puts back what it took, if it is cancelled and its result is lost."""

    def run(self, driver: Driver, work: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """Do `work()` as this step of the current journal, or just do it if there is none."""
        journal = current_journal.get()
        return work() if journal is None else journal.run_step(driver, self, work)


class Journal(Protocol):
    """Keeps the results of steps. Its own failures are `JournalError`s."""

    async def run_step(self, driver: Driver, step: Step, run: Callable[[], Awaitable[T]]) -> T:
        """Return the step's recorded result, or else await `run()` in this same task."""

    async def reject(self, driver: Driver, reply: Reply) -> None:
        """Discard the reply that a step just gave, so that a resumed run asks again."""

    def key(self) -> str | None:
        """Return an id for the step in progress, which is the same after a restart."""

    def will_change(self, restorable: "Restorable", is_new: bool) -> None:
        """Mark the state of an object, before the step in progress changes it."""

    def remote_work(self) -> "RemoteWork | None":
        """Return the step in progress as remote work, if it is a model call that is recorded."""


class RemoteWork(Protocol):
    """A model call that goes on at a vendor while nothing runs here, such as one in a batch."""

    run: object
    """The same for all the steps of one run."""
    state: Any
    """Whatever the provider keeps in memory for this step. It begins as None."""

    def notes(self) -> Any:
        """Return what was last noted, also before a restart. An outcome erases it."""

    def note(self, notes: Any) -> None:
        """Have JSON-ready data stored with the next commit."""

    async def commit(self, driver: Driver) -> None:
        """Return when the notes of all the run's steps would survive a crash."""

    def rest(self, until: float | None) -> None:
        """Let an async run give up its worker until that time. None takes that back."""


@runtime_checkable
class Restorable(Protocol):
    """An object whose changes during a step are stored with that step's result.

    It calls the journal's `will_change` first, since a step that can reach it is not always the one
    that uses it.
    """

    def __quoth_mark__(self) -> Any:
        """Return a marker of this object's present state."""

    def __quoth_changes_since__(self, mark: Any) -> Any:
        """Return the changes since `mark` as JSON-ready data, without the rest of the state."""

    def __quoth_apply_changes__(self, changes: Any) -> None:
        """Repeat the changes, on an object that is as the original was at the mark."""


current_journal: ContextVar[Journal | None] = ContextVar("quoth_journal", default=None)
request_recorder: ContextVar[Callable[[Request, str], None] | None] = ContextVar(
    "quoth_request_recorder", default=None
)
"""During a recorded model call: is given the request as its last wrapper left it, and the model."""
request_identity: ContextVar[Callable[[Request], str | None] | None] = ContextVar(
    "quoth_request_identity", default=None
)
"""May say what a run finds a request by, if its text would not be the same in a resumed run."""


async def reject(driver: Driver, reply: Reply) -> None:
    """Tell the current journal that `reply` must not be replayed as a success."""
    if (journal := current_journal.get()) is not None:
        await journal.reject(driver, reply)
