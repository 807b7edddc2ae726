"""The Flower Strategy of a paid federation, and the policies that it runs."""

from strategies.policy import Call, Offer, Outcome, Policy, Update
from strategies.strategy import PaidFederation

__all__ = ["Call", "Offer", "Outcome", "PaidFederation", "Policy", "Update"]
