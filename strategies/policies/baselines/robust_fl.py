"""Robust-FL (Yang et al., 2022): winners at random, who share class centroids beside the model."""

from collections.abc import Sequence

import numpy as np

from fpin_core.learning.features import last_layer
from fpin_core.learning.weights import Share, Weights
from strategies.policies.baselines.fedavg import FedAvg
from strategies.values import Setup, Update

FORGET = 0.2  # of each batch
FORGET_RAMP = 0.01  # of the run: 10 rounds of 1000
WARM_UP_ROUNDS = 100  # not scaled: a model that still guesses collapses on its own pseudo-labels


class RobustFl(FedAvg):
    warm_up: float | None = None  # a share of the run, in place of WARM_UP_ROUNDS
    needs_classes = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        shape = len(setup.learner.schema.classes), last_layer(setup.learner.model).in_features
        self.arrays["centroids"] = np.zeros(shape, np.float32)  # zero: no client has sent one

    def recipe(self, round: int, account: str) -> str:
        return "robust-fl"

    def notes(self, round: int, account: str) -> Weights:
        done = self.progress(round - 1)
        warmth = done / self.warm_up if self.warm_up else (round - 1) / WARM_UP_ROUNDS
        return {
            "centroids": self.arrays["centroids"],
            "forget": np.array(FORGET * min(done / FORGET_RAMP, 1)),
            "warmth": np.array(min(warmth, 1.0)),
        }

    def weigh(self, round: int, start: Weights, updates: Sequence[Update]) -> Sequence[Share]:
        sent = np.array([update.notes["centroids"] for update in updates], np.float64)
        self.arrays["centroids"] = aligned(self.arrays["centroids"], sent).astype(np.float32)
        return [1.0] * len(updates)


def aligned(centroids: np.ndarray, sent: np.ndarray) -> np.ndarray:
    """The mean of the clients' centroids, each weighed by its cosine with the one it replaces."""
    lengths = np.linalg.norm(sent, axis=2) * np.linalg.norm(centroids, axis=1)
    cosines = ((sent * centroids).sum(axis=2) / np.maximum(lengths, 1e-12)).clip(0)
    shares = np.where(centroids.any(axis=1), cosines, sent.any(axis=2))[..., None]
    total = shares.sum(axis=0)
    return np.where(total > 0, (shares * sent).sum(axis=0) / np.maximum(total, 1e-12), centroids)
