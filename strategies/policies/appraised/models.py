"""The models that fpin-appraised keeps, and which of them the operator gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.learning.features import remapped
from fpin_core.learning.weights import Weights, average
from mechanism.labels import best_sharpness, losses
from mechanism.mistakes import remap
from mechanism.ranks import auc
from strategies.policies.appraised.checks import Inspector
from strategies.policy import LARGEST_STATE

LOSS_STEP, AUC_STEP = 0.005, 0.01  # what money must buy: that share of the loss, or that much AUC

Role = Literal["untrained", "working", "smooth", "best"]


@dataclass(frozen=True)
class Models:
    """Clients train the working model. The smooth one is its running mean, and is judged."""

    arrays: Weights
    inspector: Inspector

    def get(self, role: Role) -> Weights | None:
        names = self.inspector.learner.names
        if f"{role}/{names[0]}" not in self.arrays:
            return None
        return {name: self.arrays[f"{role}/{name}"] for name in names}

    def keep(self, role: Role, weights: Weights) -> None:
        self.arrays.update({f"{role}/{name}": array for name, array in weights.items()})

    def advance(self, working: Weights, lowest_loss: float) -> tuple[float, float]:
        """Take a round's new model. Returns its validation loss, and its merit in steps.

        With two classes the loss creeps down for long after their order is settled, so the merit
        is then the AUC.
        """
        self.keep("working", working)
        self.keep("smooth", smooth := average([(working, 1), (self.get("smooth") or working, 1)]))
        candidate, loss = self._corrected(smooth)
        if loss < lowest_loss:
            self.keep("best", candidate)
        logits, labels = self.inspector.logits(candidate), self.inspector.labels
        if logits.shape[1] == 2 and 0 < labels.sum() < len(labels):
            return loss, auc(logits[:, 1] - logits[:, 0], labels == 1) / AUC_STEP
        return loss, float(-np.log(max(loss, 1e-3)) / LOSS_STEP)

    def check_room(self) -> None:
        size = sum(array.nbytes for array in self.inspector.learner.weights().values())
        if size > (most := LARGEST_STATE // (len(get_args(Role)) + 2)):  # momentum, and sketches
            raise FpinError(
                f"fpin-appraised keeps several copies of the model, which may have "
                f"{most // 10**6} MB and has {size // 10**6}. Use a smaller one, or an encoder."
            )

    def _corrected(self, weights: Weights) -> tuple[Weights, float]:
        """Only a model that ends in a linear layer can be corrected."""
        logits, labels = self.inspector.logits(weights), self.inspector.labels
        if found := remap(logits, labels):
            matrix, loss = found
            corrected = remapped(self.inspector.learner.model, weights, matrix)
            if np.allclose(self.inspector.logits(corrected), logits @ matrix, 1e-2, 1e-2):
                return corrected, loss
        return weights, float(losses(best_sharpness(logits, labels) * logits, labels).mean())


def has_stalled(merits: Sequence[float], patience: int) -> bool:
    """Whether none of the last `patience` is a whole step above the best before them."""
    return 0 < patience < len(merits) and max(merits[-patience:]) < max(merits[:-patience]) + 1
