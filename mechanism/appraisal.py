"""What a first model is worth, judged on samples that its trainer has never seen."""

import numpy as np

from mechanism.arrays import Floats, Indices
from mechanism.labels import one_hot, softmax


def appraise(change: Floats, labels: Indices) -> float:
    """How well a change in logits goes with the labels, from −1 to 1.

    It is the mean of each class's correlation, weighed by how far the model moved on that class,
    so a class that the client lacks hardly counts. Scaling the change does not alter it.
    """
    votes = votes_of(change)
    votes, truth = votes - votes.mean(axis=0), _centred(one_hot(labels, change.shape[1]))
    lengths, spreads = np.linalg.norm(votes, axis=0), np.linalg.norm(truth, axis=0)
    agreement = lengths @ (votes * truth).sum(axis=0)
    return float(agreement / max(lengths**2 @ spreads, 1e-12))


def votes_of(change: Floats) -> Floats:
    """A change in logits as chances that depend on neither its scale nor its favourite classes."""
    centred = _centred(change)
    return softmax(centred / max(centred.std(), 1e-30))


def own_mix(logits: Floats, labels: Indices) -> Floats:
    """A weight for each sample, under which the classes are as common as the model expects."""
    return np.asarray(softmax(logits).mean(axis=0)[labels] / np.bincount(labels)[labels] + 1e-12)


def with_shares(logits: Floats, labels: Indices, weights: Floats) -> Floats:
    """Shifted, so that the model expects each class about as often as it occurs."""
    shares = weights / weights.sum()
    seen = np.bincount(labels, shares, logits.shape[1])
    for _ in range(10):
        logits = logits + np.log((seen + 1e-3) / (shares @ softmax(logits) + 1e-3))
    return logits


def _centred(values: Floats) -> Floats:
    by_sample = values - values.mean(axis=1, keepdims=True)
    return np.asarray(by_sample - by_sample.mean(axis=0))
