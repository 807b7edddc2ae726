"""Reading and appending to ledger.sqlite."""

import copy
import hashlib
import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from fpin_core.base.errors import FpinError
from fpin_core.base.files import DURABLE
from fpin_core.config.settings import Settings
from fpin_core.ledger.entries import (
    APPRAISAL,
    BOOKS,
    REOPENED,
    Absence,
    Account,
    Admission,
    Award,
    Bid,
    Ending,
    Estimate,
    Fact,
    Measure,
    Payment,
    Receipt,
    Recovery,
    Reversal,
    Round,
    Rules,
    SettingsEntry,
    Settlement,
    State,
    Terms,
    Valuation,
)
from fpin_core.ledger.log import Log, Proof, Row
from fpin_core.ledger.migrations import MIGRATIONS, migrate, tables_in, version_of
from fpin_core.ledger.signing import Signer, usual_key_file

FILE_NAME = "ledger.sqlite"
KEY, KEY_FILE, UNSIGNED = "key", "key file", "unsigned up to round"  # facts
_RULES = "rules at entry"

Entry = TypeVar("Entry")
_TABLES = {book.kind: name for name, book in BOOKS.items()}


class Ledger:
    """`version` is the file's. To write with a key that has moved, set `key_file` first."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path, self.key_file, self._unsigned = path, "", list[Row]()
        try:
            address = f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
            self._db = sqlite3.connect(address, uri=True, isolation_level=None, timeout=60)
            self._db.executescript(f"{DURABLE}; PRAGMA foreign_keys = ON")
            self.version = version = version_of(self._db)
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise FpinError(f"Cannot open {path}: {error}.") from None
        if version > MIGRATIONS[-1].version:
            raise FpinError(f"{path} has format {version}, from a newer fpin. Upgrade to read it.")

    @property
    def begun(self) -> bool:
        return self.version > 0

    @classmethod
    def of(cls, folder: Path) -> Self:
        """The ledger of the run in `folder`, which may still be going."""
        if not (folder / FILE_NAME).is_file() or not (ledger := cls(folder / FILE_NAME)).begun:
            raise FpinError(f"{folder} holds no run: it has no {FILE_NAME} with entries.")
        return ledger

    @classmethod
    def snapshot(cls, folder: Path) -> Self:
        """A copy in memory, so that a slow reader never holds up a server that is writing."""
        with cls.of(folder) as ledger:
            return ledger.copy()

    def copy(self) -> Self:
        """It has the newest tables, and an old file stays as it is. Its log is then empty."""
        other, memory = copy.copy(self), sqlite3.connect(":memory:", isolation_level=None)
        try:
            self._db.backup(memory)
            other._db, other.version = memory, version_of(memory)
            with other.transaction():
                migrate(memory)
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise FpinError(f"{self.path} is damaged: {error}.") from None
        return other

    def save_as(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as other:
            self._db.backup(other)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @property
    def log(self) -> Log:
        return Log(self._db)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The block's reads see one moment."""
        self._db.execute("BEGIN")
        with self._db:
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All of the block's entries with their signed checkpoint, or none. Other writers wait."""
        self._db.execute("BEGIN IMMEDIATE")
        self._unsigned = []
        with self._db:
            yield
            if self._unsigned:
                self.log.append(self._unsigned, self.signer)
        self.version, self._unsigned = version_of(self._db), []

    @cached_property
    def signer(self) -> Signer:
        facts = self.facts()
        if facts["simulated"]:
            return Signer.seeded(facts["run"], self.settings().seed)
        path = self.key_path
        first_use = KEY not in facts and path == usual_key_file()
        signer = Signer.from_file(facts["run"], path, may_create=first_use)
        if facts.get(KEY, signer.key) != signer.key:
            raise FpinError(
                f"{path} is not the key that signed {self.path}. Name that one with signing-key."
            )
        return signer

    @property
    def key_path(self) -> Path:
        if named := self.key_file or self.settings().signing_key:
            return Path(named)
        used = Path(self.facts().get(KEY_FILE, ""))
        return used if used.is_file() else usual_key_file()

    def upgrade(self) -> None:
        """Bring the file to the newest format. Hold the folder's lock, or an old server may write.

        Version 1 signed nothing, so its entries go into the log as they are found, and a fact says
        where they end. The policy's state is signed as it is found, too.
        """
        with self.writing():
            version = version_of(self._db)
            migrate(self._db)
            if version == 1:
                self._unsigned += self.rows()
                self._note(UNSIGNED, self.last_round().round)
                self._note_key()
            else:
                self.note_reopening()
            if version < 3 and (state := self.policy_state()) is not None:
                self.append([State(self.last_round().round, hashlib.sha256(state).hexdigest())])

    def note_reopening(self) -> None:
        """Call it first in `writing`, when books that may have been restored are added to again."""
        if not self.facts()["simulated"]:
            self._note(f"{REOPENED} {len(self.log)}", secrets.token_hex(8))

    def reopenings(self) -> list[int]:
        """The sizes that the log then had."""
        names = (name for name in self.facts() if name.startswith(REOPENED))
        return sorted(int(name.removeprefix(REOPENED)) for name in names)

    def begin(self, settings: Settings, facts: Mapping[str, Any], start: Round) -> None:
        with self.writing():
            migrate(self._db)
            for name, value in facts.items():
                self._note(name, value)
            self._note_settings(settings)
            self._note_key()
            self.append([start])

    def record_settings(self, settings: Settings) -> None:
        with self.writing():
            self._note_settings(settings)

    def record_fact(self, name: str, value: Any) -> None:
        """Unless there is one of that name."""
        with self.writing():
            self._note(name, value)

    def record_stop(self, reason: str) -> None:
        self.record_fact(f"stop after round {self.last_round().round}", reason)

    def record_rules(self, rules: Rules) -> None:
        """Those of the auctions to come. A user's policy may be edited between two of them."""
        if self.rules(first := self.next_auction()) != rules:
            self.record_fact(f"{_RULES} {len(self.log)}", [first, *rules])

    def rules(self, round: int) -> Rules | None:
        """Version 1 recorded none."""
        query = "SELECT value FROM facts WHERE name LIKE ? ORDER BY length(name) DESC, name DESC"
        found = (json.loads(value) for (value,) in self._db.execute(query, [f"{_RULES} %"]))
        return next((Rules(*rules) for since, *rules in found if since <= round), None)

    def unsigned_up_to(self) -> int | None:
        """The last round that was committed in version 1, if the run began in it."""
        return self.last_round().round if self.version < 2 else self.facts().get(UNSIGNED)

    def stop_reason(self) -> str | None:
        """The policy's, if it has stopped the run where it now stands."""
        return self.facts().get(f"stop after round {self.last_round().round}")

    def record_awards(
        self,
        terms: Terms,
        bids: Sequence[Bid],
        awards: Sequence[Award],
        labels: Mapping[str, str],
        absences: Sequence[Absence] = (),
        admissions: Sequence[Admission] = (),
    ) -> None:
        with self.writing():
            self.append((Account(*item) for item in sorted(labels.items())), unless_there=True)
            self.append([*admissions, terms, *bids, *absences, *awards])

    def commit_round(
        self,
        round: Round,
        payments: Sequence[Payment],
        estimates: Sequence[Estimate],
        state: bytes,
        measures: Sequence[Measure] = (),
        valuations: Sequence[Valuation] = (),
    ) -> None:
        """Pay, and save the policy's state, in one step. Repeating it changes nothing."""
        with self.writing():
            if self.last_round().round < round.round:
                signed = State(round.round, hashlib.sha256(state).hexdigest())
                for entries in (payments, estimates, measures, valuations, [signed], [round]):
                    self.append(sorted(entries))
                self._db.execute("REPLACE INTO policy_state (only, state) VALUES (1, ?)", [state])

    def append(self, entries: Iterable[Any], *, unless_there: bool = False) -> None:
        """Call it while `writing`. Each is read back, so that what is signed is what is stored."""
        for entry in entries:
            book = _TABLES[type(entry)]
            if self._db.execute(_insert(book, unless_there), entry).rowcount:
                self._unsigned.append(self._row(book, entry[: BOOKS[book].key]))

    def facts(self) -> dict[str, Any]:
        rows = self._db.execute("SELECT name, value FROM facts")
        return {name: json.loads(value) for name, value in rows}

    def settings_history(self) -> list[Settings]:
        rows = self._db.execute("SELECT json FROM settings ORDER BY number")
        return [Settings.stored(json.loads(text)) for (text,) in rows]

    def settings(self) -> Settings:
        return self.settings_history()[-1]

    def labels(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT account, label FROM accounts ORDER BY account"))

    def policy_state(self) -> bytes | None:
        rows = self._db.execute("SELECT state FROM policy_state")
        return next((state for (state,) in rows), None)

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

    def absences(self, round: int | None = None) -> list[Absence]:
        return self._select(Absence, round)

    def awards(self, round: int | None = None) -> list[Award]:
        return self._select(Award, round)

    def payments(self, round: int | None = None) -> list[Payment]:
        return self._select(Payment, round)

    def measures(self, round: int | None = None) -> list[Measure]:
        return self._select(Measure, round)

    def endings(self) -> list[Ending]:
        return self._select(Ending)

    def settlements(self) -> list[Settlement]:
        return self._select(Settlement)

    def reversals(self) -> list[Reversal]:
        return self._select(Reversal)

    def states(self) -> list[State]:
        return self._of_version_3(State)

    def recoveries(self) -> list[Recovery]:
        return self._of_version_3(Recovery)

    def next_auction(self) -> int:
        return int(
            self._db.execute("SELECT coalesce(max(round), 0) + 1 FROM auctions").fetchone()[0]
        )

    def spent(self) -> int:
        """In the rounds, and in those that a restore has lost."""
        return self.last_round().spent + sum(each.amount for each in self.recoveries())

    def all_receipts(self, account: str) -> list[Receipt]:
        """With the recovered ones."""
        lost = [each.receipt for each in self.recoveries() if each.account == account]
        return [*self.receipts(account), *lost]

    def admissions(self) -> dict[str, Admission]:
        return {each.account: each for each in self._select(Admission)}

    def counted_rows(self) -> dict[str, int]:
        """For each account: those agreed, or the fewest that it has bid with since."""
        fewest = self._db.execute("SELECT account, min(samples) FROM bids GROUP BY account")
        agreed = self.admissions()
        return {a: min(rows, agreed[a].rows) if a in agreed else rows for a, rows in fewest}

    def valuations(self, round: int | None = None) -> dict[str, Valuation]:
        """Each account's latest, or those that `round` has changed."""
        return {each.account: each for each in self._select(Valuation, round)}

    def appraisals(self) -> dict[str, float]:
        """Each account's latest, with the best at 1."""
        if valuations := self.valuations():
            return {account: each.appraisal for account, each in valuations.items()}
        found = {each.account: each.value for each in self.measures() if each.name == APPRAISAL}
        best = max([1e-9, *found.values()])
        return {account: max(value / best, -1) for account, value in found.items()}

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

    def proof(self, book: str, key: Sequence[Any], size: int) -> Proof:
        """That the entry is among the log's first `size`."""
        return self.log.proof(self._row(book, key), size)

    def rows(self) -> Iterator[Row]:
        """Every entry of every book that the file's version has."""
        for name in filter(tables_in(self._db).__contains__, BOOKS):
            yield from ((name, entry) for entry in self._select(BOOKS[name].kind))

    def damage(self) -> Iterator[str]:
        """What could make two queries disagree, such as an index that is not its table's."""
        views = "SELECT name || ' is a view' FROM sqlite_master WHERE type = 'view'"
        for query in ("PRAGMA integrity_check(1)", views):
            found = (text for (text,) in self._db.execute(query) if text != "ok")
            yield from (f"the file's structure: {text}" for text in found)

    def _select(self, kind: type[Entry], round: int | None = None) -> list[Entry]:
        where, values = ("", []) if round is None else ("WHERE round = ?", [round])
        query = f"{_query(_TABLES[kind])} {where} ORDER BY 1, 2"
        return [kind(*row) for row in self._db.execute(query, values)]

    def _of_version_3(self, kind: type[Entry]) -> list[Entry]:
        return self._select(kind) if self.version >= 3 else []

    def _row(self, book: str, key: Sequence[Any]) -> Row:
        return book, self._db.execute(_query_by_key(book), key).fetchone()

    def _note(self, name: str, value: Any) -> None:
        self.append([Fact(name, json.dumps(value))], unless_there=True)

    def _note_settings(self, settings: Settings) -> None:
        (count,) = self._db.execute("SELECT count(*) FROM settings").fetchone()
        self.append([SettingsEntry(count + 1, json.dumps(settings.model_dump()))])

    def _note_key(self) -> None:
        self._note(KEY, self.signer.key)
        if not self.facts()["simulated"]:
            self._note(KEY_FILE, str(self.key_path))


def _query(book: str) -> str:
    return f"SELECT {', '.join(BOOKS[book].kind._fields)} FROM {book}"


@cache
def _query_by_key(book: str) -> str:
    kind, key = BOOKS[book]
    return f"{_query(book)} WHERE {' AND '.join(f'{name} = ?' for name in kind._fields[:key])}"


@cache
def _insert(book: str, unless_there: bool) -> str:
    names = BOOKS[book].kind._fields
    columns = f"({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
    return f"INSERT INTO {book} {columns}{' ON CONFLICT DO NOTHING' * unless_there}"
