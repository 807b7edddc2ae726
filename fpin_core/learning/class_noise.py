"""Estimating each class's own rate of wrong labels, where one class outnumbers the rest.

As in confident learning (Northcutt, Jiang and Chuang, 2021), a class is judged by its own
standard: a model may give most true members of a rare class less than even odds, and that is no
sign of a wrong label. What counts as noise is the labels' excess over what the model expects.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from mechanism.arrays import Floats, Indices
from mechanism.labels import HIGHEST_NOISE_RATE, flip_likelihoods, softmax

_SHARPNESS_SPREAD, _SHIFT_SPREAD, _CLASS_SPREAD = 0.15, 1.0, 0.3  # priors, in logs and log-odds
_REAL_DOUBT = 0.05  # a floor well below this is taken for doubt, and one well above for noise


def fit_class_rates(logits: Floats, labels: Indices) -> tuple[Floats, Floats]:
    """Each true class's rate, and each sample's probable true class before its label is seen.

    The true class follows softmax(sharpness · scores + shifts), and is then swapped for any other
    at its class's rate. The rates share a prior, so a class of few samples takes the client's.
    """
    count, classes = logits.shape
    (scores, taught), rows = _without_floor(logits), np.arange(count)

    def unpacked(point: Floats) -> tuple[Floats, Floats]:
        shifts, offsets = point[2:].reshape(2, classes)
        return expit(point[0] + offsets), softmax(np.exp(point[1]) * scores + shifts)

    spreads = np.repeat([_SHARPNESS_SPREAD, _SHIFT_SPREAD, _CLASS_SPREAD], [1, classes, classes])

    def cost(point: Floats) -> tuple[float, Floats]:
        rates, chances = unpacked(point)
        joint = chances * flip_likelihoods(rates, labels)
        likelihoods = joint.sum(axis=1, keepdims=True)
        posterior = joint / likelihoods
        kept = np.bincount(labels, posterior[rows, labels], classes)
        by_offset = posterior.sum(axis=0) * rates - (posterior.sum(axis=0) - kept)
        by_score = chances - posterior
        value = np.square(point[1:] / spreads).sum() / 2 - np.log(likelihoods).sum()
        by_sharpness = (by_score * scores).sum() * np.exp(point[1])
        slopes = np.concatenate([[by_sharpness], by_score.sum(axis=0), by_offset])
        return value, np.r_[by_offset.sum(), slopes + point[1:] / spreads**2]

    start = np.r_[logit(0.2), np.zeros(1 + 2 * classes)]
    bounds = [(logit(1e-3), logit(HIGHEST_NOISE_RATE)), (0, 2), *[(-20, 20)] * (2 * classes)]
    rates, chances = unpacked(minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds).x)
    # The floor took real doubt with it, and a clean client's few surprises are just that.
    doubt = rates * taught * (1 - is_noise((chances @ rates).mean()))
    moved = chances * doubt
    return rates - doubt, chances - moved + (moved.sum(1, keepdims=True) - moved) / (classes - 1)


def is_noise(rate: float) -> float:
    """From 0 well below `_REAL_DOUBT`, to 1 well above."""
    return float(rate**4 / (rate**4 + _REAL_DOUBT**4))


def _without_floor(logits: Floats) -> tuple[Floats, float]:
    """Log-probabilities, less the noise that the model was taught, and how sure it is that it was.

    A model trained on flipped labels gives a rare class at least the rate of flips, and gives most
    samples little more. Left in, that floor would pass the same flips off as true members.
    """
    chances, others = softmax(logits), logits.shape[1] - 1
    lowest, typical = np.quantile(chances, [0.02, 0.5], axis=0)
    rare = typical.argsort()[: (others + 1) // 2]
    taught = is_noise(lowest[rare].mean() * others)
    floor = min(typical[rare].mean(), 2 * lowest[rare].mean()) * taught
    return np.log(np.maximum(chances - floor, 0) + floor / 100 + 1e-12), taught
