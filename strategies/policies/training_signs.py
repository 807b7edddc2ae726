"""Whether a delivered model has been trained at all, which both of our policies ask."""

from fpin_core.learning.learner import Learner
from fpin_core.learning.weights import Weights
from mechanism.deliveries import looks_trained, without_shrinking


def shows_training(weights: Weights, start: Weights, learner: Learner) -> bool:
    """Only the table model is trained with weight decay."""
    pairs = [(weights[name], start[name]) for name in learner.trainable]
    if looks_trained(after - before for after, before in pairs):
        return True
    return bool(learner.plan) and looks_trained(without_shrinking(*pair) for pair in pairs)
