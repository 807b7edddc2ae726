"""The labels that are most likely wrong."""

from dataclasses import dataclass

import numpy as np

from fpin_core.learning.noise_rate import fit_noise
from mechanism.arrays import Floats, Indices


@dataclass(frozen=True)
class Suspects:
    """Sample `positions`, the most doubtful first, each with its `chance` of being wrong."""

    noise_rate: float
    positions: Indices
    chances: Floats
    suggestions: Indices


def rank_suspects(logits: Floats, labels: Indices, by_class: bool = False) -> Suspects:
    fit, rows = fit_noise(logits, labels, by_class), np.arange(len(labels))
    others = fit.posteriors.copy()
    others[rows, labels] = 0
    chances = others.sum(axis=1)
    others[rows, labels] = -1
    order = np.argsort(-chances, kind="stable")
    return Suspects(fit.rate, order, chances[order], others.argmax(axis=1)[order])
