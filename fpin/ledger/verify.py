"""Recomputing a ledger from its own bids and scores."""

from collections.abc import Iterator
from itertools import zip_longest

from fpin.base.errors import FpinError
from fpin.base.money import UNIT, show
from fpin.ledger.auction import Auction
from fpin.ledger.entries import Award, Terms
from fpin.ledger.ledger import Ledger


def first_difference(ledger: Ledger) -> str | None:
    """The first entry that is not what the rules give, or None if the books are right."""
    return next(_differences(ledger), None)


def _differences(ledger: Ledger) -> Iterator[str]:
    budgets = {settings.budget for settings in ledger.settings_history()}
    rounds = {entry.round: entry for entry in ledger.rounds()}
    last, spent = ledger.last_round(), 0
    for number in range(1, last.round + 2):
        terms = ledger.terms(number)
        if number <= last.round and (terms is None or number not in rounds):
            yield f"round {number}: its record is missing"
        if terms is None:
            break
        if not _within(terms, spent, budgets):
            yield f"round {number}: the money available does not follow from the budget"
        auction = Auction(terms, ledger.bids(number))
        yield from _wrong_awards(auction, ledger.awards(number))
        if number <= last.round:
            yield from _wrong_payments(auction, ledger)
            spent += sum(payment.amount for payment in ledger.payments(number))
            if spent != rounds[number].spent:
                yield f"round {number}: its total should be {show(spent)}"
    for payment in ledger.payments():
        if not 1 <= payment.round <= last.round:
            yield f"round {payment.round}, {payment.account}: paid in a round never committed"
    with Ledger.of(ledger.path.parent) as live, live.transaction():  # it may have moved on
        last = live.last_round()
        try:
            live.model_file()
            return
        except FpinError:
            wrong = f"{last.model} is missing, or not the model that was committed"
    yield f"round {last.round}: {wrong}"


def _within(terms: Terms, spent: int, budgets: set[float]) -> bool:
    if terms.available is None:
        return float("inf") in budgets
    return any(abs(budget * UNIT - (terms.available + spent)) < 1 for budget in budgets)


def _wrong_awards(auction: Auction, recorded: list[Award]) -> Iterator[str]:
    def words(award: Award | None) -> str:
        if award is None:
            return "no award"
        return f"an award for a bid of {show(award.bid)} that reserves {show(award.reserved)}"

    found, due = ({award.account: award for award in each} for each in (recorded, auction.awards))
    for account in sorted(found.keys() | due.keys()):
        if found.get(account) != due.get(account):
            yield (
                f"round {auction.terms.round}, {account}: the ledger has "
                f"{words(found.get(account))}, but the bids give {words(due.get(account))}"
            )


def _wrong_payments(auction: Auction, ledger: Ledger) -> Iterator[str]:
    payments = ledger.payments(auction.terms.round)
    for award, payment in zip_longest(auction.awards, payments):
        if award is None or payment is None or award.account != payment.account:
            account = min(entry.account for entry in (award, payment) if entry)
            yield f"round {auction.terms.round}, {account}: its award and payment do not pair up"
    due = auction.prices(
        {p.account: p.noise_score for p in payments if p.noise_score and not p.failure}
    )
    for payment in payments:
        if payment.amount != (amount := due.get(payment.account, 0)):
            yield (
                f"round {payment.round}, {payment.account}: "
                f"paid {show(payment.amount)}, but the rules give {show(amount)}"
            )
