"""Training on the server's own samples."""

from collections.abc import Sequence
from logging import WARNING

import numpy as np
from flwr.common import log

from fpin_core.base.seeds import derive
from fpin_core.data.store import Samples
from fpin_core.learning.learner import Learner
from fpin_core.learning.weights import Weights, has_diverged
from strategies.values import Setup, Update

MOST_REPEATS = 20  # whatever size the nodes claim


def fine_tuned(weights: Weights, setup: Setup, round: int) -> Weights:
    """`weights` after `fine-tune-epochs` on the server's own clean samples."""
    learner, clean, epochs = setup.learner, setup.validation, setup.settings.fine_tune_epochs
    assert clean is not None
    learner.load(weights)
    learner.fit(clean, clean.labels, round, derive(setup.seed, "fine-tune", round), epochs)
    return unless_diverged(learner, weights)


def as_long_as_a_clients(samples: Samples, updates: Sequence[Update]) -> Samples:
    """`samples`, repeated or cut so that a round on them takes a typical winner's steps."""
    typical = int(np.median([update.samples for update in updates]))
    return samples.take(np.arange(min(typical, MOST_REPEATS * len(samples))) % len(samples))


def unless_diverged(learner: Learner, start: Weights) -> Weights:
    """What the server has trained, or else `start`: nodes sent a wreck would go unpaid."""
    trained = learner.weights()
    if not has_diverged(trained, start, learner.trainable):
        return trained
    log(WARNING, "Training on the server diverged, and is undone. Try a lower learning-rate.")
    return start
