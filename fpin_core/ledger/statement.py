"""Each award's pay with its reason in words, worked out again from the round's bids."""

from collections.abc import Iterator
from typing import NamedTuple

from fpin_core.base.money import show
from fpin_core.ledger.auction import Auction
from fpin_core.ledger.entries import POSTED, TRIAL, Bid, Payment, Recovery
from fpin_core.ledger.ledger import Ledger
from mechanism import critical_prices


class Line(NamedTuple):
    round: int
    account: str
    bid: int
    payment: int
    failure: str | None
    reason: str
    recovered: bool = False


def statement(ledger: Ledger, account: str | None = None) -> list[Line]:
    """One account's settled awards, or everyone's, in order."""
    rounds = sorted({each.round for each in ledger.payments() if account in (None, each.account)})
    lines = [line for number in rounds for line in _round(ledger, number)]
    lines += map(_recovered, ledger.recoveries())
    return [line for line in lines if account in (None, line.account)]


def _recovered(entry: Recovery) -> Line:
    reason = "Paid as its receipt says." if entry.payment else "Paid its bid, for a signed award."
    reason = f"Unpaid: {entry.failure}." if entry.failure else reason
    reason += " A restore of the books has lost that round."
    return Line(entry.round, entry.account, entry.bid, entry.amount, entry.failure, reason, True)


def _round(ledger: Ledger, number: int) -> Iterator[Line]:
    terms = ledger.terms(number)
    assert terms is not None  # a payment's foreign keys lead to it
    auction = Auction(terms, ledger.bids(number))
    bids = {bid.account: bid for bid in auction.bids}
    winners = zip(auction.winners, critical_prices(auction.ranking).tolist(), strict=True)
    places = {bid.account: (place, round(most)) for place, (bid, most) in enumerate(winners, 1)}
    by_worth = (rules := ledger.rules(number)) and rules.by_worth
    for payment in ledger.payments(number):
        bid = bids[payment.account]
        if payment.failure:
            reason = f"Unpaid: {payment.failure}."
        elif by_worth and terms.pricing == "critical":
            reason = _by_worth(bid, payment)
        else:
            reason = _reason(auction, bid, payment, *places.get(bid.account, (0, 0)))
        yield Line(number, bid.account, bid.bid, payment.amount, payment.failure, reason)


def _by_worth(bid: Bid, payment: Payment) -> str:
    if bid.standing != POSTED:
        return "Paid the price of its worth, as it would have won with any bid up to that."
    if payment.amount == bid.ceiling:
        return "A first job, paid the full price for its rows."
    return f"A first job, paid by its quality. The full price for its rows is {show(bid.ceiling)}."


def _reason(auction: Auction, bid: Bid, payment: Payment, place: int, critical: int) -> str:
    if bid.standing in (TRIAL, POSTED):
        return f"A trial, paid {'its bid' if bid.standing == TRIAL else 'the posted price'}."
    basis = "per unit of bid" if auction.terms.bids_count else "with bids ignored"
    rank = f"Ranked {place} of {len(auction.entered)} by its score of {bid.score:.3g}, {basis}."
    if auction.terms.pricing == "bid":
        return f"{rank} Paid its bid."
    if payment.amount == bid.ceiling:
        return f"{rank} Paid its ceiling, as it would have won with any bid up to that."
    if payment.amount == critical:
        return f"{rank} Paid the highest bid with which it would still have won."
    return f"{rank} Paid its bid and a bonus of {show(payment.amount - bid.bid)}."
