"""Training on other targets than the stored labels, which stay as they are."""

import numpy as np

from fpin_core.learning.class_noise import is_noise
from fpin_core.learning.noise_rate import fit_noise
from fpin_core.learning.recipes.recipe import Recipe
from mechanism.labels import softmax, sure_labels
from mechanism.mistakes import probable_classes

_STEEPNESS = 8  # the stored labels count for 1% at 0.56 of the chance rate, and for half at 0.92
CONFIDENCE = 0.9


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


class GuidedRepair(Repair):
    """Repair that knows what the server has seen on its validation samples.

    The note `sharpness` calibrates the model, and `mistaken_for` names for each class the one
    that it is most often mislabelled as. Without them, labels that many clients get wrong in the
    same way look like hard cases.
    """

    def targets(self) -> np.ndarray:
        schema = self.learner.schema
        if schema.uneven or len(schema.classes) == 2:
            return super().targets()
        chances = softmax(float(self.notes["sharpness"]) * self.learner.logits(self.samples))
        found = probable_classes(chances, self.samples.labels, self.notes["mistaken_for"])
        return super().targets() if found is None else found


class PseudoLabel(Recipe):
    def targets(self) -> np.ndarray:
        return sure_labels(self.learner.logits(self.samples), self.samples.labels, CONFIDENCE)
