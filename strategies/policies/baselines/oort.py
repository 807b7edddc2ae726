"""Oort (Lai et al., 2021): clients with high losses, some staleness, and a share of new ones."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from fpin_core.learning.weights import Share, Weights
from mechanism.arrays import Floats
from strategies.policy import Policy
from strategies.values import CallForBids, Offer, Outcome, Update

EXPLORING, DECAY, LEAST_EXPLORING, PAPER_ROUNDS = 0.9, 0.97, 0.1, 150  # the FPIN paper's
CAP_AT, CUT_OFF = 0.98, 0.7


class Oort(Policy):
    bids_count = False

    class State(BaseModel):
        utility: dict[str, float] = {}
        last_round: dict[str, int] = {}

    state: State

    def offer(self, call: CallForBids) -> Offer:
        """Those drawn to exploit come first, then the unseen, then the rest at random."""
        seen = np.array([account in self.state.utility for account in call.accounts])
        luck = self.luck(call)
        scores = np.where(seen, luck, 1 + luck ** (call.samples.mean() / call.samples))
        exploring = max(
            EXPLORING * DECAY ** (self.progress(call.round) * PAPER_ROUNDS), LEAST_EXPLORING
        )
        count = min(
            int(self.settings.winners * (1 - exploring * (not seen.all()))), int(seen.sum())
        )
        if count:
            known = np.flatnonzero(seen)
            worth = self.worth([call.accounts[place] for place in known.tolist()], call.round)
            cut = np.sort(worth)[::-1][min(count, len(worth) - 1)] * CUT_OFF
            # The highest of luck ** (1 / weight) are a draw in proportion to weight.
            keys = np.where(worth >= cut, np.log(luck[known]) / np.maximum(worth, 1e-9), -np.inf)
            scores[known[np.argsort(-keys, kind="stable")[:count]]] += 2
        return Offer(scores)

    def worth(self, accounts: Sequence[str], round: int) -> Floats:
        utility = np.array([self.state.utility[account] for account in accounts])
        last = np.array([self.state.last_round[account] for account in accounts])
        capped = np.minimum(utility, np.sort(utility)[int(len(utility) * CAP_AT)])
        scaled = (capped - utility.min()) / max(np.ptp(utility), 1e-4)
        return np.asarray(scaled + np.sqrt(0.1 * np.log(round) / last))

    def weigh(self, round: int, start: Weights, updates: Sequence[Update]) -> Sequence[Share]:
        return [1.0] * len(updates)

    def learn(self, call: CallForBids, outcomes: Sequence[Outcome]) -> None:
        for update in (outcome.update for outcome in outcomes):
            self.state.utility[update.account] = update.importance
            self.state.last_round[update.account] = call.round
