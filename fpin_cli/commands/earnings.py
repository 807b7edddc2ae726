import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from client_app.comparison import Comparison
from client_app.node.folders import node_folders
from client_app.proofs import ALARM
from client_app.receipts import FILE_NAME, ReceiptBook
from fpin_cli.output import print_rows, warn
from fpin_core.base.errors import FpinError, printable
from fpin_core.base.money import exact, show
from fpin_core.ledger.entries import Account, Reversal, Settlement
from fpin_core.ledger.extract import Extract, Statement
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.verify import first_in_books


def earnings(args: Namespace) -> int:
    lack = "either the node has won no round yet, or its state-dir is elsewhere"
    books = [ReceiptBook(folder) for folder in node_folders(args.folder, [FILE_NAME], lack)]
    for book in books:
        if (alarm := book.path.with_name(ALARM)).exists():
            warn(f"This node refuses to work. {alarm} says why.")
    try:
        if args.against:
            return _compare(books, args.against, args.format)
        _print_receipts(books, args.format)
    except ValueError as error:
        raise FpinError(f"A stored proof or entry is damaged: {error}.") from None
    return 0


def _print_receipts(books: Sequence[ReceiptBook], format: str) -> None:
    kept, aligned = [row for book in books for row in book.everything()], format == "table"
    rows = [
        (run, account, got.round, exact(got.bid, aligned), exact(got.payment, aligned), got.failure)
        for run, account, got in kept
    ]
    print_rows(["run", "account", "round", "bid", "payment", "failure"], rows, format)
    if not aligned:
        return
    proven = {place for book in books for place in book.proven()}
    totals, unsigned = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for run, account, receipt in kept:
        totals[run, account] += receipt.payment
        unsigned[run, account] += (run, account, receipt.round, *receipt[3:]) not in proven
    print()
    for (run, account), total in totals.items():
        count = unsigned[run, account]
        proof = f"Receipts that are unsigned: {count}." if count else "Every receipt is signed."
        print(printable(f"Run {run} owes {account} {show(total)}. {proof}"))


def _compare(books: Sequence[ReceiptBook], theirs: Path, format: str) -> int:
    with _extract(theirs) as (extract, faults):
        compared = [Comparison(book, extract) for book in books]
        if not (compared := [each for each in compared if each.accounts or each.checkpoints]):
            raise FpinError(f"No receipt here is from the run in {theirs}.")
        found = [*(text for each in compared for text in each.differences()), *faults]
        if format != "table":
            print_rows(["difference"], [[text] for text in found], format)
        lines = found or [line for each in compared for line in _agreement(each)]
    plain = format == "table" and not found
    print(*map(printable, lines), sep="\n", file=sys.stdout if plain else sys.stderr)
    return int(bool(found))


@contextmanager
def _extract(theirs: Path) -> Iterator[tuple[Extract, list[str]]]:
    """With what is wrong in it, whatever the receipts say."""
    if not theirs.is_file():
        with Ledger.snapshot(theirs) as ledger:
            altered = first_in_books(ledger)
            yield Extract.of_ledger(ledger), [f"The books are wrong at {altered}."] * bool(altered)
        return
    statement = Statement.read(theirs)
    try:
        extract, faults = Extract.of_statement(statement), statement.faults()
    except (LookupError, TypeError):
        raise FpinError(f"{theirs} is damaged: an entry cannot be read.") from None
    yield extract, [f"The statement is wrong: {fault}." for fault in faults]


def _agreement(compared: Comparison) -> list[str]:
    books, lines = compared.books, []
    for account in compared.accounts:
        own, labels = compared.held(account), [each.label for each in books.own(Account, account)]
        name, total = " as ".join(dict.fromkeys([account, *labels])), sum(r.payment for r in own)
        lines += [f"The books agree with all {len(own)} receipts of {name}: {show(total)} earned."]
        lines += [
            f"  They say that {show(each.whole)} was sent on {each.date}, as {each.reference!r}, "
            f"with {show(each.amount)} of it for this run."
            for each in books.own(Settlement, account)
        ]
        lines += [
            f"  They say that {each.reference!r} was reversed on {each.date}."
            for each in books.own(Reversal, account)
        ]
    for account, round in compared.open_awards:
        lines += [f"Round {round} is still open, with an award for {account}."]
    if not compared.checkpoints:
        return [*lines, "These receipts are unsigned, so they prove nothing to anyone else."]
    last = compared.checkpoints[-1]
    return [
        *lines,
        f"Their first {last.size} entries are as the key {last.key} signed them for this node.",
        "That does not show that scores or refusals were fair, or that any money was sent.",
    ]
