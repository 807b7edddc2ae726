"""FPIN's noise score (Eq 12) and utility (Eq 4)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mechanism.arrays import Floats, floats

SMALLEST_NOISE_SCORE = 1e-12


def noise_scores(squared_distances: ArrayLike, loss_sums: ArrayLike) -> Floats:
    """‖w − wᵢ‖² · Σ loss, floored so that the utility, which divides by it, stays finite."""
    return np.maximum(floats(squared_distances) * floats(loss_sums), SMALLEST_NOISE_SCORE)


def utilities(importances: ArrayLike, noise: ArrayLike) -> Floats:
    """A client's importance, |D| · √(mean loss²), per unit of its noise score."""
    return floats(importances) / floats(noise)


def flag_noisy(noise: ArrayLike, beta: float = 1.0) -> NDArray[np.bool_]:
    """Which scores lie more than `beta` standard deviations above the mean."""
    scores = floats(noise)
    return scores > float(scores.mean() + beta * scores.std())
