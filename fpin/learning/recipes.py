"""How a client trains. A policy names the recipe; the node runs it."""

import numpy as np

from fpin.data.store import Samples
from fpin.learning.learner import Learner
from mechanism.labels import softmax


class Recipe:
    """SGD on the stored labels. When `train` starts, `learner` holds the global model."""

    def train(self, learner: Learner, samples: Samples, round: int, seed: int) -> None:
        learner.fit(samples, self.targets(learner, samples), round, seed)

    def targets(self, learner: Learner, samples: Samples) -> np.ndarray:
        return samples.labels


class Repair(Recipe):
    """SGD on each sample's probable class, given the global model and the stored label.

    The stored labels stay as they are, so that repair cannot pass for cleaning.
    """

    def targets(self, learner: Learner, samples: Samples) -> np.ndarray:
        from fpin.learning.noise_rate import fit_noise  # scipy is slow to import

        return fit_noise(learner.logits(samples), samples.labels).posteriors


class PseudoLabel(Recipe):
    """Fed-NCL's: the global model's class wherever it is 90% sure, and else the stored label."""

    def targets(self, learner: Learner, samples: Samples) -> np.ndarray:
        chances = softmax(learner.logits(samples))
        return np.where(chances.max(axis=1) >= 0.9, chances.argmax(axis=1), samples.labels)


RECIPES: dict[str, type[Recipe]] = {"plain": Recipe, "repair": Repair, "pseudo-label": PseudoLabel}
