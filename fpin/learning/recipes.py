"""How a client trains. A policy names the recipe; the node runs it."""

import numpy as np

from fpin.data.store import Samples
from fpin.learning.learner import Learner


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


RECIPES: dict[str, type[Recipe]] = {"plain": Recipe, "repair": Repair}
