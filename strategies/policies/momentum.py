"""Momentum on the server, for any policy that inherits it."""

from collections.abc import Sequence

import numpy as np

from fpin_core.learning.weights import Weights
from strategies.policy import Policy
from strategies.values import Update


class WithMomentum(Policy):
    """Clients start each round from rest, so a round of few steps never gets up to speed.

    The server carries over as much of the last change as that many steps of the clients' own
    momentum would have kept. After a long round that is nothing. `arrays` holds the change.
    """

    def refine(self, start: Weights, average: Weights, updates: Sequence[Update]) -> Weights:
        steps = self.setup.learner.steps(int(np.median([update.samples for update in updates])))
        names, kept = self.setup.learner.trainable, self.settings.momentum**steps
        for name in names:
            self.arrays[name] = average[name] - start[name] + kept * self.arrays.get(name, 0)
        return average | {name: np.asarray(start[name] + self.arrays[name]) for name in names}
