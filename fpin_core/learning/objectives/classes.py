"""Labels that are classes. A model gives one logit for each."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fpin_core.data.schema import Schema
from fpin_core.learning.objectives.objective import Objective, Suspects
from fpin_core.ledger.scores import Scores
from mechanism import appraisal, calibration, metrics, worth
from mechanism.arrays import Floats, Indices
from mechanism.labels import best_sharpness, losses, one_hot, softmax
from mechanism.metrics import Tally

if TYPE_CHECKING:
    from torch import Tensor

    from fpin_core.learning.noise_rate import NoiseFit

_ENOUGH_TO_WEIGH = 150  # samples. Of fewer, those of a site's own classes say too little
_STEEPNESS = 8  # the stored labels count for 1% at 0.56 of the chance rate, and for half at 0.92


class Classes(Objective):
    def __init__(self, schema: Schema) -> None:
        self.names, self.uneven = schema.classes, schema.uneven
        self.headline = "auc" if self.uneven else "accuracy"  # which says little if one dominates
        self.chance_loss = math.log(len(self.names))

    def loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, targets)

    def losses(self, outputs: Floats, labels: Indices) -> Floats:
        return losses(outputs, labels)

    def answers(self, outputs: Floats) -> Indices:
        return np.asarray(outputs.argmax(axis=1))

    def published(self, outputs: Any, arrays: Any = np) -> Any:
        return softmax(outputs) if arrays is np else outputs.softmax(1)

    def made_up(self, count: int) -> Indices:
        return np.arange(count) % len(self.names)

    def tally(self, outputs: Floats, labels: Indices, coarse: bool = False) -> Tally:
        return Tally.of(outputs, labels, coarse=coarse)

    def tally_of_batches(self, batches: Iterable[tuple[Floats, Indices]]) -> Tally:
        return Tally.of_batches(batches, len(self.names))

    def scores(self, tallies: Sequence[Tally]) -> Scores:
        return Scores.of(Tally.merged(tallies), self.names)

    def standard_error(self, tally: Tally) -> float:
        return metrics.auc_error(tally) if self.uneven else metrics.accuracy_error(tally)

    def calibration(self, outputs: Floats, labels: Indices) -> tuple[float, Floats]:
        return calibration.calibration(outputs, labels)

    def errors(self, outputs: Floats, labels: Indices) -> Floats:
        chances = softmax(best_sharpness(outputs, labels) * outputs)
        return np.asarray(one_hot(labels, len(self.names)) - chances)

    def agreement(self, change: Floats, labels: Indices) -> float:
        return appraisal.appraise(change, labels)

    def strength(self, outputs: Floats, labels: Indices) -> float:
        """A site is judged on the classes that it holds, unless it could be hiding a rare one."""
        weights = np.ones(len(labels))
        if not self.uneven:
            if len(self.names) > 2 and len(labels) >= _ENOUGH_TO_WEIGH:
                weights = appraisal.own_mix(outputs, labels)
            outputs = appraisal.with_shares(outputs, labels, weights)
        return worth.strength(softmax(outputs), one_hot(labels, len(self.names)), weights)

    def disagreements(self, outputs: Floats, labels: Indices) -> np.ndarray:
        return np.asarray(self.answers(outputs) != labels)

    def suspects(self, outputs: Floats, labels: Indices) -> Suspects:
        fit, rows = self._fit(outputs, labels), np.arange(len(labels))
        others = fit.posteriors.copy()
        others[rows, labels] = 0
        chances = others.sum(axis=1)
        others[rows, labels] = -1
        return Suspects(fit.rate, chances, others.argmax(axis=1))

    def repaired(self, outputs: Floats, labels: Indices) -> Floats:
        """Each sample's probable class.

        To a useless model all labels look like chance. Trained on its own guesses, it would stay
        useless, so the stored labels take over as the fitted rate nears that of chance. They also
        do where a slight rate may be a rare class's true members: repairing those would make the
        model surer that they are wrong, round after round.
        """
        from fpin_core.learning.class_noise import is_noise

        fit = self._fit(outputs, labels)
        stored = min(fit.rate / (1 - 1 / len(self.names)), 1) ** _STEEPNESS
        if self.uneven:
            stored = max(stored, 1 - is_noise(fit.rate))
        targets: Floats = (1 - stored) * fit.posteriors
        targets[np.arange(len(targets)), labels] += stored
        return targets

    def scrambled(self, labels: Indices, pool: Indices, rng: np.random.Generator) -> Indices:
        return (labels + rng.integers(1, len(self.names), len(labels))) % len(self.names)

    def shifted(self, labels: Indices) -> Indices:
        return (labels + 1) % len(self.names)

    def _fit(self, outputs: Floats, labels: Indices) -> "NoiseFit":
        from fpin_core.learning.noise_rate import fit_noise

        return fit_noise(outputs, labels, self.uneven)
