"""Reading and appending to ledger.sqlite."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from fpin.base.errors import FpinError
from fpin.config.settings import Settings
from fpin.ledger.entries import Award, Bid, Estimate, Measure, Payment, Receipt, Round, Terms
from fpin.ledger.migrations import MIGRATIONS, migrate, version_of

FILE_NAME = "ledger.sqlite"

Entry = TypeVar("Entry", Terms, Bid, Award, Payment, Estimate, Measure, Round)
_TABLES = {
    Terms: "auctions",
    Bid: "bids",
    Award: "awards",
    Payment: "payments",
    Estimate: "estimates",
    Measure: "measures",
    Round: "rounds",
}


class Ledger:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        try:
            address = f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
            self._db = sqlite3.connect(address, uri=True, isolation_level=None, timeout=60)
            self._db.executescript("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON")
            version = version_of(self._db)
        except sqlite3.DatabaseError as error:
            raise FpinError(f"Cannot open {path}: {error}.") from None
        if version > MIGRATIONS[-1].version:
            raise FpinError(f"{path} has format {version}, from a newer fpin. Upgrade to read it.")
        self.begun = version > 0

    @classmethod
    def of(cls, folder: Path) -> Self:
        """The ledger of the run in `folder`, which may still be going."""
        if not (folder / FILE_NAME).is_file() or not (ledger := cls(folder / FILE_NAME)).begun:
            raise FpinError(f"{folder} holds no run: it has no {FILE_NAME} with entries.")
        return ledger

    @classmethod
    def snapshot(cls, folder: Path) -> Self:
        """A copy in memory, so that a slow reader never holds up a server that is writing.

        The copy is in the newest format. Only a server that goes on with a run migrates its file.
        """
        ledger, copy = cls.of(folder), sqlite3.connect(":memory:", isolation_level=None)
        with ledger:
            ledger._db.backup(copy)
        ledger._db = copy
        ledger.migrate()
        return ledger

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block's writes or none; its reads see one moment."""
        self._db.execute("BEGIN")
        with self._db:
            yield

    def migrate(self) -> None:
        with self.transaction():
            migrate(self._db)

    def begin(self, settings: Settings, facts: Mapping[str, Any], start: Round) -> None:
        with self.transaction():
            migrate(self._db)
            rows = [(name, json.dumps(value)) for name, value in facts.items()]
            self._db.executemany("INSERT INTO facts (name, value) VALUES (?, ?)", rows)
            self.record_settings(settings)
            self._append(Round, [start])
        self.begun = True

    def record_settings(self, settings: Settings) -> None:
        text = json.dumps(settings.model_dump())
        self._db.execute("INSERT INTO settings (json) VALUES (?)", [text])

    def record_stop(self, reason: str) -> None:
        row = f"stop after round {self.last_round().round}", json.dumps(reason)
        self._db.execute("INSERT OR IGNORE INTO facts (name, value) VALUES (?, ?)", row)

    def stop_reason(self) -> str | None:
        """The policy's, if it has stopped the run where it now stands."""
        return self.facts().get(f"stop after round {self.last_round().round}")

    def record_awards(
        self, terms: Terms, bids: Sequence[Bid], awards: Sequence[Award], labels: Mapping[str, str]
    ) -> None:
        with self.transaction():
            known = "INSERT OR IGNORE INTO accounts (account, label) VALUES (?, ?)"
            self._db.executemany(known, labels.items())
            self._append(Terms, [terms])
            self._append(Bid, bids)
            self._append(Award, awards)

    def commit_round(
        self,
        round: Round,
        payments: Sequence[Payment],
        estimates: Sequence[Estimate],
        state: bytes,
        measures: Sequence[Measure] = (),
    ) -> None:
        """Pay, and save the policy's state, in one step. Repeating it changes nothing."""
        with self.transaction():
            if self.last_round().round < round.round:
                self._append(Payment, payments)
                self._append(Estimate, estimates)
                self._append(Measure, measures)
                self._append(Round, [round])
                self._db.execute("REPLACE INTO checkpoint (only, state) VALUES (1, ?)", [state])

    def facts(self) -> dict[str, Any]:
        rows = self._db.execute("SELECT name, value FROM facts")
        return {name: json.loads(value) for name, value in rows}

    def settings_history(self) -> list[Settings]:
        rows = self._db.execute("SELECT json FROM settings ORDER BY number")
        return [Settings.parse(json.loads(text)) for (text,) in rows]

    def settings(self) -> Settings:
        return self.settings_history()[-1]

    def labels(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT account, label FROM accounts ORDER BY account"))

    def policy_state(self) -> bytes | None:
        return next((state for (state,) in self._db.execute("SELECT state FROM checkpoint")), None)

    def rounds(self) -> list[Round]:
        return self._select(Round)

    def last_round(self) -> Round:
        return self._select(Round, *self._db.execute("SELECT max(round) FROM rounds").fetchone())[0]

    def model_file(self) -> Path:
        """The last committed model, checked against its entry."""
        last = self.last_round()
        path = self.path.parent / last.model
        if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != last.model_sha256:
            raise FpinError(f"{path} is missing or damaged. Restore it from a backup.")
        return path

    def terms(self, round: int) -> Terms | None:
        return next(iter(self._select(Terms, round)), None)

    def bids(self, round: int) -> list[Bid]:
        return self._select(Bid, round)

    def awards(self, round: int | None = None) -> list[Award]:
        return self._select(Award, round)

    def payments(self, round: int | None = None) -> list[Payment]:
        return self._select(Payment, round)

    def measures(self, round: int | None = None) -> list[Measure]:
        return self._select(Measure, round)

    def latest_estimates(self) -> dict[str, float]:
        return {each.account: each.noise for each in self._select(Estimate)}

    def receipts(self, account: str, numbers: range | None = None) -> list[Receipt]:
        """All of them, or the latest, given their `numbers`; older ones are then not read."""
        rows = self._db.execute(
            "SELECT round, bid, amount, failure FROM payments JOIN awards USING (round, account)"
            " WHERE account = ? ORDER BY round DESC LIMIT ?",
            [account, -1 if numbers is None else len(numbers)],
        ).fetchall()
        first = 1 if numbers is None else numbers.start
        return [Receipt(number, *row) for number, row in enumerate(reversed(rows), first)]

    def _select(self, kind: type[Entry], round: int | None = None) -> list[Entry]:
        """An entry's fields are named as its table's columns are."""
        where, values = ("", []) if round is None else ("WHERE round = ?", [round])
        query = f"SELECT {', '.join(kind._fields)} FROM {_TABLES[kind]} {where} ORDER BY 1, 2"
        return [kind(*row) for row in self._db.execute(query, values)]

    def _append(self, kind: type[Entry], rows: Iterable[Entry]) -> None:
        names, marks = ", ".join(kind._fields), ", ".join("?" * len(kind._fields))
        self._db.executemany(f"INSERT INTO {_TABLES[kind]} ({names}) VALUES ({marks})", rows)
