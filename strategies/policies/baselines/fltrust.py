"""FLTrust (Cao et al., 2021): a change counts as far as it points the way of the server's own."""

from collections.abc import Collection, Sequence

import numpy as np

from fpin_core.base.seeds import derive, generator
from fpin_core.learning.weights import Share, Weights, average, squared_distance
from strategies.aggregators import Aggregator, Weighed
from strategies.policies.baselines.fedavg import FedAvg
from strategies.server_training import as_long_as_a_clients, unless_diverged
from strategies.values import Update


class EqualLengths(Aggregator):
    """The weighted mean, after each change of the trainable parameters is brought to `length`."""

    def __init__(self, length: float) -> None:
        self.length = length

    def apply(self, start: Weights, models: Weighed, trainable: Collection[str]) -> Weights:
        def rescaled(weights: Weights) -> Weights:
            part = self.length / squared_distance(start, weights, trainable) ** 0.5
            return weights | {n: start[n] + part * (weights[n] - start[n]) for n in trainable}

        return average((rescaled(update.weights()), share) for update, share in models)


class FlTrust(FedAvg):
    validation_samples = 200

    def weigh(self, round: int, start: Weights, updates: Sequence[Update]) -> Sequence[Share]:
        learner, clean = self.setup.learner, self.setup.validation
        assert clean is not None

        def change(weights: Weights) -> np.ndarray:
            parts = [(weights[name] - start[name]).ravel() for name in learner.trainable]
            return np.concatenate(parts, dtype=np.float64)

        order = generator(self.setup.seed, "fltrust", round).permutation(len(clean))
        lesson = as_long_as_a_clients(clean.take(order), updates)
        learner.load(start)
        learner.fit(lesson, lesson.labels, round, derive(self.setup.seed, "fltrust", round))
        own = change(unless_diverged(learner, start))
        self.aggregator = EqualLengths(float(np.linalg.norm(own)))
        return [trust(change(update.weights()), own) for update in updates]


def trust(change: np.ndarray, own: np.ndarray) -> float:
    """The cosine between the two, or 0 if that is negative or either is nothing."""
    product = float(change @ own)
    return product / float(np.linalg.norm(change) * np.linalg.norm(own)) if product > 0 else 0.0
