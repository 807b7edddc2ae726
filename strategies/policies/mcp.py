"""The FPIN paper's Minimum Cost Policy: the lowest bids win."""

import numpy as np

from strategies.policy import CallForBids, Offer, Policy


class Mcp(Policy):
    pricing = "flexible"

    def offer(self, call: CallForBids) -> Offer:
        return Offer(np.ones(len(call.accounts)))
