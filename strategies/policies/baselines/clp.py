"""The FPIN paper's Loss and Cost Policy: the highest 1 / (last loss · bid) win."""

from collections.abc import Sequence

from pydantic import BaseModel

from strategies.policy import Policy
from strategies.values import CallForBids, Offer, Outcome

SMALLEST_LOSS = 1e-9


class Clp(Policy):
    pricing = "flexible"

    class State(BaseModel):
        losses: dict[str, float] = {}

    state: State

    def offer(self, call: CallForBids) -> Offer:
        losses = self.state.losses
        scores = [1 / max(losses.get(account, 1.0), SMALLEST_LOSS) for account in call.accounts]
        return Offer(scores, trials=set(call.accounts) - losses.keys())

    def learn(self, call: CallForBids, outcomes: Sequence[Outcome]) -> None:
        for update in (outcome.update for outcome in outcomes):
            self.state.losses[update.account] = update.loss_sum / update.samples
