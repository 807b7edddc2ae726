import re
from argparse import Namespace
from datetime import UTC, datetime
from decimal import Decimal

from fpin_cli.given import day_in
from fpin_cli.output import warn
from fpin_core.base.errors import FpinError, printable
from fpin_core.base.money import UNIT
from fpin_core.ledger.settling import Remittance, settle

LONGEST_REFERENCE = 140  # characters, as on a bank transfer


def main(args: Namespace) -> None:
    reference, today = " ".join(args.reference.split()), datetime.now(UTC).date()
    if not 0 < len(reference) <= LONGEST_REFERENCE or not reference.isprintable():
        raise FpinError(f"A reference must have 1 to {LONGEST_REFERENCE} printable characters.")
    day = day_in("--date", args.date) or today
    if (day - today).days > 1:  # east of Greenwich, it may be tomorrow already
        raise FpinError(f"--date {day} is in the future. Record a transfer once it is made.")
    sent = Remittance(args.account.strip(), reference, _millionths(args.amount), day, args.currency)
    key_file = str(args.signing_key.expanduser().resolve()) if args.signing_key else ""
    debt, new, upgraded = settle(args.folders, sent, key_file)
    for ledger, key in upgraded.items():
        warn(f"Notice: {ledger} is now in version 2, and is signed with {key}.")
    show, verb = debt.currency.show, "Recorded" if new else "Already recorded"
    done = f"{verb}: {show(sent.amount)} to {debt.name}, as {reference!r}."
    print(printable(f"{done} These runs still owe it {show(debt.balance().owed)}."))


def _millionths(text: str) -> int:
    """A comma is refused, since 1,234 may be either of two amounts."""
    if not re.fullmatch(r"[0-9]{0,13}(\.[0-9]{1,6})?", text.strip()) or not text.strip(" .0"):
        raise FpinError(
            f"--amount {text!r} must be above zero, and written like 1234.50, with no separators."
        )
    return int(Decimal(text) * UNIT)
