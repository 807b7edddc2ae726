"""A node's receipts, on its disk: Flower forgets a node's state when the node restarts."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from operator import itemgetter
from pathlib import Path
from typing import Any

from fpin_core.base.errors import FpinError
from fpin_core.base.files import DURABLE
from fpin_core.ledger.entries import Receipt
from fpin_core.ledger.log import Proof
from fpin_core.ledger.signing import Checkpoint

FILE_NAME = "receipts.sqlite"
VERSION = 4

# Version 1 had the first alone, and its receipts stay unsigned until their server sends proof.
# Version 2 lacked the last four, and version 3 the last two.
_TABLES = {
    "receipts": """(run TEXT, account TEXT, number INTEGER, round INTEGER NOT NULL,
        bid INTEGER NOT NULL, payment INTEGER NOT NULL, failure TEXT,
        PRIMARY KEY (run, account, number))""",
    "checkpoints": """(run TEXT, size INTEGER, root TEXT NOT NULL, key TEXT NOT NULL,
        signature TEXT NOT NULL, PRIMARY KEY (run, size))""",
    "proofs": """(run TEXT, account TEXT, round INTEGER, book TEXT, size INTEGER NOT NULL,
        entry TEXT NOT NULL, salt TEXT NOT NULL, path TEXT NOT NULL,
        PRIMARY KEY (run, account, round, book))""",
    "bids": """(run TEXT, round INTEGER, account TEXT NOT NULL, bid INTEGER,
        PRIMARY KEY (run, round))""",
    "conflicts": "(run TEXT PRIMARY KEY, cause TEXT NOT NULL, proofs TEXT NOT NULL)",
    "losses": """(run TEXT, round INTEGER, bid INTEGER NOT NULL, ceiling INTEGER NOT NULL,
        cause TEXT NOT NULL, PRIMARY KEY (run, round))""",
    "appraisals": "(run TEXT PRIMARY KEY, appraisal REAL NOT NULL)",
    "runs": "(run TEXT PRIMARY KEY, rounds INTEGER NOT NULL)",
    "recoveries": """(run TEXT, number INTEGER, size INTEGER NOT NULL, entry TEXT NOT NULL,
        salt TEXT NOT NULL, path TEXT NOT NULL, PRIMARY KEY (run, number))""",
}


class ReceiptBook:
    """A server cannot take a receipt back. One that a restore has lost becomes a recovery."""

    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        self.path, self._durable = folder / FILE_NAME, durable

    def keep(self, run: str, account: str, receipts: Sequence[Receipt]) -> int:
        """Store `receipts` unless some before them are missing, and return how many are held."""
        with self.open(write=True) as db:
            return keep_receipts(db, run, account, receipts)

    def count(self, run: str, account: str) -> int:
        with self.open() as db:
            return keep_receipts(db, run, account, ())

    def of(self, run: str, account: str) -> list[Receipt]:
        with self.open() as db:
            query = "SELECT * FROM receipts WHERE run = ? AND account = ? ORDER BY number"
            return [Receipt(*row[2:]) for row in db.execute(query, [run, account])]

    def everything(self) -> list[tuple[str, str, Receipt]]:
        """(run, account, receipt), in the order received, and then the recovered ones."""
        with self.open() as db:
            rows = db.execute("SELECT * FROM receipts ORDER BY rowid")
            kept = [(row[0], row[1], Receipt(*row[2:])) for row in rows]
            for run, *stored in db.execute("SELECT run, entry, salt, path FROM recoveries"):
                entry = proof_in(stored).row()
                kept.append((run, entry.account, entry.receipt))
        if not all(type(number) is int for *_, receipt in kept for number in receipt[:4]):
            raise FpinError(f"{self.path} is damaged: a receipt has no whole number.")
        return kept

    def proven(self) -> set[tuple[str, str, int, int, str | None]]:
        """(run, account, round, payment, failure) for each payment whose proof holds."""
        query = """SELECT c.*, entry, salt, path FROM proofs JOIN checkpoints AS c USING (run, size)
            WHERE book = 'payments' UNION ALL
            SELECT c.*, entry, salt, path FROM recoveries JOIN checkpoints AS c USING (run, size)"""
        found: set[Any] = set()
        with self.open() as db:
            for row in db.execute(query):
                checkpoint, proof = Checkpoint(*row[:-3]), proof_in(row[-3:])
                if checkpoint.is_signed and proof.leads_to(checkpoint):
                    paid = itemgetter("account", "round", "amount", "failure")(proof.fields())
                    found.add((checkpoint.run, *paid))
        return found

    @contextmanager
    def open(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. Only a writer migrates the file; a reader sees empty new tables."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as db:
            db.executescript(DURABLE if self._durable else "PRAGMA synchronous = OFF")
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with db:
                version = db.execute("PRAGMA user_version").fetchone()[0]
                if version > VERSION:
                    raise FpinError(f"{self.path} is from a newer fpin. Upgrade to read it.")
                if version < VERSION:
                    _migrate(db, "main" if write else "temp")
                yield db


def keep_receipts(
    db: sqlite3.Connection, run: str, account: str, receipts: Sequence[Receipt]
) -> int:
    query = "SELECT max(number) FROM receipts WHERE run = ? AND account = ?"
    held: int = db.execute(query, [run, account]).fetchone()[0] or 0
    for receipt in receipts:
        if receipt.number == held + 1:
            row, held = (run, account, *receipt), receipt.number
            db.execute("INSERT OR IGNORE INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    return held


def proof_in(columns: Sequence[Any]) -> Proof:
    entry, salt, path = columns
    return Proof(entry, salt, json.loads(path))


def _migrate(db: sqlite3.Connection, where: str) -> None:
    there = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    for name, columns in _TABLES.items():
        if name not in there:
            db.execute(f"CREATE TABLE {where}.{name} {columns}")
    db.execute(f"PRAGMA {where}.user_version = {VERSION}")
