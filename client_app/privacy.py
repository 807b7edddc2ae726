"""A node's privacy budget. What it has spent is on disk before anything leaves the node."""

import json
import math
import secrets
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from logging import WARNING
from pathlib import Path
from statistics import NormalDist
from typing import Any, NamedTuple

from flwr.common import log

from client_app.faults import Fault
from client_app.spending import Copy, read_copies, write_copies
from fpin_core.base.errors import FpinError
from fpin_core.base.files import DURABLE
from fpin_core.learning.accounting import Release, count_release, epsilon_of, job_release
from fpin_core.protocol.messages import PRIVACY_SPENT

FILE_NAME, VERSION = "privacy.sqlite", 1
COUNT = "count"  # the name of the first release. A job's has its run, its round and a hash
_LOST = b""  # the answer of a release that only a copy has remembered

_TABLES = (
    """CREATE TABLE releases (name TEXT PRIMARY KEY, noise REAL NOT NULL, rate REAL NOT NULL,
        steps INTEGER NOT NULL, answer NOT NULL)""",
    """CREATE TABLE standing (epsilon REAL NOT NULL, delta REAL NOT NULL, planned INTEGER NOT NULL,
        spent REAL NOT NULL, jobs INTEGER NOT NULL, used_up INTEGER NOT NULL)""",
)


class Budget(NamedTuple):
    """The owner's bound, and the number of jobs that share it."""

    epsilon: float
    delta: float
    jobs: int


class Standing(NamedTuple):
    """What the accountant last found. It is kept, as asking again takes seconds."""

    budget: Budget
    spent: float
    jobs: int
    used_up: bool

    def __str__(self) -> str:
        (epsilon, delta, _), spent = self.budget, math.ceil(self.spent * 100) / 100
        end = " That leaves too little for another job, so the node does not bid." * self.used_up
        jobs = f"{self.jobs} job{'s' * (self.jobs != 1)}"
        return f"Privacy: ε = {spent:g} of {epsilon:g} is spent, on {jobs}, at δ = {delta:g}.{end}"


