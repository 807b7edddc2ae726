"""What fpin-appraised offers each bidder. No bid enters its own price."""

import math
from collections.abc import Mapping

import numpy as np

from fpin_core.base.money import LARGEST_BUDGET, UNIT
from fpin_core.config.settings import USUAL_WINNERS
from mechanism.arrays import Floats
from mechanism.budget import going_rates, proportional_shares
from strategies.policies.appraised.members import Member
from strategies.values import CallForBids, Setup

# With no price, in multiples of max-bid:
ALL_WORTH, USUAL_SITE = 6, 0.5  # a round offers at least these, for all members and for a usual one
FIRST_JOBS = 16  # for all members' new rows. It is the work that can be judged best
USUAL_ROUNDS = 30  # with no budget either, a run costs no more than so many full rounds
SMALL_SITE = 2  # times as much for its first job, which takes more epochs, up to a usual price
BY_QUALITY = 2  # times its posted price is what a first job earns at full quality
MARGIN, FEWEST_OTHERS = 1.5, 0.04  # times the going rate, which needs that share of one's own worth


class Prices:
    """For one `call`, in units. A first job is `late` if the model has been trained already."""

    def __init__(
        self, call: CallForBids, members: Mapping[str, Member], setup: Setup, late: bool
    ) -> None:
        self.call, self.settings, self.planned_rounds = call, setup.settings, setup.planned_rounds
        self.members = {account: members.get(account, Member()) for account in call.rows}
        self.worths = {a: each.priced_worth(call.rows[a]) for a, each in self.members.items()}
        self.first_job_reserves = 1 if late else BY_QUALITY  # times its limit
        self.unit = self.settings.max_bid * self._thrift()
        self.all_rows, self.rate = sum(call.rows.values()), self._rate()

    def going_rates(self) -> dict[str, float]:
        """For each bidder, what the others ask for a row."""
        call = self.call
        asks = call.bids / [call.rows[account] for account in call.accounts]
        rates = going_rates(asks, np.array([*map(self.worths.get, call.accounts)]), FEWEST_OTHERS)
        return dict(zip(call.accounts, rates.tolist(), strict=True))

    def limits(self) -> tuple[Floats, str]:
        """The highest bid with which each can win, and a sentence for when none does.

        A seat's price follows the last round's going rate, or a low bid could unseat a rival.
        """
        bidders, now = [self.members[account] for account in self.call.accounts], self.going_rates()
        rates = [
            m.going_rate if m.first_rows else now[a] for a, m in zip(now, bidders, strict=True)
        ]
        bought = np.array([self.worths[a] / self.members[a].pace for a in self.call.accounts])
        own = np.array([*map(self._own_price, self.call.accounts)])
        wanted = own if self.settings.price else np.maximum(own, MARGIN * bought * rates)
        times = np.array([1 if each.first_rows else self.first_job_reserves for each in bidders])
        bids, purse = np.rint(self.call.bids * UNIT), math.floor(self._purse() * UNIT)
        affordable = proportional_shares(times * bids, times * own, purse) // times
        limits = np.minimum(np.floor(wanted * UNIT + 1e-3), affordable) / UNIT
        return limits, self._closing(bought, wanted)

    def _own_price(self, account: str) -> float:
        """A latecomer gets the part that goes by quality with the job that brings its rows in."""
        member, worth = self.members[account], self.worths[account]
        if not member.first_rows:
            return self._first_job(account, worth)
        presumed = self.call.rows[account] * (member.carried.quality if member.carried else 1)
        rest = self._first_job(account, BY_QUALITY * worth - presumed) if member.owed_a_turn else 0
        return max(self.rate * worth / member.pace, rest)

    def _first_job(self, account: str, worth: float) -> float:
        if self.settings.trial_price:
            return self.settings.trial_price * worth * len(self.members) / self.all_rows
        if self.settings.price:
            return self.rate * worth
        last = self.members[account].carried
        new = 1 - (last.rows if last else 0) / self.call.rows[account]
        price = worth * max(self.rate, new * FIRST_JOBS * self.unit / self.all_rows)
        return max(price, min(SMALL_SITE * price, USUAL_SITE * self.unit))

    def _rate(self) -> float:
        """For a good row. It reads the members' worth, not their number, which a split raises."""
        worths = np.array([*self.worths.values()])
        if self.settings.price or not worths.any():
            return self.settings.price / 1000
        usual = worths @ worths / worths.sum()
        return float(self.unit * max(ALL_WORTH / worths.sum(), USUAL_SITE / usual))

    def _thrift(self) -> float:
        """The share of the usual prices at which the budget lasts for the planned rounds."""
        a_round = max(ALL_WORTH, USUAL_SITE * self.settings.winners)
        a_run = BY_QUALITY * FIRST_JOBS + a_round * (self.planned_rounds - 1)
        return min(self.settings.budget / (a_run * self.settings.max_bid), 1)

    def _purse(self) -> float:
        """The first round leaves half of the money for training."""
        settings, spent = self.settings, self.call.spent
        seats = max(settings.rounds, USUAL_ROUNDS) * max(settings.winners, USUAL_WINNERS)
        unstated = LARGEST_BUDGET if settings.price else seats * settings.max_bid
        left = max((unstated if math.isinf(settings.budget) else settings.budget) - spent, 0)
        return left if spent or self.planned_rounds == 1 else left / 2

    def _closing(self, bought: Floats, wanted: Floats) -> str:
        bids, budget = self.call.bids, self.settings.budget
        if math.isinf(budget) and (bids <= wanted).any():
            return "The bids are more than a run may spend with no budget or price. Set one."
        if (bids <= wanted).any() or not budget:
            return f"The budget of {budget:g} allows no further job."
        if not bought.any():
            return "No bidder's data is worth anything, as far as the validation samples can tell."
        lowest = math.ceil(100 * (1000 * bids[bought > 0] / bought[bought > 0]).min() - 1e-6) / 100
        return (
            f"Every bid is above its price. The lowest asks {lowest:.2f} for a thousand good rows, "
            "so set price to that or more."
        )
