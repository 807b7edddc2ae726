"""What runs owe their owners, and what has been sent."""

import re
from argparse import Namespace
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal

from fpin_cli.given import day_in
from fpin_cli.output import print_rows, warn
from fpin_core.base.errors import FpinError, printable
from fpin_core.base.files import refuse_file, write_whole
from fpin_core.base.money import UNIT
from fpin_core.ledger import settling
from fpin_core.ledger.debts import (
    UNDATED,
    Balance,
    Books,
    Debt,
    currency_of,
    debts_in,
    missing_parts,
    read_books,
)
from fpin_core.ledger.settling import Remittance

LONGEST_REFERENCE = 140  # characters, as on a bank transfer


def owed(args: Namespace) -> None:
    since, until = day_in("--from", args.since), day_in("--to", args.until) or date.max
    if since and since > until:
        raise FpinError(f"--from {since} is after --to {until}.")
    runs = read_books(args.folders)
    currency = currency_of(runs, args.currency)
    _give_notices(runs, dated=bool(args.since or args.until))
    balances = [(debt, debt.balance(since, until)) for debt in debts_in(runs, currency)]
    first = 0 if since else 1  # of the amounts that are shown
    lines = [(debt.account, debt.name, tuple(own)) for debt, own in balances]
    if args.format == "table":
        totals = tuple(sum(own[place] for _, own in balances) for place in range(4))
        lines.append((f"Total in {currency.code}" if currency.code else "Total", "", totals))
    rows = [[account, name, *map(currency.amount, own[first:])] for account, name, own in lines]
    if args.statements:
        _write_statements(args, [debt for debt, own in balances if any(own)], runs, since, until)
    print_rows(["account", "name", *Balance._fields[first:]], rows, args.format)


def _give_notices(runs: Sequence[Books], dated: bool) -> None:
    for books in runs:
        if books.began.date() == UNDATED:
            more = " They have no dates, and count as earned before any." * dated
            warn(f"Notice: the first release did not sign its payments in {books.folder}.{more}")
    entries = [each for books in runs for each in books.settlements]
    for folder, parts in missing_parts(runs, entries).items():
        for each in sorted(parts):
            cut = f"{each.reference!r} for {each.account} is counted, but is not yet in {folder}"
            warn(f"Notice: the settlement {cut}. Repeat that fpin settle command.")


def _write_statements(
    args: Namespace, debts: Sequence[Debt], runs: Sequence[Books], since: date | None, until: date
) -> None:
    from server_app.report.owner_statement import owner_statement

    refuse_file(args.statements)
    args.statements.mkdir(parents=True, exist_ok=True)
    taken = set[str]()
    for debt in debts:
        words = "-".join(dict.fromkeys([debt.name[:30], debt.account[:25]]))
        name = re.sub(r"\W+", "-", words).strip("-") or "owner"
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        page = owner_statement(debt, runs, since, until, args.payer)
        write_whole(args.statements / f"{name}.html", page)
    warn(f"Wrote {len(debts)} statements in {args.statements}.")


def settle(args: Namespace) -> None:
    reference, today = " ".join(args.reference.split()), datetime.now(UTC).date()
    if not 0 < len(reference) <= LONGEST_REFERENCE or not reference.isprintable():
        raise FpinError(f"A reference must have 1 to {LONGEST_REFERENCE} printable characters.")
    day = day_in("--date", args.date) or today
    if (day - today).days > 1:  # east of Greenwich, it may be tomorrow already
        raise FpinError(f"--date {day} is in the future. Record a transfer once it is made.")
    if args.amount is None and not args.reverse:
        raise FpinError("Give the --amount that was sent.")
    amount = None if args.amount is None else _millionths(args.amount)
    sent = Remittance(args.account.strip(), reference, amount, day, args.currency, args.batch)
    key_file = str(args.signing_key.expanduser().resolve()) if args.signing_key else ""
    plan = settling.reversal if args.reverse else settling.settlement
    debt, entry, upgraded = settling.record(args.folders, plan, sent, key_file)
    for ledger, key in upgraded.items():
        warn(f"Notice: {ledger} is now in version 3, and is signed with {key}.")
    show, verb = debt.currency.show, "Reversed" if args.reverse else "Recorded"
    done = f"{verb}: {show(entry.whole)} to {debt.name}, as {entry.reference!r}."
    print(printable(f"{done} These runs still owe it {show(debt.balance().owed)}."))


def _millionths(text: str) -> int:
    """A comma is refused, since 1,234 may be either of two amounts."""
    if not re.fullmatch(r"[0-9]{0,13}(\.[0-9]{1,6})?", text.strip()) or not text.strip(" .0"):
        raise FpinError(
            f"--amount {text!r} must be above zero, and written like 1234.50, with no separators."
        )
    return int(Decimal(text) * UNIT)
