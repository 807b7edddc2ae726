"""What winners are paid. Every function returns one price per winner, in rank order."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mechanism.arrays import Floats, floats, positive
from mechanism.rivals import NO_RIVAL, find_rivals
from mechanism.selection import Ranking


def bid_prices(ranking: Ranking) -> Floats:
    """Each winner's own bid."""
    return ranking.bids[ranking.winners]


def critical_prices(ranking: Ranking) -> Floats:
    """The highest bid at which each winner would still have won.

    A winner's own bid does not enter it, which is what makes honest bidding best.
    """
    winners, loser = ranking.winners, ranking.runner_up
    ceilings = ranking.ceilings[winners]
    if loser is None or not ranking.bids_count or ranking.scores[loser] == 0:
        return ceilings
    threshold = ranking.scores[winners] / ranking.scores[loser] * ranking.bids[loser]
    return floats(np.clip(threshold, ranking.bids[winners], ceilings))


def flexible_prices(ranking: Ranking, theta: ArrayLike) -> Floats:
    """Algorithm 2 in closed form: the bid plus a bonus below `theta`, or the critical price.

    The paper raises every bid by θ until rival j overtakes the winner. The winner's lead,
    r·cⱼ − cₖ, shrinks by (1 − r)θ a step; the bonus is what is left of it before the last step.
    """
    has_rival, lead, slope = _leads(ranking)
    step = slope * positive(theta, "theta")
    steps = lead / step
    # Round bids put `steps` exactly on an integer, which floats miss by a hair on either side.
    nearest = np.rint(steps)
    steps = np.where(np.isclose(steps, nearest, rtol=1e-11, atol=1e-9), nearest, steps)
    bonus = (steps - np.maximum(np.ceil(steps) - 1, 0)) * step
    return _capped(ranking, np.where(has_rival, bonus, np.inf))


def flexible_bounds(ranking: Ranking, theta: float) -> Floats:
    """The most that `flexible_prices` can return for any θ up to `theta`."""
    has_rival, _, slope = _leads(ranking)
    return _capped(ranking, np.where(has_rival, slope * theta, np.inf))


def personal_thetas(theta: float, noise: ArrayLike) -> Floats:
    """θ ∝ 1 / noise score (Theorem 3), scaled so that the cleanest winner gets `theta`."""
    scores = positive(noise, "noise scores")
    return theta * (float(scores.min(initial=np.inf)) / scores)


def _leads(ranking: Ranking) -> tuple[np.ndarray, Floats, Floats]:
    """Per winner: whether it has a rival, its lead r·cⱼ − cₖ, and 1 − r."""
    rivals = find_rivals(ranking)
    has_rival = rivals != NO_RIVAL
    own = ranking.scores[ranking.winners]
    other = np.where(has_rival, ranking.scores[rivals], 2 * own + 1)
    lead = own / other * ranking.bids[rivals] - bid_prices(ranking)
    return has_rival, np.maximum(lead, 0), (other - own) / other


def _capped(ranking: Ranking, bonus: Floats) -> Floats:
    return np.minimum(bid_prices(ranking) + bonus, critical_prices(ranking))


@dataclass(frozen=True)
class PricingRule:
    """`price` takes the winners' θ, known after training; `most` bounds it beforehand."""

    price: Callable[[Ranking, Floats], Floats]
    most: Callable[[Ranking, float], Floats]

    @classmethod
    def fixed(cls, prices: Callable[[Ranking], Floats]) -> "PricingRule":
        """A rule whose prices are known as soon as the winners are."""
        return cls(lambda ranking, _: prices(ranking), lambda ranking, _: prices(ranking))


PRICING_RULES = {
    "flexible": PricingRule(flexible_prices, flexible_bounds),
    "critical": PricingRule.fixed(critical_prices),
    "bid": PricingRule.fixed(bid_prices),
}
