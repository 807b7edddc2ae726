"""Making a classifier's probabilities mean what they say, and showing that they do."""

import numpy as np

from mechanism.arrays import Floats, Indices
from mechanism.labels import best_sharpness, losses, softmax

_STEPS, _BINS = 10, 10
FEWEST_RARE = 10  # validation samples of a rare class, to choose its threshold by


def is_worth(gains: Floats, parameters: int) -> bool:
    """Whether the samples' gains in log-likelihood are beyond chance, by Schwarz's criterion."""
    return bool(gains.sum() > parameters * np.log(len(gains)) / 2)


def calibration(logits: Floats, labels: Indices) -> tuple[float, Floats]:
    """A factor for the logits, and a shift for each class if the samples call for those.

    As in Platt's scaling, a sample counts as a little unsure, or a few without a mistake would
    make the model certain.
    """
    count, classes = logits.shape
    doubt, seen = 1 / (count + 2), np.bincount(labels, minlength=classes)
    sharpness, shifts = best_sharpness(logits, labels, doubt), np.zeros(classes)
    factor = sharpness
    for _ in range(_STEPS):
        expected = softmax(factor * (logits + shifts)).sum(axis=0)
        shifts += np.log((seen + 1) / (expected + 1)) / factor
        factor = best_sharpness(logits + shifts, labels, doubt)
    gains = losses(sharpness * logits, labels) - losses(factor * (logits + shifts), labels)
    return (factor, factor * shifts) if is_worth(gains, classes - 1) else (sharpness, 0 * shifts)


def reliability(chances: Floats, labels: Indices) -> list[tuple[float, float, int]]:
    """In bins of equal size: the mean probability, the share that came true, and the count.

    Of two classes it is the rarer one's probability, and of more it is the likeliest one's.
    """
    rarer = int(labels.mean() < 0.5)
    named = np.full(len(labels), rarer) if chances.shape[1] == 2 else chances.argmax(axis=1)
    said, true = chances[np.arange(len(labels)), named], named == labels
    bins = np.array_split(np.argsort(said, kind="stable"), np.clip(len(said) // 30, 1, _BINS))
    return [(float(said[rows].mean()), float(true[rows].mean()), len(rows)) for rows in bins]


def best_threshold(chances: Floats, positive: np.ndarray) -> float:
    """The probability from which naming the rare class gives the best F1, but at most one half.

    F1 is taken with a soft edge, as its exact peak on a few samples is mostly luck.
    """
    candidates, logs = np.geomspace(0.01, 0.5, 60), np.log(chances.clip(1e-6))
    named = 1 / (1 + np.exp(5 * (np.log(candidates)[:, None] - logs)))
    scores = named @ positive / (named.sum(axis=1) + positive.sum())
    return round(float(candidates[scores.argmax()]), 3)
