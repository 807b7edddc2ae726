"""Estimating the share of a client's labels that are wrong, from the global model's outputs."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from fpin_core.learning.class_noise import fit_class_rates
from mechanism.arrays import Floats, Indices
from mechanism.labels import HIGHEST_NOISE_RATE, implied_sharpness, posteriors, softmax

# Priors. Without them, a client with random labels fits as well as "a useless model, no noise".
_LOG_SHARPNESS, _LOG_SHARPNESS_SPREAD, _LOG_SHARPNESS_RANGE = 0.2, 0.5, (-0.35, 2.0)
_SHIFT_SPREAD = 2.0
_LOWEST_RATE = 1e-3
_THREADS = ThreadpoolController()


@dataclass(frozen=True)
class NoiseFit:
    """The noise `rate`, and for each sample the `posteriors` of its true class."""

    rate: float
    posteriors: Floats


def fit_noise(logits: Floats, labels: Indices, by_class: bool = False) -> NoiseFit:
    """Pass the schema's `uneven` as `by_class`."""
    with _THREADS.limit(limits=1, user_api="blas"):  # the problem is tiny; threads only spin
        if not by_class:
            return _fit_one_rate(logits, labels)
        rates, chances = fit_class_rates(logits, labels)
        return NoiseFit(float((chances @ rates).mean()), posteriors(chances, labels, rates))


def _fit_one_rate(logits: Floats, labels: Indices) -> NoiseFit:
    """Fit, by maximum a posteriori, a model of how the stored labels came about.

    The true class follows softmax(sharpness · logits + shifts), and is then swapped for any
    other at the noise rate. The sharpness undoes the timidity of a model trained on noise. The
    shifts, one per class, absorb the client's own mix of classes, so skew is not read as noise.
    The sharpness is judged as if the classes were about equally common in the federation.
    """
    count, classes = logits.shape
    centred = (logits - logits.mean(axis=1, keepdims=True)) * implied_sharpness(logits)
    rows = np.arange(count)
    # In these units the cost bends about equally in every direction, so few steps find its minimum.
    units = 1 / np.sqrt([count, count / 10, *[count / classes / 4 + _SHIFT_SPREAD**-2] * classes])

    def calibrated(point: Floats) -> Floats:
        return softmax(np.exp(point[1]) * centred + point[2:])

    def cost(in_units: Floats) -> tuple[float, Floats]:
        point = in_units * units
        rate, off, shifts = point[0], (point[1] - _LOG_SHARPNESS) / _LOG_SHARPNESS_SPREAD, point[2:]
        probabilities = calibrated(point)
        stored = probabilities[rows, labels]
        kept = (1 - rate * classes / (classes - 1)) * stored
        likelihoods = kept + rate / (classes - 1)
        slopes = probabilities * (kept / likelihoods)[:, None]
        slopes[rows, labels] -= kept / likelihoods
        value = (off**2 + np.square(shifts / _SHIFT_SPREAD).sum()) / 2 - np.log(likelihoods).sum()
        by_rate = ((classes * stored - 1) / (classes - 1) / likelihoods).sum()
        by_sharpness = np.vdot(slopes, centred) * np.exp(point[1]) + off / _LOG_SHARPNESS_SPREAD
        by_shift = slopes.sum(axis=0) + shifts / _SHIFT_SPREAD**2
        return value, np.concatenate([[by_rate, by_sharpness], by_shift]) * units

    start = np.concatenate([[0.3, _LOG_SHARPNESS], np.zeros(classes)])
    limits = [(_LOWEST_RATE, HIGHEST_NOISE_RATE), _LOG_SHARPNESS_RANGE]
    bounds = np.array([*limits, *[(-np.inf, np.inf)] * classes]) / units[:, None]
    best = minimize(cost, start / units, jac=True, method="L-BFGS-B", bounds=bounds).x * units
    return NoiseFit(float(best[0]), posteriors(calibrated(best), labels, best[0]))
