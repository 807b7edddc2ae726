"""Recording, once, that money was sent to an owner, or that such a record was wrong."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from fpin_core.base.errors import FpinError
from fpin_core.ledger.debts import (
    Books,
    Debt,
    currency_of,
    debts_in,
    find_account,
    missing_parts,
    read_books,
)
from fpin_core.ledger.endings import write_checkpoint
from fpin_core.ledger.entries import Reversal, Settlement
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import locked


class Remittance(NamedTuple):
    """What the operator says was sent. `name` is an account or its label.

    In a `batch`, other accounts may have the reference. A reversal needs no `amount`.
    """

    name: str
    reference: str
    amount: int | None
    day: date
    currency: str = ""
    batch: bool = False


class Result(NamedTuple):
    """`upgraded` has the ledgers of version 1 that are now signed, each with its key's file."""

    debt: Debt
    entry: Settlement
    upgraded: dict[Path, Path | str]


Due = dict[Path, set[Settlement | Reversal]]  # the entries that each folder needs
Plan = Callable[[Sequence[Books], Debt, Remittance], tuple[Settlement, Due]]


def record(folders: Sequence[Path], plan: Plan, sent: Remittance, key_file: str = "") -> Result:
    """A mistake leaves every file as it was.

    An entry counts once any one ledger has it, as a settlement names all of its parts. Repeating
    the command writes any part that a crash left out.
    """

    def read() -> tuple[Sequence[Books], Debt]:
        currency = currency_of(runs := read_books(folders), sent.currency)
        debts = {debt.account: debt for debt in debts_in(runs, currency)}
        return runs, debts[find_account({a: each.name for a, each in debts.items()}, sent.name)]

    with ExitStack() as stack:
        ledgers = {}
        for folder in sorted({each.resolve() for each in folders}):
            ledgers[folder] = stack.enter_context(Ledger.of(folder))
            # Other settlements wait. A running server need not, as it can only add to a debt.
            stack.enter_context(FileLock(folder / ".settling.lock"))
            ledgers[folder].key_file = key_file
        entry, due = plan(*read(), sent)
        unsigned = [ledgers[folder] for folder in due if ledgers[folder].version < 2]
        needed = 3 if plan is reversal else 2
        if old := [ledgers[folder] for folder in due if ledgers[folder].version < needed]:
            _upgrade(old, ledgers.values())
            entry, due = plan(*read(), sent)  # a simulation has its identity only now
        _write({ledgers[folder]: parts for folder, parts in due.items()})
        keys = {
            e.path: "a simulation's key" if e.facts()["simulated"] else e.key_path for e in unsigned
        }
        return Result(read()[1], entry, keys)


def settlement(runs: Sequence[Books], debt: Debt, sent: Remittance) -> tuple[Settlement, Due]:
    """The amount goes to the oldest runs first."""
    entries = [each for books in runs for each in books.settlements if each.account == debt.account]
    for books, each in _with_reference(runs, sent):
        if (
            each.account == debt.account
            and each.whole == sent.amount
            and missing_parts(runs, [each])
        ):
            return each, _due(missing_parts(runs, entries))
        if each.account == debt.account or not sent.batch:
            was = (
                f"{books.labels[each.account]} on {each.date}, for {debt.currency.show(each.whole)}"
            )
            more = " If one transfer paid both, add --batch." * (each.account != debt.account)
            raise FpinError(
                f"{each.reference!r} was recorded for {was}. "
                f"Another transfer needs a reference of its own.{more}"
            )
    assert sent.amount
    parts = json.dumps(_shared_out(sent.amount, sent.day, debt, [books.identity for books in runs]))
    about = debt.account, sent.reference, sent.day.isoformat(), debt.currency.code
    entry = Settlement(*about, sent.amount, parts)
    return entry, _due(missing_parts(runs, [*entries, entry]))


def reversal(runs: Sequence[Books], debt: Debt, sent: Remittance) -> tuple[Settlement, Due]:
    """The settlement stays in the books, and each of its runs gets an entry that cancels it."""
    found = [each for _, each in _with_reference(runs, sent) if each.account == debt.account]
    if not found:
        raise FpinError(f"These runs have no settlement {sent.reference!r} for {debt.name}.")
    if len({each.parts for each in found}) > 1:
        raise FpinError(f"Several transfers are named {sent.reference!r}. Give the runs of one.")
    entry, by_identity = found[0], {books.identity: books for books in runs}
    name, covered = repr(entry.reference), json.loads(entry.parts)
    if sent.amount not in (None, entry.whole):
        whole = debt.currency.show(entry.whole)
        raise FpinError(f"{name} was for {whole}. Reverse all of it, and record the right amount.")
    if covered.keys() - by_identity.keys():
        raise FpinError(f"{name} covers {len(covered)} runs. Give all of them.")
    if sent.day < date.fromisoformat(entry.date):
        raise FpinError(f"{name} is of {entry.date}, and cannot be reversed before that.")
    made = {run: r for run in covered for r in by_identity[run].reversals if r[:2] == entry[:2]}
    first = next(iter(made.values()), Reversal(*entry[:2], sent.day.isoformat()))
    if len(made) == len(covered):
        raise FpinError(f"{name} was reversed on {first.date}.")
    due = _due(missing_parts(runs, [entry]))
    for run in covered.keys() - made.keys():
        due.setdefault(by_identity[run].folder.resolve(), set()).add(first)
    return entry, due


def _with_reference(runs: Sequence[Books], sent: Remittance) -> list[tuple[Books, Settlement]]:
    words = sent.reference.casefold().split()
    return [(b, e) for b in runs for e in b.settlements if e.reference.casefold().split() == words]


def _due(parts: Mapping[Path, set[Settlement]]) -> Due:
    return {folder: {*own} for folder, own in parts.items()}


def _shared_out(amount: int, sent_on: date, debt: Debt, runs: Sequence[str]) -> dict[str, int]:
    currency, parts = debt.currency, {}
    if amount % currency.unit:
        raise FpinError(f"An amount in {currency.code} has at most {currency.decimals} decimals.")
    for day, words in ((date.max, "These runs owe"), (sent_on, f"On {sent_on} these runs owed")):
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
        if ledger.version < 2:
            ledger.key_file = ledger.key_file or str(next(iter(known), ""))
        with locked(ledger.path.parent):
            ledger.upgrade()
            write_checkpoint(ledger)


def _write(due: Mapping[Ledger, set[Settlement | Reversal]]) -> None:
    for ledger in due:  # which also finds a missing key, or a full disk, before any is written
        write_checkpoint(ledger)
    try:
        for ledger, entries in due.items():
            with ledger.writing():
                ledger.note_reopening()
                ledger.append(sorted(entries, key=lambda each: (isinstance(each, Reversal), each)))
            write_checkpoint(ledger)
    except BaseException as error:
        error.add_note("The transfer may be recorded in part. Repeat this command to finish it.")
        raise
