import sys
from argparse import Namespace

from fpin.base.errors import FpinError, printable, unknown
from fpin.base.money import exact, show
from fpin.ledger.ledger import Ledger
from fpin.ledger.statement import statement
from fpin.ledger.verify import first_difference
from fpin_cli.output import print_rows


def main(args: Namespace) -> int:
    with Ledger.snapshot(args.folder) as ledger:
        if args.verify:
            if difference := first_difference(ledger):
                print(f"The ledger is wrong at {printable(difference)}.", file=sys.stderr)
                return 1
            last = ledger.last_round()
            verdict = f"Verified: {last.round} rounds, {show(last.spent)} paid, all by the rules."
            print(verdict, file=sys.stdout if args.format == "table" else sys.stderr)
            if args.format == "table" and not args.account:
                return 0
        if args.account:
            _print_statement(ledger, find_account(ledger, args.account), args.format)
        else:
            _print_payments(ledger, args.format)
    return 0


def find_account(ledger: Ledger, name: str) -> str:
    """An account, from its own name or from its label."""
    labels = ledger.labels()
    found = [name] if name in labels else [key for key, label in labels.items() if label == name]
    if len(found) > 1:
        raise FpinError(f"{name!r} is the label of several accounts: {', '.join(found)}.")
    if not found:
        raise unknown("account", name, dict.fromkeys([*labels.values(), *labels]))
    return found[0]


def _print_payments(ledger: Ledger, format: str) -> None:
    bids = {(award.round, award.account): award.bid for award in ledger.awards()}
    aligned = format == "table"
    rows = [
        (round, account, exact(bids[round, account], aligned), exact(amount, aligned))
        for round, account, amount, failure, *_ in ledger.payments()
        if not failure
    ]
    print_rows(["round", "account", "bid", "payment"], rows, format)
    if aligned:
        print(f"\nTotal paid: {show(ledger.last_round().spent)}")


def _print_statement(ledger: Ledger, account: str, format: str) -> None:
    lines, aligned = statement(ledger, account), format == "table"
    rows = [
        (line.round, account, exact(line.bid, aligned), exact(line.payment, aligned), line.reason)
        for line in lines
    ]
    print_rows(["round", "account", "bid", "payment", "reason"], rows, format)
    if aligned:
        print(f"\nTotal paid: {show(sum(line.payment for line in lines))}")
