"""Fed-NCL's recipe for a client that it takes to be noisy."""

import numpy as np

from fpin_core.learning.recipes.recipe import Recipe
from mechanism.labels import sure_labels

CONFIDENCE = 0.9


class PseudoLabel(Recipe):
    def targets(self) -> np.ndarray:
        return sure_labels(self.learner.logits(self.samples), self.samples.labels, CONFIDENCE)
