"""fpin-appraised's recipe for the model that is appraised."""

import math

from fpin_core.learning.recipes.recipe import Recipe

FEWEST_STEPS = 60


class FirstJob(Recipe):
    """Plain SGD. A small client takes more epochs, or its model would say little of its data."""

    def train(self) -> None:
        learner, usual = self.learner, self.learner.settings.local_epochs
        epochs = max(usual, math.ceil(FEWEST_STEPS * usual / learner.steps(len(self.samples))))
        learner.fit(self.samples, self.samples.labels, 1, self.seed, epochs)
