"""Training on other targets than the stored labels, which stay as they are."""

import numpy as np

from fpin_core.learning.recipes.recipe import Recipe
from mechanism.labels import softmax, sure_labels
from mechanism.mistakes import probable_classes

CONFIDENCE = 0.9


class Repair(Recipe):
    """Training on each sample's probable label, given the global model and the stored one.

    The stored labels stay as they are, so that repair cannot pass for cleaning.
    """

    def targets(self) -> np.ndarray:
        outputs = self.learner.logits(self.samples)
        return self.learner.objective.repaired(outputs, self.samples.labels)


class GuidedRepair(Repair):
    """Repair that knows what the server has seen on its validation samples.

    The note `sharpness` calibrates the model, and `mistaken_for` names for each class the one
    that it is most often mislabelled as. Without them, labels that many clients get wrong in the
    same way look like hard cases.
    """

    def targets(self) -> np.ndarray:
        schema = self.learner.schema
        if schema.uneven or schema.outputs <= 2:
            return super().targets()
        chances = softmax(float(self.notes["sharpness"]) * self.learner.logits(self.samples))
        found = probable_classes(chances, self.samples.labels, self.notes["mistaken_for"])
        return super().targets() if found is None else found


class PseudoLabel(Recipe):
    def targets(self) -> np.ndarray:
        return sure_labels(self.learner.logits(self.samples), self.samples.labels, CONFIDENCE)
