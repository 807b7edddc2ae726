"""FPIN's score (Eq 13) and its regret (Eq 11)."""

import numpy as np
from numpy.typing import ArrayLike

from mechanism.arrays import Floats, floats, positive


def bandit_scores(
    mean_utilities: ArrayLike,
    times_selected: ArrayLike,
    *,
    round: int,
    winners: int,
    smallest_bid: float,
    largest_utility: float,
    exploration: float = 1.0,
) -> Floats:
    """Each client's mean utility, plus a bonus that is larger the less it has been tried."""
    width = (smallest_bid + largest_utility) / smallest_bid
    doubt = np.sqrt((winners + 1) * np.log(round) / positive(times_selected, "times_selected"))
    return floats(mean_utilities) + floats(exploration * width * doubt)


def regret(utilities: ArrayLike, selected: ArrayLike, winners: int) -> Floats:
    """After each round, the utility lost against the best fixed set of `winners` clients so far.

    Both arrays are rounds × clients; `utilities` includes what the losers would have brought.
    """
    table = floats(utilities)
    best = np.sort(table.cumsum(axis=0), axis=1)[:, -winners:].sum(axis=1)
    return floats(best - (table * floats(selected)).sum(axis=1).cumsum())
