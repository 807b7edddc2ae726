"""The Flower Strategy of a paid federation, and all that the author of a policy needs."""

from strategies.policies import POLICIES
from strategies.policy import Assessment, Call, CallForBids, Offer, Outcome, Policy, Setup, Update
from strategies.round.aggregators import Aggregator, ClippedMean, Median, WeightedMean
from strategies.strategy import PaidFederation

__all__ = [
    "Aggregator",
    "Assessment",
    "Call",
    "CallForBids",
    "ClippedMean",
    "Median",
    "Offer",
    "Outcome",
    "POLICIES",
    "PaidFederation",
    "Policy",
    "Setup",
    "Update",
    "WeightedMean",
]
