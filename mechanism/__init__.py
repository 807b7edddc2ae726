"""The mathematics of a paid federation, on numpy alone.

>>> ranking = rank(scores=[4, 8, 3, 2], bids=[2, 5, 3, 4], winners=2, ceilings=10)
>>> ranking.winners.tolist()
[0, 1]
>>> flexible_prices(ranking, theta=0.5).tolist()
[2.25, 8.0]
>>> critical_prices(ranking).tolist()
[4.0, 8.0]
"""

from mechanism.bandit import bandit_scores, regret
from mechanism.budget import affordable, safe_seats
from mechanism.noise import flag_noisy, noise_scores, utilities
from mechanism.pricing import bid_prices, critical_prices, flexible_prices, personal_thetas
from mechanism.selection import Ranking, rank

__all__ = [
    "Ranking",
    "affordable",
    "bandit_scores",
    "bid_prices",
    "critical_prices",
    "flag_noisy",
    "flexible_prices",
    "noise_scores",
    "personal_thetas",
    "rank",
    "regret",
    "safe_seats",
    "utilities",
]
