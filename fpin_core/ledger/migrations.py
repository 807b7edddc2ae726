"""The ledger's format, as the steps that build it. A new ledger takes them all.

Never edit a released step: add one. It raises the version unless earlier releases can still read
and write the result, as they can with one more table.
"""

import sqlite3
from collections.abc import Callable
from typing import NamedTuple

_BY_ROUND_AND_ACCOUNT = "PRIMARY KEY (round, account)) WITHOUT ROWID"
_BOOKS = {
    "facts": "(name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "settings": "(number INTEGER PRIMARY KEY, json TEXT NOT NULL)",
    "accounts": "(account TEXT PRIMARY KEY, label TEXT NOT NULL)",
    "auctions": """(round INTEGER PRIMARY KEY, seats INTEGER NOT NULL, pricing TEXT NOT NULL,
        theta REAL NOT NULL, bids_count INTEGER NOT NULL, available INTEGER)""",
    "bids": f"""(round INTEGER REFERENCES auctions, account TEXT, bid INTEGER NOT NULL,
        samples INTEGER NOT NULL, score REAL NOT NULL, ceiling INTEGER NOT NULL,
        standing TEXT NOT NULL, {_BY_ROUND_AND_ACCOUNT}""",
    "awards": f"""(round INTEGER, account TEXT, bid INTEGER NOT NULL, reserved INTEGER NOT NULL,
        trial INTEGER NOT NULL, FOREIGN KEY (round, account) REFERENCES bids,
        {_BY_ROUND_AND_ACCOUNT}""",
    "payments": f"""(round INTEGER, account TEXT, amount INTEGER NOT NULL CHECK (amount >= 0),
        failure TEXT, weight REAL, noise_score REAL, utility REAL,
        CHECK (failure IS NULL OR amount = 0), FOREIGN KEY (round, account) REFERENCES awards,
        {_BY_ROUND_AND_ACCOUNT}""",
    "estimates": f"(round INTEGER, account TEXT, noise REAL NOT NULL, {_BY_ROUND_AND_ACCOUNT}",
    "rounds": """(round INTEGER PRIMARY KEY, model TEXT NOT NULL, model_sha256 TEXT NOT NULL,
        spent INTEGER NOT NULL, accuracy REAL, loss REAL)""",
}


def _add_book(db: sqlite3.Connection, name: str, columns: str) -> None:
    db.execute(f"CREATE TABLE {name} {columns}")
    for change in ("update", "delete"):
        db.execute(
            f"CREATE TRIGGER {name}_no_{change} BEFORE {change} ON {name} "
            "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
        )


def _books(db: sqlite3.Connection) -> None:
    for name, columns in _BOOKS.items():
        _add_book(db, name, columns)
    db.execute("CREATE INDEX payments_by_account ON payments (account, round)")
    # The policy's memory is no part of the books, so only the latest is kept.
    only = "only INTEGER PRIMARY KEY CHECK (only = 1)"
    db.execute(f"CREATE TABLE checkpoint ({only}, state BLOB NOT NULL)")


def _measures(db: sqlite3.Connection) -> None:
    columns = """(round INTEGER, account TEXT, name TEXT, value REAL NOT NULL,
        FOREIGN KEY (round, account) REFERENCES awards,
        PRIMARY KEY (round, account, name)) WITHOUT ROWID"""
    _add_book(db, "measures", columns)


_SIGNED = {
    "absences": f"(round INTEGER, account TEXT, cause TEXT NOT NULL, {_BY_ROUND_AND_ACCOUNT}",
    "endings": "(round INTEGER, summary TEXT, PRIMARY KEY (round, summary)) WITHOUT ROWID",
    "settlements": """(account TEXT, reference TEXT, date TEXT NOT NULL, currency TEXT NOT NULL,
        amount INTEGER NOT NULL CHECK (amount > 0), parts TEXT NOT NULL,
        PRIMARY KEY (account, reference)) WITHOUT ROWID""",
    "log": """(place INTEGER PRIMARY KEY, book TEXT NOT NULL, key TEXT NOT NULL,
        salt BLOB NOT NULL, hashes BLOB NOT NULL)""",
    "checkpoints": """(run TEXT NOT NULL, size INTEGER PRIMARY KEY, root TEXT NOT NULL,
        key TEXT NOT NULL, signature TEXT NOT NULL)""",
    "times": "(size INTEGER PRIMARY KEY, time TEXT NOT NULL, signature TEXT NOT NULL)",
}


def _signed_log(db: sqlite3.Connection) -> None:
    """It leaves the log empty. `Ledger.upgrade` enters the past, as that needs the key."""
    for name, columns in _SIGNED.items():
        _add_book(db, name, columns)
    db.execute("CREATE INDEX log_by_key ON log (book, key) WHERE book IN ('awards', 'payments')")
    db.execute("ALTER TABLE checkpoint RENAME TO policy_state")


_IN_VERSION_3 = {
    "admissions": """(account TEXT PRIMARY KEY, rows INTEGER NOT NULL, commitment TEXT NOT NULL,
        private INTEGER NOT NULL)""",
    "valuations": f"""(round INTEGER, account TEXT, rows INTEGER NOT NULL, appraisal REAL NOT NULL,
        quality REAL NOT NULL, overlap REAL NOT NULL, worth REAL NOT NULL,
        {_BY_ROUND_AND_ACCOUNT}""",
    "reversals": """(account TEXT, reference TEXT, date TEXT NOT NULL,
        FOREIGN KEY (account, reference) REFERENCES settlements,
        PRIMARY KEY (account, reference)) WITHOUT ROWID""",
    "states": "(round INTEGER PRIMARY KEY, sha256 TEXT NOT NULL)",
    "recoveries": """(number INTEGER PRIMARY KEY, account TEXT NOT NULL, round INTEGER NOT NULL,
        bid INTEGER NOT NULL, amount INTEGER NOT NULL CHECK (amount >= 0), failure TEXT,
        award TEXT NOT NULL, payment TEXT NOT NULL, evidence TEXT NOT NULL,
        since INTEGER NOT NULL, UNIQUE (award, payment))""",
}


def _version_3(db: sqlite3.Connection) -> None:
    for name, columns in _IN_VERSION_3.items():
        _add_book(db, name, columns)


class Migration(NamedTuple):
    """It leads to `version`. One that keeps the version is due while the `table` is missing."""

    version: int
    apply: Callable[[sqlite3.Connection], None]
    table: str = ""


MIGRATIONS = [
    Migration(1, _books),
    Migration(1, _measures, "measures"),
    Migration(2, _signed_log),
    Migration(3, _version_3),
]


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def tables_in(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master")}


def migrate(db: sqlite3.Connection) -> None:
    """Call it in a transaction, so that a crash leaves the old format or the newest."""
    found, tables = version_of(db), tables_in(db)
    for step in MIGRATIONS:
        if step.version > found or (step.version == found and step.table not in {"", *tables}):
            step.apply(db)
            db.execute(f"PRAGMA user_version = {step.version}")
