"""What one client's deviation earns within a round, with all else as it was."""

from collections.abc import Mapping, Sequence

from fpin.studies.result import Result
from fpin_core.base.money import UNIT
from fpin_core.ledger.auction import Auction
from fpin_core.ledger.entries import Bid, Terms


def pay_with(
    entry: Bid, terms: Terms, bids: Sequence[Bid], noise: Mapping[str, float]
) -> float | None:
    """What `entry`'s account is paid if it replaces its recorded bid; None if it loses."""
    auction = Auction(terms, [entry if bid.account == entry.account else bid for bid in bids])
    prices = auction.prices({each.account: noise.get(each.account, 1.0) for each in auction.awards})
    return prices[entry.account] / UNIT if entry.account in prices else None


def one_round_profits(
    honest: Result, deviating: Result, account: str, *, bid_only: bool
) -> tuple[float, float]:
    """The account's profit when honest and when deviating, summed over the honest run's rounds.

    Each round is auctioned again with one entry changed: the account's bid, or else its whole
    standing, taken from the same round of the run in which it deviates.
    """
    own = [payment for payment in deviating.payments if payment.account == account]
    delivered = sum(not payment.failure for payment in own) / len(own) if own else 1.0
    cost = honest.truth[account]["cost"]
    its_cost = deviating.truth[account]["expenses"] / len(own) if own else cost
    noise: dict[str, float] = {}
    its_noise: dict[str, float] = {}
    straight = crooked = 0.0
    with honest.ledger() as books, deviating.ledger() as others:
        for round in range(1, min(honest.summary.rounds, deviating.summary.rounds) + 1):
            terms, bids = books.terms(round), books.bids(round)
            noise |= {p.account: p.noise_score for p in books.payments(round) if p.noise_score}
            its_noise |= {
                p.account: p.noise_score for p in own if p.round == round and p.noise_score
            }
            entries = [bid for bid in [*bids, *others.bids(round)] if bid.account == account]
            if terms is None or len(entries) < 2:
                continue
            true, false = entries
            if (pay := pay_with(true, terms, bids, noise)) is not None:
                straight += pay - cost
            entry, scores = (
                (true._replace(bid=false.bid), noise) if bid_only else (false, noise | its_noise)
            )
            if (pay := pay_with(entry, terms, bids, scores)) is not None:
                crooked += pay * delivered - its_cost
    return straight, crooked
