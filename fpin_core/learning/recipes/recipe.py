"""How a client trains. A policy names the recipe; the node runs it."""

import math
from dataclasses import dataclass, field

import numpy as np

from fpin_core.data.store import Samples
from fpin_core.learning.learner import Learner
from fpin_core.learning.weights import Weights

FEWEST_STEPS = 80  # of a first job, whose model decides its client's pay
SETTLING = 4 / 3  # times the usual epochs, which makes up for the falling rate


@dataclass
class Recipe:
    """Training on the stored labels. When `train` starts, `learner` holds the model that was sent.

    `notes` come from the policy, and go back to it as `train` leaves them, in the same shapes.
    `memory` stays on the node, and is as `train` left it in the client's last round.
    """

    learner: Learner
    samples: Samples
    round: int
    seed: int
    notes: Weights = field(default_factory=dict)
    memory: Weights = field(default_factory=dict)

    def train(self) -> None:
        self.learner.fit(self.samples, self.targets(), self.round, self.seed)

    def targets(self) -> np.ndarray:
        """A class, class probabilities or an amount, for each sample."""
        return self.samples.labels


class FirstJob(Recipe):
    """Plain training that settles. A small client takes more epochs, to show what it has."""

    def train(self) -> None:
        learner, usual = self.learner, self.learner.settings.local_epochs
        times = max(SETTLING, FEWEST_STEPS / learner.steps(len(self.samples)))
        learner.fit(
            self.samples, self.samples.labels, 1, self.seed, math.ceil(times * usual), settle=True
        )
