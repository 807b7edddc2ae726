"""The Flower Strategy of a paid federation, and all that the author of a policy needs."""

from strategies.aggregators import Aggregator, ClippedMean, Median, WeightedMean
from strategies.policies import POLICIES
from strategies.policy import Policy
from strategies.strategy import PaidFederation
from strategies.values import Assessment, CallForBids, Offer, Outcome, Setup, Update

__all__ = [
    "Aggregator",
    "Assessment",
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
