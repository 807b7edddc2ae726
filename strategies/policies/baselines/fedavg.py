"""FedAvg (McMahan et al., 2017): winners at random, averaged by size."""

from strategies.policy import Policy
from strategies.values import CallForBids, Offer


class FedAvg(Policy):
    bids_count = False

    def offer(self, call: CallForBids) -> Offer:
        return Offer(self.luck(call))
