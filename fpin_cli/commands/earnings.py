from argparse import Namespace
from collections import Counter

from client_app.receipts import FILE_NAME, ReceiptBook
from fpin.base.errors import printable
from fpin.base.money import exact, show
from fpin_cli.deploy.node_folders import node_folders
from fpin_cli.output import print_rows


def main(args: Namespace) -> None:
    lack = "either the node has won no round yet, or its state-dir is elsewhere"
    folders, aligned = node_folders(args.folder, FILE_NAME, lack), args.format == "table"
    kept = [row for folder in folders for row in ReceiptBook(folder).everything()]
    rows = [
        (run, account, got.round, exact(got.bid, aligned), exact(got.payment, aligned), got.failure)
        for run, account, got in kept
    ]
    print_rows(["run", "account", "round", "bid", "payment", "failure"], rows, args.format)
    if aligned:
        totals: Counter[tuple[str, str]] = Counter()
        for run, account, receipt in kept:
            totals[run, account] += receipt.payment
        print()
        for (run, account), total in totals.items():
            print(printable(f"Run {run} owes {account} {show(total)}."))
