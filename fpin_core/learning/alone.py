"""Training with no federation, to see what the federation adds."""

import math

import numpy as np

from fpin_core.base.seeds import derive
from fpin_core.data.schema import Schema
from fpin_core.data.store import Samples
from fpin_core.learning.learner import Learner
from fpin_core.learning.weights import Weights
from mechanism.arrays import Floats
from mechanism.metrics import METRICS, Tally

FEWEST_STEPS = 10  # in a round; a few samples fill one batch, and would hardly be learnt


def headline(schema: Schema) -> str:
    """The metric to judge by. Where one class dominates, accuracy says little."""
    return "auc" if schema.uneven else "accuracy"


def best_alone(
    learner: Learner, start: Weights, train: Samples, test: Samples, rounds: int, epochs: int = 0
) -> Floats:
    """The logits for `test` after the best of rounds 1, 2, 4, ... and the last.

    A small site overfits long before a federation does, and would stop in time if it were alone.
    """
    metric, best, found = METRICS[headline(learner.schema)], -np.inf, np.zeros(0)
    usual = learner.settings.local_epochs
    epochs = max(epochs or usual, math.ceil(FEWEST_STEPS * usual / learner.steps(len(train))))
    learner.load(start)
    for round in range(1, rounds + 1):
        seed = derive(learner.settings.seed, "alone", round)
        learner.fit(train, train.labels, round, seed, epochs)
        if round == rounds or round.bit_count() == 1:
            logits = np.nan_to_num(learner.logits(test)).clip(-1e3, 1e3)  # it may have diverged
            if (value := np.nan_to_num(metric(Tally.of(logits, test.labels)))) >= best:
                best, found = value, logits
    return found