@dataclass(frozen=True)
class Privacy:
    """`secret` gives new bytes for the release of a name. Only a simulation replaces it.

    Only a `durable` one keeps copies.
    """

    folder: Path
    budget: Budget
    secret: Callable[[str], bytes] = lambda _: secrets.token_bytes(32)
    durable: bool = True

    def size(self, count: Callable[[], int]) -> int:
        """The number of samples with noise, drawn once and given ever after."""
        with self._open() as db:
            if (size := _answer(db, COUNT)) is None:
                release = count_release(*self.budget[:2])
                uniform = ((int.from_bytes(self.secret(COUNT)[:8]) >> 12) + 0.5) / 2**52
                noised = NormalDist(count(), release.noise).inv_cdf(uniform)
                size = max(round(noised), math.ceil(release.noise))
                self._record(db, {COUNT: release}, size)
        return int(size)

    def standing(self) -> Standing:
        with self._open() as db:
            return self._standing(db)

    def job(self, name: str, train: Callable[[Release, bytes], bytes]) -> bytes:
        """What `train` gives. Under a `name` that it has had, the same again, for nothing."""
        with self._open() as db:
            while (answer := _answer(db, name)) == _LOST:
                name += " again"
            if answer is None:
                if self._standing(db).used_up:
                    raise Fault(PRIVACY_SPENT, "The privacy budget is used up.")
                release = job_release(*self.budget)
                self._record(db, {name: release}, answer := train(release, self.secret(name)))
        return bytes(answer)

    def charge(self, prefixes: Sequence[str]) -> None:
        """For jobs that the node is known to have done, unless they are on record."""
        with self._open() as db:
            names = [name for (name,) in db.execute("SELECT name FROM releases")]
            if lost := [p for p in prefixes if not any(n.startswith(p) for n in names)]:
                self._remember(db, dict.fromkeys(lost, job_release(*self.budget)), "its receipts")

    def _remember(self, db: sqlite3.Connection, lost: Mapping[str, Any], source: object) -> None:
        self._record(db, lost, _LOST)
        text = "%s had lost %d releases that %s can show. They count as spent."
        log(WARNING, text, self.folder / FILE_NAME, len(lost), source)

    def _catch_up(self, db: sqlite3.Connection, copies: Mapping[Path, Copy]) -> None:
        for file, copy in copies.items():
            known = self._copy(db).releases
            if lost := {name: each for name, each in copy.releases.items() if name not in known}:
                self._remember(db, lost, file)
            if COUNT in lost:
                db.execute("UPDATE releases SET answer = ? WHERE name = ?", [copy.size, COUNT])

    def _copy(self, db: sqlite3.Connection) -> Copy:
        rows = db.execute("SELECT name, noise, rate, steps FROM releases")
        releases = {row[0]: row[1:] for row in rows}
        return Copy(budget=(*self.budget,), releases=releases, size=_answer(db, COUNT))

    def _record(
        self, db: sqlite3.Connection, releases: Mapping[str, Any], answer: int | bytes
    ) -> None:
        rows = [(name, *release, answer) for name, release in releases.items()]
        db.executemany("INSERT INTO releases VALUES (?, ?, ?, ?, ?)", rows)
        db.execute("DELETE FROM standing")
        self._standing(db)

    def _standing(self, db: sqlite3.Connection) -> Standing:
        if (kept := _kept_standing(db)) and kept.budget == self.budget:
            return kept
        rows = db.execute("SELECT name, noise, rate, steps FROM releases").fetchall()
        past, delta = [Release(*row[1:]) for row in rows], self.budget.delta
        used_up = epsilon_of([*past, job_release(*self.budget)], delta) > self.budget.epsilon
        found = epsilon_of(past, delta), sum(row[0] != COUNT for row in rows), used_up
        db.execute("DELETE FROM standing")
        db.execute("INSERT INTO standing VALUES (?, ?, ?, ?, ?, ?)", [*self.budget, *found])
        return Standing(self.budget, *found)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """One transaction, for which any other process that would spend has to wait."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / FILE_NAME
        with closing(sqlite3.connect(path, timeout=3600, isolation_level=None)) as db:
            db.executescript(DURABLE if self.durable else "PRAGMA synchronous = OFF")
            db.execute("BEGIN IMMEDIATE")
            with db:
                if not _is_begun(db, path):
                    for statement in (*_TABLES, f"PRAGMA user_version = {VERSION}"):
                        db.execute(statement)
                self._catch_up(db, copies := read_copies(self.folder) if self.durable else {})
                yield db
                now = self._copy(db) if self.durable else None
            if now and [*copies.values()] != [now, now]:
                write_copies(self.folder, now)


def job_prefix(run: str, round: int) -> str:
    return f"{json.dumps([run, round])} "


def has_been_private(folder: Path) -> bool:
    return (folder / FILE_NAME).exists() or bool(read_copies(folder))


def last_standing(folder: Path) -> Standing | None:
    for copy in read_copies(folder).values():
        return Privacy(folder, Budget(*copy.budget)).standing()
    if not (path := folder / FILE_NAME).exists():
        return None
    with closing(sqlite3.connect(path, timeout=60)) as db:
        return _kept_standing(db) if _is_begun(db, path) else None


def _is_begun(db: sqlite3.Connection, path: Path) -> bool:
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
        raise FpinError(f"{path} is from a newer fpin. Upgrade to read it.")
    return bool(version)


def _kept_standing(db: sqlite3.Connection) -> Standing | None:
    row = db.execute("SELECT * FROM standing").fetchone()
    return Standing(Budget(*row[:3]), row[3], row[4], bool(row[5])) if row else None


def _answer(db: sqlite3.Connection, name: str) -> Any:
    row = db.execute("SELECT answer FROM releases WHERE name = ?", [name]).fetchone()
    return row[0] if row else None
