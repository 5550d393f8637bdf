"""How runs and their steps are stored."""

from dataclasses import dataclass, fields
from itertools import accumulate
from operator import attrgetter
from typing import Literal, TypeAlias

from quoth_store._internal import Schema, Transaction

State: TypeAlias = Literal["running", "waiting", "done", "failed", "rejected", "cancelled"]


def create_runs_and_steps(tx: Transaction) -> None:
    """Steps refer to a run's random `token`, so a run that reuses an id inherits nothing."""
    tx.define(
        """CREATE TABLE quoth_runs (
            id TEXT PRIMARY KEY, token TEXT NOT NULL, name TEXT, version TEXT,
            inputs TEXT NOT NULL, status TEXT NOT NULL, error TEXT, forked_from TEXT,
            created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL,
            input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL)""",
        "CREATE INDEX quoth_runs_by_age ON quoth_runs (created, id)",
        "CREATE INDEX quoth_runs_by_status ON quoth_runs (status, created, id)",
        """CREATE TABLE quoth_steps (
            run TEXT NOT NULL, number BIGINT NOT NULL, path TEXT NOT NULL, kind TEXT NOT NULL,
            name TEXT NOT NULL, arguments TEXT NOT NULL, started DOUBLE PRECISION NOT NULL,
            state TEXT NOT NULL, outcome TEXT, typed BIGINT NOT NULL, extras TEXT,
            handled_by BIGINT, channel TEXT, deadline DOUBLE PRECISION, ended DOUBLE PRECISION,
            input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL,
            PRIMARY KEY (run, number))""",
        "CREATE INDEX quoth_steps_waiting ON quoth_steps (run, number) WHERE state = 'waiting'",
    )


SCHEMA = Schema("workflow", [create_runs_and_steps])


@dataclass(slots=True, eq=False)
class Record:
    """A row of `quoth_steps`."""

    run: str
    number: int
    """Counts the steps of a run in the order in which they started."""
    path: str
    """The parent's path and a dot, then a position, or else a digest and an occurrence."""
    kind: str
    name: str
    arguments: str
    started: float
    state: State = "running"
    outcome: str | None = None
    """JSON: the result, or the error."""
    typed: int = 0
    extras: str | None = None
    """JSON: what else a replay needs, such as the changes to a session."""
    handled_by: int | None = None
    """Of a failure: the step which shows that the program went on."""
    channel: str | None = None
    deadline: float | None = None
    ended: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    """With those of the steps inside it, and of earlier attempts."""

    @property
    def final(self) -> bool:
        """Whether it is replayed, and not tried again."""
        return self.state == "done" or self.handled_by is not None


COLUMNS = tuple(field.name for field in fields(Record))
STEPS = f"quoth_steps ({', '.join(COLUMNS)})"
values_of = attrgetter(*COLUMNS)

_SELECT = f"SELECT {', '.join(COLUMNS)} FROM quoth_steps WHERE run = ?"
_UPSERT = (
    f"INSERT INTO {STEPS} VALUES ({', '.join('?' * len(COLUMNS))}) "
    "ON CONFLICT (run, number) DO UPDATE SET "
    + ", ".join(f"{column} = excluded.{column}" for column in COLUMNS[2:])
)


def read_records(tx: Transaction, token: str, rest: str = "", *values: object) -> list[Record]:
    """A run's steps. `rest` continues the WHERE clause."""
    return [Record(*row) for row in tx.tuples(f"{_SELECT} {rest}", token, *values)]


def write_records(tx: Transaction, records: list[Record]) -> None:
    """Add or replace steps."""
    tx.execute_many(_UPSERT, map(values_of, records))


def lineage(path: str) -> list[str]:
    """The paths of the steps around a step, outermost first, and last its own."""
    return list(accumulate(path.split("."), "{}.{}".format))


def claim_name(run_id: str) -> str:
    """What the owner of a run claims."""
    return f"run {run_id!r}"
