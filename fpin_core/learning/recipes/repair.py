"""Training on other targets than the stored labels, which stay as they are."""

import numpy as np

from fpin_core.learning.batches import batches
from fpin_core.learning.recipes.recipe import Recipe
from mechanism.arrays import Floats
from mechanism.labels import MANY_CLASSES, softmax, sure_labels
from mechanism.mistakes import probable_classes

CONFIDENCE = 0.9
MOST_TARGETS = 2**24  # samples × classes


class Repair(Recipe):
    """Training on each sample's probable label, given the global model and the stored one.

    The stored labels stay as they are, so that repair cannot pass for cleaning.
    """

    def targets(self) -> np.ndarray:
        """Where the probabilities would fill the memory, each sample takes its likeliest class."""
        classes = len(self.learner.schema.classes)
        if classes > MANY_CLASSES:
            return self.samples.labels
        found = (self.repaired(*batch) for batch in batches(self.learner, self.samples))
        is_large = classes * len(self.samples) > MOST_TARGETS
        return np.concatenate([each.argmax(axis=1) if is_large else each for each in found])

    def repaired(self, outputs: Floats, labels: np.ndarray) -> np.ndarray:
        return self.learner.objective.repaired(outputs, labels)


class GuidedRepair(Repair):
    """Repair that knows what the server has seen on its validation samples.

    The note `sharpness` calibrates the model, and `mistaken_for` names for each class the one
    that it is most often mislabelled as. Without them, labels that many clients get wrong in the
    same way look like hard cases.
    """

    def repaired(self, outputs: Floats, labels: np.ndarray) -> np.ndarray:
        schema = self.learner.schema
        if schema.uneven or schema.outputs <= 2:
            return super().repaired(outputs, labels)
        chances = softmax(float(self.notes["sharpness"]) * outputs)
        found = probable_classes(chances, labels, self.notes["mistaken_for"])
        return super().repaired(outputs, labels) if found is None else found


class PseudoLabel(Recipe):
    def targets(self) -> np.ndarray:
        found = batches(self.learner, self.samples)
        return np.concatenate([sure_labels(*batch, CONFIDENCE) for batch in found])
