import os

import pytest

from quoth_core._internal import SYNC, run_sync
from quoth_store import ClaimError

OWNER = "db = connect(); run_sync(db.claim(SYNC, 'run')); print(); input()"


def test_a_name_has_one_owner_until_it_is_released_or_closed(db, location, notes):
    with notes(location) as other:
        claim = run_sync(db.claim(SYNC, "run"))
        with pytest.raises(ClaimError, match="Another owner is working on run"):
            run_sync(other.claim(SYNC, "run"))
        run_sync(db.release(SYNC, claim))
        run_sync(other.claim(SYNC, "run"))
        assert run_sync(db.claimed(SYNC)) == {"run"}
    assert run_sync(db.claimed(SYNC)) == set()


def test_a_claim_ends_with_its_process(db, location, child, eventually):
    owner = child(OWNER, location)
    owner.stdout.readline()
    with pytest.raises(ClaimError):
        run_sync(db.claim(SYNC, "run"))
    owner.kill()
    eventually(lambda: not run_sync(db.claimed(SYNC)))
    db.write_sync(db.add, "mine", claim=run_sync(db.claim(SYNC, "run")))
    assert db.texts() == ["mine"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_does_not_keep_its_dead_parents_claim(db, location, child, eventually):
    script = """
        db = connect()
        run_sync(db.claim(SYNC, "run"))
        if os.fork():
            os.wait()
        print()
        input()
        print(run_sync(db.claimed(SYNC)))
    """
    owner = child(script, location)
    owner.stdout.readline()
    assert run_sync(db.claimed(SYNC)) == {"run"}
    owner.kill()
    eventually(lambda: not run_sync(db.claimed(SYNC)))
    print(file=owner.stdin, flush=True)
    assert owner.stdout.readline() == "set()\n"


def test_an_owner_that_was_replaced_writes_nothing(db):
    stale = run_sync(db.claim(SYNC, "run"))
    fresh = run_sync(db.claim(SYNC, "run", steal=True))
    with pytest.raises(ClaimError, match="no longer owns run"):
        db.write_sync(db.add, "stale", claim=stale)
    with pytest.raises(ClaimError, match="no longer owns run"):
        run_sync(db.insert(SYNC, "quoth_notes (text)", ["stale"], claim=stale))
    run_sync(db.release(SYNC, stale))
    run_sync(db.insert(SYNC, "quoth_notes (text)", ["fresh"], claim=fresh))
    assert db.texts() == ["fresh"]


def test_an_owner_frozen_inside_a_transaction_is_replaced(postgres_location, notes, child):
    script = """
        from quoth_store import connections
        connections._SERVER["idle_in_transaction_session_timeout"] = "500ms"
        db = connect()
        claim = run_sync(db.claim(SYNC, "run"))
        fault_hooks.append(lambda point: print() or input())
        try:
            db.write_sync(add, "stale", claim=claim)
        except ClaimError:
            print("fenced")
    """
    frozen = child(script, postgres_location)
    frozen.stdout.readline()
    with notes(postgres_location) as db:
        db.write_sync(db.add, "fresh", claim=run_sync(db.claim(SYNC, "run", steal=True)))
        print(file=frozen.stdin)
        assert frozen.stdout.read() == "fenced\n"
        assert db.texts() == ["fresh"]
