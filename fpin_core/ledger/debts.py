"""What several runs owe each account, in whole units of a currency.

Only running totals are rounded, always down, and a period's amount is the difference of two. So a
fraction of a cent is carried until it adds up, and no owner is ever paid more than it has earned.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple, Self

from fpin_core.base.currency import Currency
from fpin_core.base.errors import FpinError, unknown
from fpin_core.ledger.entries import Reversal, Settlement
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.signatures import first_altered, refuse
from fpin_core.ledger.signing import Checkpoint
from fpin_core.ledger.verify import first_in_books

UNDATED = date.min  # version 1 recorded no times


class Earning(NamedTuple):
    """`run` is a `Books`' identity, and `day` is in UTC."""

    day: date
    run: str
    round: int
    amount: int


@dataclass(frozen=True)
class Books:
    """What accounts need of one run. A copy of its folder has the same `identity`."""

    folder: Path
    identity: str
    simulated: bool
    currencies: set[str]
    labels: dict[str, str]
    earnings: dict[str, list[Earning]]
    settlements: list[Settlement]
    reversals: list[Reversal]
    payer: str
    checkpoint: Checkpoint | None
    began: datetime

    @classmethod
    def read(cls, folder: Path) -> Self:
        with Ledger.snapshot(folder) as ledger:
            signed = ledger.unsigned_up_to() is None  # or else only the rules can vouch for it
            refuse(ledger, first_altered(ledger) if signed else first_in_books(ledger))
            return cls.of(ledger)

    @classmethod
    def of(cls, ledger: Ledger) -> Self:
        facts, folder, unsigned = ledger.facts(), ledger.path.parent, ledger.unsigned_up_to()
        identity = facts["run"]
        if facts["simulated"]:  # seeded runs have the same books, but not the same times
            times = (time for time, _ in ledger.log.times().values())
            identity = f"{identity} of {next(times, folder.resolve())}"
        when, never = ledger.log.times_of("rounds"), datetime.min.replace(tzinfo=UTC)
        when |= {} if unsigned is None else dict.fromkeys(range(unsigned + 1), never)
        earnings = defaultdict(list)
        for round, account, amount, *_ in ledger.payments():
            if amount:
                earnings[account].append(Earning(when[round].date(), identity, round, amount))
        recovered = ledger.log.times_of("recoveries")
        for each in (each for each in ledger.recoveries() if each.amount):
            day = recovered[each.number].date()
            earnings[each.account].append(Earning(day, identity, each.round, each.amount))
        settlements = ledger.settlements()
        currencies = {ledger.settings().currency, *(each.currency for each in settlements)} - {""}
        checkpoint = ledger.log.checkpoint() if ledger.version > 1 else None
        owed = currencies, ledger.labels(), dict(earnings)
        sent = settlements, ledger.reversals(), ledger.settings().payer
        return cls(folder, identity, facts["simulated"], *owed, *sent, checkpoint, when[0])


class Transfer(NamedTuple):
    """A settlement as a whole. `parts` has each run's identity, and the amount for that run.

    A reversal is one more, with amounts below zero.
    """

    day: date
    reference: str
    parts: tuple[tuple[str, int], ...]

    @property
    def amount(self) -> int:
        return sum(amount for _, amount in self.parts)


class Balance(NamedTuple):
    """`opening` + `earned` − `settled` = `owed`, each a whole number of minor units."""

    opening: int
    earned: int
    settled: int
    owed: int


@dataclass
class Debt:
    """`transfers` have only the parts for the runs at hand."""

    account: str
    name: str
    currency: Currency
    earnings: list[Earning] = field(default_factory=list)
    transfers: set[Transfer] = field(default_factory=set)

    def balance(self, since: date | None = None, until: date = date.max) -> Balance:
        """From the start of one day to the end of another."""
        before, opening = self._totals(since.toordinal() - 1) if since else (0, 0)
        earned, owed = self._totals(until.toordinal())
        return Balance(opening, earned - before, opening + earned - before - owed, owed)

    def left_in(self, run: str) -> int:
        """Exactly, in millionths."""
        earned = sum(each.amount for each in self.earnings if each.run == run)
        return earned - sum(dict(each.parts).get(run, 0) for each in self.transfers)

    def _totals(self, day: int) -> tuple[int, int]:
        earned = sum(each.amount for each in self.earnings if each.day.toordinal() <= day)
        settled = sum(each.amount for each in self.transfers if each.day.toordinal() <= day)
        return self.currency.floor(earned), self.currency.floor(earned - settled)


