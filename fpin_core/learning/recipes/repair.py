"""fpin-plus's recipe."""

import numpy as np

from fpin_core.learning.class_noise import is_noise
from fpin_core.learning.noise_rate import fit_noise
from fpin_core.learning.recipes.recipe import Recipe

_STEEPNESS = 8  # the stored labels count for 1% at 0.56 of the chance rate, and for half at 0.92


class Repair(Recipe):
    """SGD on each sample's probable class, given the global model and the stored label.

    To a useless model all labels look like chance. Trained on its own guesses, it would stay
    useless, so the stored labels take over as the fitted rate nears that of chance. They also
    do where a slight rate may be a rare class's true members: repairing those would make the
    model surer that they are wrong, round after round.

    The stored labels stay as they are, so that repair cannot pass for cleaning.
    """

    def targets(self) -> np.ndarray:
        logits = self.learner.logits(self.samples)
        fit = fit_noise(logits, self.samples.labels, self.learner.schema.uneven)
        classes = fit.posteriors.shape[1]
        stored = min(fit.rate / (1 - 1 / classes), 1) ** _STEEPNESS
        if self.learner.schema.uneven:
            stored = max(stored, 1 - is_noise(fit.rate))
        targets: np.ndarray = (1 - stored) * fit.posteriors
        targets[np.arange(len(targets)), self.samples.labels] += stored
        return targets
