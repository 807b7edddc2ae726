"""A policy of your own: fpin compare --policy steady:Steady fedavg --out steady-study"""

from collections.abc import Sequence

from pydantic import BaseModel

from strategies import CallForBids, Offer, Outcome, Policy


class Steady(Policy):
    """Prefers clients whose losses are low, and explores by luck."""

    pricing = "critical"

    class State(BaseModel):  # saved with every round, so the policy resumes
        loss: dict[str, float] = {}

    def offer(self, call: CallForBids) -> Offer:
        losses = [self.state.loss.get(account, 1.0) for account in call.accounts]
        return Offer(
            [luck / (0.1 + loss) for luck, loss in zip(self.luck(call), losses, strict=True)]
        )

    def learn(self, call: CallForBids, outcomes: Sequence[Outcome]) -> None:
        for outcome in outcomes:
            update = outcome.update
            self.state.loss[update.account] = update.loss_sum / update.samples
