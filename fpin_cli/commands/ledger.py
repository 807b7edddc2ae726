import sys
from argparse import Namespace

from fpin_cli.output import print_rows
from fpin_core.base.errors import FpinError, printable
from fpin_core.base.files import write_whole
from fpin_core.base.money import exact, show
from fpin_core.data.commitment import commitment_to
from fpin_core.ledger.debts import find_account
from fpin_core.ledger.entries import Rules
from fpin_core.ledger.extract import Statement
from fpin_core.ledger.ledger import KEY, Ledger
from fpin_core.ledger.signatures import first_altered, refuse
from fpin_core.ledger.statement import statement
from fpin_core.ledger.verify import first_difference

UNSIGNED = (
    "The ledger has no signatures, and anyone who changes one can strip them. If you know that it "
    "is from the first release, which signed nothing, add --first-release."
)


def ledger(args: Namespace) -> int:
    with Ledger.snapshot(args.folder) as books:
        if args.verify:
            if difference := first_difference(books, _built_in_rules):
                print(f"The ledger is wrong at {printable(difference)}.", file=sys.stderr)
                return 1
            if books.version < 2 and not args.first_release:
                print(UNSIGNED, file=sys.stderr)
                return 1
            print(_verdict(books), file=sys.stdout if args.format == "table" else sys.stderr)
            if args.format == "table" and not (args.account or args.data or args.out):
                return 0
        if args.out:
            return _write_statement(books, args)
        if args.data or args.salt:
            return _check_data(books, args)
        if args.account:
            _print_statement(books, find_account(books.labels(), args.account), args.format)
        else:
            _print_payments(books, args.format)
    return 0


def _write_statement(ledger: Ledger, args: Namespace) -> int:
    if not args.account:
        raise FpinError("--out writes one account's statement. Name it with --account.")
    if ledger.version < 2:
        raise FpinError("The first release signed nothing, so its ledger has no proofs to give.")
    if args.out.exists():
        raise FpinError(f"{args.out} exists. Choose another name.")
    refuse(ledger, first_altered(ledger))
    found = Statement.of(ledger, find_account(ledger.labels(), args.account))
    write_whole(args.out, found.model_dump_json() + "\n")
    print(f"Wrote {args.out}, with proof of {len(found.entries)} entries, all of them its own.")
    print("Its owner checks it with: fpin earnings NODE.toml --against FILE")
    return 0


def _check_data(ledger: Ledger, args: Namespace) -> int:
    if not (args.account and args.data and args.salt):
        raise FpinError("To check a commitment, give --account, --data and --salt.")
    refuse(ledger, first_altered(ledger))
    agreed = ledger.admissions().get(find_account(ledger.labels(), args.account))
    if not (agreed and agreed.commitment):
        raise FpinError(f"These books hold no commitment by {args.account}.")
    if not args.data.exists():
        raise FpinError(f"{args.data} does not exist.")
    if commitment_to(args.data, args.salt.strip().lower()) != agreed.commitment:
        print(f"{args.data} with that salt is not what was committed to.", file=sys.stderr)
        return 1
    print(f"{args.data} is what was committed to, for {agreed.rows:,} rows.")
    return 0


def _built_in_rules(policy: str) -> Rules | None:
    """A user's own policy is never loaded here, as the folder may be someone else's."""
    from strategies.policies import POLICIES
    from strategies.policy import rules_of

    return rules_of(POLICIES[policy]) if policy in list(POLICIES) else None


def _verdict(ledger: Ledger) -> str:
    last, facts, unsigned = ledger.last_round(), ledger.facts(), ledger.unsigned_up_to()
    lines = [f"Verified: {last.round} rounds, {show(ledger.spent())} paid, all by the rules."]
    if ledger.version > 1:
        whose = "a simulation's key" if facts["simulated"] else f"the key {facts[KEY]}"
        lines += [f"Its {len(ledger.log)} entries are signed with {whose}."]
    if unsigned is not None:
        lines += [
            f"Up to round {unsigned}, the first release left it unsigned, so nothing shows "
            "whether that part was changed"
            + (" before it was upgraded." if ledger.version > 1 else ".")
        ]
    return "\n".join(lines)


def _print_payments(ledger: Ledger, format: str) -> None:
    bids = {(award.round, award.account): award.bid for award in ledger.awards()}
    aligned = format == "table"
    paid = [(*each[:2], bids[each[:2]], *each[2:4]) for each in ledger.payments()]
    paid += [(e.round, e.account, e.bid, e.amount, e.failure) for e in ledger.recoveries()]
    rows = [
        (round, account, exact(bid, aligned), exact(amount, aligned))
        for round, account, bid, amount, failure in paid
        if not failure
    ]
    print_rows(["round", "account", "bid", "payment"], rows, format)
    if aligned:
        print(f"\nTotal paid: {show(ledger.spent())}")


def _print_statement(ledger: Ledger, account: str, format: str) -> None:
    lines, aligned = statement(ledger, account), format == "table"
    rows = [
        (line.round, account, exact(line.bid, aligned), exact(line.payment, aligned), line.reason)
        for line in lines
    ]
    print_rows(["round", "account", "bid", "payment", "reason"], rows, format)
    if aligned:
        print(f"\nTotal paid: {show(sum(line.payment for line in lines))}")
