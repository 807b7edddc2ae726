"""FPIN's Algorithm 1, as published: a bandit on utility per unit of bid."""

from collections.abc import Sequence

from pydantic import BaseModel

from mechanism import bandit_scores
from strategies.policy import Policy
from strategies.values import CallForBids, Offer, Outcome


class Fpin(Policy):
    pricing = "flexible"

    class State(BaseModel):
        utility_sums: dict[str, float] = {}
        times_selected: dict[str, int] = {}
        largest_utility: float = 0.0
        smallest_bid: float | None = None

    state: State

    def offer(self, call: CallForBids) -> Offer:
        state = self.state
        times = [state.times_selected.get(account, 1) for account in call.accounts]
        sums = [state.utility_sums.get(account, 0.0) for account in call.accounts]
        scores = bandit_scores(
            [total / count for total, count in zip(sums, times, strict=True)],
            times,
            round=call.round,
            winners=self.settings.winners,
            smallest_bid=self._smallest_bid(call),
            largest_utility=state.largest_utility,
            exploration=self.settings.exploration,
        )
        return Offer(scores, trials=set(call.accounts) - state.times_selected.keys())

    def learn(self, call: CallForBids, outcomes: Sequence[Outcome]) -> None:
        state = self.state
        state.smallest_bid = self._smallest_bid(call)
        for outcome in outcomes:
            account = outcome.update.account
            state.utility_sums[account] = state.utility_sums.get(account, 0.0) + outcome.utility
            state.times_selected[account] = state.times_selected.get(account, 0) + 1
            state.largest_utility = max(state.largest_utility, outcome.utility)

    def _smallest_bid(self, call: CallForBids) -> float:
        return float(call.bids.min(initial=self.state.smallest_bid or self.settings.max_bid))
