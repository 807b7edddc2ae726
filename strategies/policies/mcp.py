"""The FPIN paper's Minimum Cost Policy: the lowest bids win."""

import numpy as np

from strategies.policy import Call, Offer, Policy


class Mcp(Policy):
    pricing = "flexible"

    def offer(self, call: Call) -> Offer:
        return Offer(np.ones(len(call.accounts)))
