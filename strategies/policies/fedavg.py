"""FedAvg (McMahan et al., 2017): winners at random, averaged by size."""

from strategies.policy import CallForBids, Offer, Policy


class FedAvg(Policy):
    bids_count = False

    def offer(self, call: CallForBids) -> Offer:
        return Offer(self.luck(call))
