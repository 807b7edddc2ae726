"""Splitting numbers into a low and a high group."""

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import ThreadpoolController

from mechanism.arrays import Floats

_THREADS = ThreadpoolController()


def in_upper_group(values: Floats) -> np.ndarray:
    """Which `values` belong to the higher of two Gaussians; none, if all are equal."""
    if len(np.unique(values)) < 2:
        return np.zeros(len(values), dtype=bool)
    with _THREADS.limit(limits=1):  # sums round differently on different numbers of threads
        mixture = GaussianMixture(2, random_state=0)
        groups = mixture.fit_predict(values.reshape(-1, 1))
    return np.asarray(groups == mixture.means_.argmax())