def read_books(folders: Iterable[Path]) -> list[Books]:
    """The oldest first. A folder that is named twice counts once."""
    found: dict[str, Books] = {}
    for books in map(Books.read, {folder.resolve(): folder for folder in folders}.values()):
        if (other := found.setdefault(books.identity, books)) is not books:
            raise FpinError(f"{other.folder} and {books.folder} are copies of one run. Give one.")
    kinds = {books.simulated: books.folder for books in found.values()}
    if len(kinds) > 1:
        raise FpinError(f"{kinds[True]} is a simulation and {kinds[False]} is not. Give one kind.")
    return sorted(found.values(), key=lambda books: (books.began, books.folder.resolve()))


def currency_of(runs: Sequence[Books], asked: str) -> Currency:
    """A run that names none is taken to be in the one that is `asked` for."""
    sources = {code: str(books.folder) for books in runs for code in books.currencies}
    if code := Currency.of(asked).code:
        sources.setdefault(code, "--currency")
    if len(sources) > 1:
        found = " and ".join(f"{source} has {code}" for code, source in sources.items())
        raise FpinError(f"These amounts cannot be added up: {found}.")
    silent = [books.folder for books in runs if not books.currencies]
    if silent and sources and not code:
        raise FpinError(
            f"{silent[0]} names no currency. If it is in {min(sources)} like the others, "
            f"add --currency {min(sources)}."
        )
    return Currency.of(min(sources, default=""))


def debts_in(runs: Sequence[Books], currency: Currency) -> list[Debt]:
    """By name. An account has the name that its latest run gave it.

    Each part of a transfer names them all, so one that a crash cut short still counts in full.
    """
    names = {account: label for books in runs for account, label in books.labels.items()}
    debts = {account: Debt(account, name, currency) for account, name in names.items()}
    at_hand = {books.identity for books in runs}
    reversed_on = {(b.identity, *each[:2]): each.date for b in runs for each in b.reversals}
    for books in runs:
        for account, earnings in books.earnings.items():
            debts[account].earnings += earnings
        for each in books.settlements:
            parts = tuple(part for part in json.loads(each.parts).items() if part[0] in at_hand)
            day = date.fromisoformat(each.date)
            debts[each.account].transfers.add(Transfer(day, each.reference, parts))
            for later in filter(None, (reversed_on.get((run, *each[:2])) for run, _ in parts)):
                back = tuple((run, -amount) for run, amount in parts)
                debts[each.account].transfers.add(
                    Transfer(date.fromisoformat(later), each.reference, back)
                )
    return sorted(debts.values(), key=lambda debt: (debt.name.casefold(), debt.account))


def missing_parts(
    runs: Sequence[Books], entries: Iterable[Settlement]
) -> dict[Path, set[Settlement]]:
    """By folder, the parts of these transfers that its ledger lacks."""
    missing, by_identity = defaultdict(set), {books.identity: books for books in runs}
    written = {(b.identity, *each[:2]) for b in runs for each in b.settlements}
    for each in entries:
        for run, amount in json.loads(each.parts).items():
            if run in by_identity and (run, each.account, each.reference) not in written:
                missing[by_identity[run].folder.resolve()].add(each._replace(amount=amount))
    return dict(missing)


def find_account(labels: dict[str, str], name: str) -> str:
    """An account, from its own name or from its label."""
    found = [name] if name in labels else [key for key, label in labels.items() if label == name]
    if len(found) > 1:
        raise FpinError(f"{name!r} is the label of several accounts: {', '.join(found)}.")
    if not found:
        raise unknown("account", name, dict.fromkeys([*labels.values(), *labels]))
    return found[0]
