import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from client_app.comparison import Comparison
from client_app.node.folders import node_folders
from client_app.proofs import ALARM
from client_app.receipts import FILE_NAME, ReceiptBook
from fpin_cli.output import print_rows, warn
from fpin_core.base.errors import FpinError, printable
from fpin_core.base.money import exact, show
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


def _compare(books: Sequence[ReceiptBook], folder: Path, format: str) -> int:
    with Ledger.snapshot(folder) as ledger:
        altered, compared = first_in_books(ledger), [Comparison(book, ledger) for book in books]
        if not (compared := [each for each in compared if each.accounts or each.checkpoints]):
            raise FpinError(f"No receipt here is from the run in {folder}.")
        found = [text for each in compared for text in each.differences()]
        found += [f"The books are wrong at {altered}."] if altered else []
        if format != "table":
            print_rows(["difference"], [[text] for text in found], format)
        lines = found or [line for each in compared for line in _agreement(each)]
    plain = format == "table" and not found
    print(*map(printable, lines), sep="\n", file=sys.stdout if plain else sys.stderr)
    return int(bool(found))


def _agreement(compared: Comparison) -> list[str]:
    ledger, lines = compared.ledger, []
    labels, settlements = ledger.labels(), ledger.settlements()
    for account in compared.accounts:
        own = [got for (owner, _), got in compared.receipts.items() if owner == account]
        name = " as ".join(dict.fromkeys([account, labels.get(account, account)]))
        total = show(sum(got.payment for got in own))
        lines += [f"The books agree with all {len(own)} receipts of {name}: {total} earned."]
        lines += [
            f"  They say that {show(each.whole)} was sent on {each.date}, as {each.reference!r}, "
            f"with {show(each.amount)} of it for this run."
            for each in settlements
            if each.account == account
        ]
        lines += [
            f"  They say that {each.reference!r} was reversed on {each.date}."
            for each in ledger.reversals()
            if each.account == account
        ]
    for account, round in sorted(compared.awards.keys() - compared.receipts.keys()):
        lines += [f"Round {round} is still open, with an award for {account}."]
    if not compared.checkpoints:
        return [*lines, "These receipts are unsigned, so they prove nothing to anyone else."]
    last = compared.checkpoints[-1]
    return [
        *lines,
        f"Their first {last.size} entries are as the key {last.key} signed them for this node.",
        "That does not show that scores or refusals were fair, or that any money was sent.",
    ]
