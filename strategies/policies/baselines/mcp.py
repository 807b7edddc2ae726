"""The FPIN paper's Minimum Cost Policy: the lowest bids win."""

import numpy as np

from strategies.policy import Policy
from strategies.values import CallForBids, Offer


class Mcp(Policy):
    pricing = "flexible"

    def offer(self, call: CallForBids) -> Offer:
        return Offer(np.ones(len(call.accounts)))
