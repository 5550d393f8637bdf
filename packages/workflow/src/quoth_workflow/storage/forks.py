"""Copies a run without some of its steps, so that its program does those again."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import count

from quoth_store._internal import Database, Row, Transaction

from ..errors import RunNotFoundError, WorkflowError
from .journal import RunJournal
from .runs import add_run, find_run
from .sent import copy_messages
from .spending import recount, run_columns
from .tables import (
    CONTAINERS,
    UNMATCHED,
    Record,
    extras_of,
    lineage,
    read_records,
    values_of,
    write_rows,
)


def fork_run(db: Database, run_id: str, step: int | None, new_id: str | None = None) -> str:
    """Copy a run, and return the new run's id.

    With the number of a `step`, the copy redoes that step and what follows it, and keeps parallel
    branches. With None it redoes only the steps that failed, and those whose arguments then differ.
    """

    def read(tx: Transaction) -> tuple[Row, list[Record]]:
        source = find_run(tx, run_id)
        return source, read_records(tx, source["token"], "ORDER BY number")

    def write(tx: Transaction) -> str:
        name = _free_id(tx, run_id, new_id)
        columns = {column: source[column] for column in ("name", "inputs", "version", "patches")}
        if step is None:  # What failed may have had its effect, so it is tried under the same key.
            columns |= {"format": source["format"], "keys_of": source["keys_of"] or source["token"]}
        row = add_run(tx, name, **columns, **totals, status="forked", forked_from=run_id)
        write_rows(tx, [values_of(replace(record, run=row["token"])) for record in kept])
        copy_messages(tx, source["token"], row["token"])
        return name

    source, records = db.read_sync(read)
    kept = _without_failed(run_id, records) if step is None else _before(run_id, records, step)
    totals = run_columns(recount(kept))
    forked: str = db.write_sync(write, point="workflow.fork")
    return forked


def _free_id(tx: Transaction, run_id: str, wanted: str | None) -> str:
    for name in [wanted] if wanted else (f"{run_id[:180]}-fork-{n}" for n in count(1)):
        if not tx.value("SELECT 1 FROM quoth_runs WHERE id = ?", name):
            return name
    raise WorkflowError(f"There is already a run {wanted!r}. Choose another id.")


def _reopened(record: Record) -> Record:
    """Return a step as it was before it had done anything."""
    cleared = ("outcome", "extras", "handled_by", "channel", "deadline", "ended", "turn", "sent")
    return replace(record, state="running", **dict.fromkeys(cleared))  # type: ignore[arg-type]


def _keep_order_until(records: list[Record], is_redone: Callable[[Record], bool]) -> None:
    """Take their turns from the outcomes that came after one that is redone."""
    first: dict[int | None, int] = {}
    for record in filter(is_redone, records):
        if record.turn is not None:
            first[record.entry] = min(record.turn, first.get(record.entry, record.turn))
    for record in records:
        if record.turn is not None and record.turn >= first.get(record.entry, record.turn + 1):
            record.turn = None


def _before(run_id: str, records: list[Record], number: int) -> list[Record]:
    """Return the records that do not depend on the step of that number."""
    records = [record for record in records if not record.path.startswith(UNMATCHED)]
    target = next((record for record in records if record.number == number), None)
    if target is None:
        raise RunNotFoundError(f"The run {run_id!r} has no step {number}. See `quoth runs show`.")
    by_path = {record.path: record for record in records}
    *around, _ = line = lineage(target.path)

    def comes_first(mine: str, targets: str) -> bool:
        parent, _, position = mine.rpartition(".")
        if parent in by_path and by_path[parent].kind == "gather":
            return True
        if position.isdigit() and (other := targets.rpartition(".")[2]).isdigit():
            return int(position) < int(other)
        return mine in by_path and by_path[mine].number < by_path[targets].number

    def is_kept(record: Record) -> bool:
        pairs = zip(lineage(record.path), line, strict=False)
        forks = next(((mine, targets) for mine, targets in pairs if mine != targets), None)
        # A deadline that passed while the target ran has to start anew.
        is_spent = record.kind == "wait_for" and (record.ended or 0) > target.started
        return (
            forks is not None and comes_first(*forks) and not (is_spent and not has_inside(record))
        )

    def has_inside(record: Record) -> bool:
        return f"{record.path}.1" in by_path

    kept = set(filter(is_kept, records))
    _keep_order_until(records, lambda record: record not in kept)
    numbers = {record.number for record in kept} | {target.number}
    numbers |= {by_path[path].number for path in around if "." in path}
    for record in kept:
        if record.handled_by not in numbers:
            record.handled_by = None
        if record.state == "waiting":  # The fork asks for itself.
            record.state, record.channel = "running", None
    return [*(_reopened(by_path[path]) for path in around), *(r for r in records if r in kept)]


def failed_items_in(record: Record) -> int:
    """Return 1 for an item that failed, and for a `gather` the errors among its results."""
    if record.kind == "gather":
        return int(extras_of(record).get("failed", 0))
    return int(record.kind == "item" and record.state == "failed")


def _without_failed(run_id: str, records: list[Record]) -> list[Record]:
    """Return the records with the failed ones open again.

    What a body does after a failure may now differ, so its later steps lose their positions. Each
    is used again if the program makes the same call.
    """
    records = [record for record in records if not record.path.startswith(UNMATCHED)]
    by_path = {record.path: record for record in records}

    def is_entered(record: Record) -> bool:
        return record.kind in CONTAINERS or "again" in extras_of(record)

    def outermost_checkpoint(record: Record) -> Record | None:
        line = filter(None, map(by_path.get, lineage(record.path)))
        return next((step for step in line if not is_entered(step)), None)

    failed: set[Record] = set()
    last_success: dict[object, int] = {}
    for record in reversed(records):
        parent = by_path.get(record.path.rpartition(".")[0])
        content = (parent, record.name, record.arguments, record.captured)
        if record.state == "done" and record.kind == "call" and parent and parent.kind != "gather":
            last_success.setdefault(content, record.number)
        elif record.state in ("failed", "rejected"):
            # The body has seen it fail, and has then made the same call with success.
            if record.number < (record.handled_by or 0) <= last_success.get(content, 0):
                continue
            # A helper that has a result got over its own failures, but not over failed items.
            outermost = outermost_checkpoint(record)
            if record.kind == "item" or outermost is None or outermost.state != "done":
                failed.add(record)
    if not failed:
        raise WorkflowError(f"No step of the run {run_id!r} has failed. See `quoth runs show`.")

    redone = {by_path[path] for r in failed for path in lineage(r.path) if path in by_path}
    first = min((r.number for r in failed if r.kind not in CONTAINERS or r.turn), default=0)
    _keep_order_until(records, lambda record: record in redone or record.number >= first)
    kept = []
    for record in records:
        outermost, is_later = outermost_checkpoint(record), record.number >= first
        if record.kind == "order" and record.turn is None:
            continue
        # What a later step said in a session may now follow another conversation.
        is_stale = is_later and (
            outermost is None or {"sessions", "changes"} & set(extras_of(record))
        )
        if record in redone or record.state == "waiting" or is_stale:
            record = _reopened(record)
            if outermost is None and is_later:
                record.state = "cancelled"  # So that another call may take its place.
        if outermost and outermost.number >= first and outermost.path.rpartition(".")[2].isdigit():
            record = replace(record, path=UNMATCHED + record.path)
        kept.append(record)
    return kept


class Unmatched:
    """The steps of a fork that wait to be used by a call with the same content."""

    def __init__(self, journal: RunJournal) -> None:
        self._journal = journal
        self.by_content: dict[tuple[str, str, str], list[Record]] = defaultdict(list)
        self._inside: dict[str, list[Record]] = defaultdict(list)
        unmatched = {path: r for path, r in journal.recorded.items() if path[0] == UNMATCHED}
        for record in sorted(unmatched.values(), key=lambda record: record.number):
            outermost = next(path for path in lineage(record.path) if path in unmatched)
            self._inside[outermost].append(record)
            if outermost == record.path:
                self.by_content[record.kind, record.name, record.arguments].append(record)

    def match(self, path: str, kind: str, name: str, arguments: str, captured: str | None) -> None:
        """Move the first step with this content to `path`, if no step has a result there."""
        recorded, candidates = self._journal.recorded, self.by_content.get((kind, name, arguments))
        if not candidates or (path in recorded and recorded[path].state != "cancelled"):
            return
        parent = UNMATCHED + path.rpartition(".")[0]
        same = [r for r in candidates if not r.captured or r.captured == captured]
        found = next((r for r in same if r.path.rpartition(".")[0] == parent), same and same[0])
        if not found:
            return
        candidates.remove(found)
        if displaced := recorded.pop(path, None):
            displaced.path = f"{UNMATCHED}{UNMATCHED}{displaced.number}"
            self._journal.note(displaced)
        old = found.path
        for record in self._inside.pop(old):
            del recorded[record.path]
            record.path = path + record.path.removeprefix(old)
            recorded[record.path] = record
            self._journal.note(record)
