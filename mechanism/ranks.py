"""How well one measure of the clients orders them as another does."""

import numpy as np
from numpy.typing import ArrayLike

from mechanism.arrays import Floats, floats


def rank_correlation(first: ArrayLike, second: ArrayLike) -> float:
    """Spearman's, with ties sharing their mean rank; NaN if either side does not vary."""
    ranks = [_ranks(floats(values)) for values in (first, second)]
    if any(len(np.unique(each)) < 2 for each in ranks):
        return float("nan")
    return float(np.corrcoef(ranks).flat[1])


def auc(scores: Floats, positive: np.ndarray) -> float:
    """The chance that a `positive` sample scores above another. There must be some of each."""
    return float((_ranks(scores)[positive].mean() - positive.sum() / 2) / (~positive).sum())


def _ranks(values: Floats) -> Floats:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return floats((counts.cumsum() - counts / 2)[places])
