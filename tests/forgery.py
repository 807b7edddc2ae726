"""What someone with write access to a run folder can do to its ledger."""

import sqlite3
from contextlib import closing
from hashlib import sha256
from itertools import pairwise
from pathlib import Path

from fpin_core.ledger.endings import write_checkpoint
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.log import key_of

NEW_IN_2 = ("log", "checkpoints", "times", "absences", "endings", "settlements", "measures")
NEW_IN_3 = ("admissions", "valuations", "reversals", "states", "recoveries")


def execute(*statements, out="run"):
    with closing(sqlite3.connect(Path(out, "ledger.sqlite"))) as db, db:
        return [db.execute(statement).fetchall() for statement in statements][-1]


def unlock(out="run"):
    triggers = execute("SELECT name FROM sqlite_master WHERE type = 'trigger'", out=out)
    execute(*(f"DROP TRIGGER {name}" for (name,) in triggers), "SELECT 1", out=out)


def sign_anew(out="run"):
    """As an operator would: the rows as they now are, in their old order, with the same key."""
    with Ledger.of(Path(out)) as ledger:
        state, sizes = (
            sha256(ledger.policy_state() or b""),
            [c.size for c in ledger.log.checkpoints()],
        )
        last = "round = (SELECT max(round) FROM states)"
        unlock(out)
        execute(f"UPDATE states SET sha256 = '{state.hexdigest()}' WHERE {last}", out=out)
        order = {(book, key): place for place, book, key, *_ in ledger.log.leaves()}
        rows = sorted(ledger.rows(), key=lambda row: order.get((row[0], key_of(*row)), len(order)))
        execute(*(f"DELETE FROM {name}" for name in NEW_IN_2[:3]), out=out)
        with ledger.transaction():
            for start, end in pairwise([0, *sizes[:-1], None]):
                if rows[start:end]:
                    ledger.log.append(rows[start:end], ledger.signer)
        write_checkpoint(ledger)


def cut_back(to_round, out="run"):
    """Remove the later rounds without a trace in the ledger, as restoring a backup would."""
    unlock(out)
    query = f"SELECT place + 1 FROM log WHERE book = 'rounds' AND key = '[{to_round}]'"
    [(size,)] = execute(query, out=out)
    books = ("auctions", "bids", "awards", "payments", "estimates", "measures", "rounds")
    execute(
        *(
            f"DELETE FROM {name} WHERE round > {to_round}"
            for name in (*books, "valuations", "endings", "states")
        ),
        *(f"DELETE FROM {name} WHERE size > {size}" for name in ("checkpoints", "times")),
        f"DELETE FROM log WHERE place >= {size}",
        out=out,
    )


def as_version_1(out="run"):
    """A stand-in for a folder of the first release. The end-to-end tests use real ones."""
    unlock(out)
    execute(
        *(f"DROP TABLE {name}" for name in (*NEW_IN_3, *NEW_IN_2)),
        "DELETE FROM facts WHERE name NOT IN ('run', 'simulated', 'schema')",
        "ALTER TABLE policy_state RENAME TO checkpoint",
        "PRAGMA user_version = 1",
        out=out,
    )
    Path(out, "checkpoint.json").unlink()
