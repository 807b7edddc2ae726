"""Evening out a linear layer's change, by what some samples show of its inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mechanism.arrays import Floats

CAUTION = 0.3  # times inputs over samples. It is added to each variance, which few samples misjudge


@dataclass(frozen=True)
class Whitener:
    """It divides a change by the root of the inputs' variance in each direction, over the mean.

    A change lies mostly along the few `directions` in which inputs vary most, and would overshoot
    there long before it had moved along the others. Those that no sample shows gain `unseen`.
    """

    directions: Floats
    gains: Floats
    unseen: float

    @classmethod
    def of(cls, inputs: Floats) -> Self:
        count, width = inputs.shape
        _, sizes, directions = np.linalg.svd(inputs, full_matrices=False)
        variances = sizes**2 / (np.square(sizes).sum() / width or 1)
        floor = CAUTION * max(width / count, 1)
        return cls(directions, np.sqrt((1 + floor) / (variances + floor)), (1 + 1 / floor) ** 0.5)

    def __call__(self, change: Floats) -> Floats:
        """`change` has a row for each output."""
        along = change @ self.directions.T * (self.gains - self.unseen)
        return np.asarray(self.unseen * change + along @ self.directions)
