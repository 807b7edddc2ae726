"""fpin-appraised's recipe for every job after the first."""

import numpy as np

from fpin_core.learning.recipes.repair import Repair
from mechanism.labels import softmax
from mechanism.mistakes import probable_classes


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
