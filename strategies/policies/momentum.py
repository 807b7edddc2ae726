"""Momentum on the server, for any policy that inherits it."""

from collections.abc import Sequence

import numpy as np

from fpin_core.learning.weights import Weights
from strategies.policy import Policy
from strategies.values import Update

TABLE_MOMENTUM = 0.7


class WithMomentum(Policy):
    """Clients start each round from rest, so a round of few steps never gets up to speed.

    The server carries over as much of the last change as that many steps of the clients' own
    momentum would have kept. After a long round that is nothing. `arrays` holds the change.

    The table model gets far in one round, so that kind of momentum would swing. It gets Nesterov's,
    which goes on from one average in the direction of the next. `arrays` then holds the average.
    """

    def refine(self, start: Weights, average: Weights, updates: Sequence[Update]) -> Weights:
        learner, names = self.setup.learner, self.setup.learner.trainable
        if learner.plan:
            moved = {name: average[name] - self.arrays.get(name, average[name]) for name in names}
            self.arrays |= {name: average[name] for name in names}
            return average | {name: average[name] + TABLE_MOMENTUM * moved[name] for name in names}
        kept = self.settings.momentum ** learner.steps(self.usual_size(updates))
        for name in names:
            self.arrays[name] = average[name] - start[name] + kept * self.arrays.get(name, 0)
        return average | {name: np.asarray(start[name] + self.arrays[name]) for name in names}

    def usual_size(self, updates: Sequence[Update]) -> int:
        return int(np.median([update.samples for update in updates]))
