"""A node's receipts, on its disk: Flower forgets a node's state when the node restarts."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from fpin.base.errors import FpinError
from fpin.ledger.entries import Receipt

FILE_NAME = "receipts.sqlite"
VERSION = 1

_TABLE = f"""
CREATE TABLE IF NOT EXISTS receipts (
    run TEXT, account TEXT, number INTEGER, round INTEGER NOT NULL, bid INTEGER NOT NULL,
    payment INTEGER NOT NULL, failure TEXT, PRIMARY KEY (run, account, number));
PRAGMA user_version = {VERSION};
"""


class ReceiptBook:
    """A receipt, once kept, is never replaced: a server cannot take one back."""

    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        self.path, self._durable = folder / FILE_NAME, durable

    def keep(self, run: str, account: str, receipts: Sequence[Receipt]) -> int:
        """Store `receipts` unless some before them are missing, and return how many are held."""
        with self._open() as db:
            query = "SELECT max(number) FROM receipts WHERE run = ? AND account = ?"
            held: int = db.execute(query, [run, account]).fetchone()[0] or 0
            for receipt in receipts:
                if receipt.number == held + 1:
                    row, held = (run, account, *receipt), receipt.number
                    db.execute("INSERT OR IGNORE INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        return held

    def of(self, run: str, account: str) -> list[Receipt]:
        with self._open() as db:
            query = "SELECT * FROM receipts WHERE run = ? AND account = ? ORDER BY number"
            return [Receipt(*row[2:]) for row in db.execute(query, [run, account])]

    def everything(self) -> list[tuple[str, str, Receipt]]:
        """(run, account, receipt), in the order received."""
        with self._open() as db:
            rows = db.execute("SELECT * FROM receipts ORDER BY rowid")
            return [(row[0], row[1], Receipt(*row[2:])) for row in rows]

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=60)) as db:
            db.execute(f"PRAGMA synchronous = {'EXTRA' if self._durable else 'OFF'}")
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise FpinError(f"{self.path} is from a newer fpin. Upgrade to read it.")
            if not version:
                db.executescript(_TABLE)
            with db:
                yield db
