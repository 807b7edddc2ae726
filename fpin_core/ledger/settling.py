"""Recording, once, that money was sent to an owner."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from fpin_core.base.currency import Currency
from fpin_core.base.errors import FpinError
from fpin_core.ledger.debts import (
    Debt,
    currency_of,
    debts_in,
    find_account,
    missing_parts,
    read_books,
)
from fpin_core.ledger.endings import write_checkpoint
from fpin_core.ledger.entries import Settlement
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import locked


class Remittance(NamedTuple):
    """What the operator says was sent. `name` is an account or its label."""

    name: str
    reference: str
    amount: int
    day: date
    currency: str = ""


class Result(NamedTuple):
    """`upgraded` has the ledgers of version 1 that are now signed, each with its key's file."""

    debt: Debt
    new: bool
    upgraded: dict[Path, Path | str]


def settle(folders: Sequence[Path], sent: Remittance, key_file: str = "") -> Result:
    """The amount goes to the oldest runs first, and a mistake leaves every file as it was.

    A transfer counts once any one ledger has it, as each entry names every part. The account's next
    settlement over those runs writes any part that a crash left out.
    """
    with ExitStack() as stack:
        ledgers = {}
        for folder in sorted({each.resolve() for each in folders}):
            ledgers[folder] = stack.enter_context(Ledger.of(folder))
            # Other settlements wait. A running server need not, as it can only add to a debt.
            stack.enter_context(FileLock(folder / ".settling.lock"))
            ledgers[folder].key_file = key_file
        _, new, due = _plan(folders, sent)
        if old := [ledgers[folder] for folder in due if ledgers[folder].version < 2]:
            _upgrade(old, ledgers.values())
            _, new, due = _plan(folders, sent)  # a simulation has its identity only now
        _write({ledgers[folder]: parts for folder, parts in due.items()})
        keys = {e.path: "a simulation's key" if e.facts()["simulated"] else e.key_path for e in old}
        return Result(_plan(folders, sent)[0], new, keys)


def _plan(
    folders: Sequence[Path], sent: Remittance
) -> tuple[Debt, bool, dict[Path, set[Settlement]]]:
    """The debt, whether the reference is new, and the entries that each folder needs."""
    currency = currency_of(runs := read_books(folders), sent.currency)
    debts = {debt.account: debt for debt in debts_in(runs, currency)}
    debt = debts[find_account({a: each.name for a, each in debts.items()}, sent.name)]
    entries = [each for books in runs for each in books.settlements if each.account == debt.account]
    if new := not _is_recorded(sent, entries, currency):
        parts = json.dumps(_shared_out(sent, debt, [books.identity for books in runs]))
        about = debt.account, sent.reference, sent.day.isoformat(), currency.code
        entries.append(Settlement(*about, sent.amount, parts))
    return debt, new, missing_parts(runs, entries)


def _is_recorded(sent: Remittance, entries: Sequence[Settlement], currency: Currency) -> bool:
    for each in entries:
        if each.reference.casefold().split() == sent.reference.casefold().split():
            if each.whole != sent.amount:
                raise FpinError(
                    f"{each.reference!r} was recorded for {sent.name} on {each.date}, for "
                    f"{currency.show(each.whole)}. Another transfer needs a reference of its own."
                )
            return True
    return False


def _shared_out(sent: Remittance, debt: Debt, runs: Sequence[str]) -> dict[str, int]:
    currency, amount, parts = debt.currency, sent.amount, {}
    if amount % currency.unit:
        raise FpinError(f"An amount in {currency.code} has at most {currency.decimals} decimals.")
    for day, words in ((date.max, "These runs owe"), (sent.day, f"On {sent.day} these runs owed")):
        if amount > (owed := debt.balance(until=day).owed):
            raise FpinError(
                f"{words} {debt.name} {currency.show(owed)}, "
                f"which is less than {currency.show(amount)}."
            )
    for run in runs:
        if (part := min(amount, debt.left_in(run))) > 0:
            parts[run], amount = part, amount - part
    return parts


def _upgrade(old: Iterable[Ledger], every: Iterable[Ledger]) -> None:
    """With the key of the operator's other runs, which is the one that nodes know."""
    known = [each.key_path for each in every if each.version > 1 and each.key_path.is_file()]
    for ledger in old:
        ledger.key_file = ledger.key_file or str(next(iter(known), ""))
        with locked(ledger.path.parent):
            ledger.upgrade()
            write_checkpoint(ledger)


def _write(due: Mapping[Ledger, set[Settlement]]) -> None:
    for ledger in due:  # which also finds a missing key, or a full disk, before any is written
        write_checkpoint(ledger)
    try:
        for ledger, entries in due.items():
            with ledger.writing():
                ledger.append(sorted(entries))
            write_checkpoint(ledger)
    except BaseException as error:
        error.add_note("The transfer may be recorded in part. Repeat this command to finish it.")
        raise
