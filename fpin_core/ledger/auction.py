"""From a round's recorded bids to its awards and payments.

The server, `--verify` and the audit all go through here, so they cannot disagree.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fpin_core.base.money import UNIT, to_millionths
from fpin_core.config.groups import MarketSettings
from fpin_core.ledger.entries import (
    AUCTION,
    POSTED,
    SHARE,
    TRIAL,
    Award,
    Bid,
    Measure,
    Rules,
    Terms,
)
from mechanism import affordable, personal_thetas, rank, safe_seats
from mechanism.pricing import PRICING_RULES


def terms_of(
    round: int, settings: MarketSettings, rules: Rules, bids: Sequence[Bid], available: int | None
) -> Terms:
    seats = settings.winners
    if rules.fixed_seats and available is not None:
        posted = sum(b.ceiling for b in bids if b.standing == POSTED and b.bid <= b.ceiling)
        seats = safe_seats(seats, max(available - posted, 0), to_millionths(settings.max_bid))
    pricing = settings.pricing or rules.pricing
    return Terms(round, seats, pricing, settings.theta, rules.bids_count, available)


class Auction:
    """`bids` come in account order, which is how ties are broken."""

    def __init__(self, terms: Terms, bids: Sequence[Bid]) -> None:
        self.terms, self.bids = terms, bids
        self.entered = [bid for bid in bids if bid.standing == AUCTION]
        self.ranking = rank(
            [bid.score for bid in self.entered],
            [bid.bid for bid in self.entered],
            terms.seats,
            [bid.ceiling for bid in self.entered],
            bids_count=terms.bids_count,
        )
        self.winners = [self.entered[index] for index in self.ranking.winners]
        self._rule = PRICING_RULES[terms.pricing]
        most = self._rule.most(self.ranking, terms.theta * UNIT)
        trials = [
            Award(terms.round, account, bid, bid if standing == TRIAL else ceiling, True)
            for _, account, bid, _, _, ceiling, standing in bids
            if standing in (TRIAL, POSTED) and bid <= ceiling
        ]
        # The budget goes to trials first, cheapest first; then to the winners, best first.
        self.wanted = sorted(trials, key=lambda award: award.reserved) + [
            Award(terms.round, bid.account, bid.bid, round(price), False)
            for bid, price in zip(self.winners, most.tolist(), strict=True)
        ]
        fitting = len(self.wanted)
        if terms.available is not None:
            fitting = affordable((award.reserved for award in self.wanted), terms.available)
        self.awards = sorted(self.wanted[:fitting])

    def prices(
        self, noise_scores: Mapping[str, float], measures: Iterable[Measure] = ()
    ) -> dict[str, int]:
        """The pay of each award that delivered; `noise_scores` has exactly those accounts."""
        theta = self.terms.theta * UNIT
        personal = dict(
            zip(noise_scores, personal_thetas(theta, [*noise_scores.values()]), strict=True)
        )
        thetas = np.array([personal.get(bid.account, theta) for bid in self.winners])
        prices = self._rule.price(self.ranking, thetas).tolist()
        due = {bid.account: round(price) for bid, price in zip(self.winners, prices, strict=True)}
        shares = {each.account: each.value for each in measures if each.name == SHARE}
        for award in (each for each in self.awards if each.trial and each.account in shares):
            due[award.account] = max(round(shares[award.account] * award.reserved), award.bid)
        return {
            award.account: min(due.get(award.account, award.reserved), award.reserved)
            for award in self.awards
            if award.account in noise_scores
        }
