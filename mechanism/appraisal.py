"""What a first model is worth, judged on samples that its trainer has never seen."""

import numpy as np

from mechanism.arrays import Floats, Indices
from mechanism.labels import softmax


def appraise(change: Floats, labels: Indices) -> float:
    """How well a change in logits goes with the labels, from −1 to 1.

    It is the mean of each class's correlation, weighed by how far the model moved on that class,
    so a class that the client lacks hardly counts. Scaling the change does not alter it.
    """
    votes = votes_of(change)
    votes, truth = votes - votes.mean(axis=0), _centred(np.eye(change.shape[1])[labels])
    lengths, spreads = np.linalg.norm(votes, axis=0), np.linalg.norm(truth, axis=0)
    agreement = lengths @ (votes * truth).sum(axis=0)
    return float(agreement / max(lengths**2 @ spreads, 1e-12))


def votes_of(change: Floats) -> Floats:
    """A change in logits as chances that depend on neither its scale nor its favourite classes."""
    centred = _centred(change)
    return softmax(centred / max(centred.std(), 1e-30))


def shares_kept(logits: Floats, labels: Indices) -> float:
    """1 if the model expects each class as often as it occurs, and less the further it is off.

    Beside a common class, a rare one that is hidden or invented leaves the samples' order as it
    was, and shows only here.
    """
    shares = np.bincount(labels, minlength=logits.shape[1]) / len(labels)
    expected, present = np.nan_to_num(softmax(logits)).mean(axis=0), shares > 0
    return float(np.mean((np.minimum(shares, expected) / np.maximum(shares, expected))[present]))


def _centred(values: Floats) -> Floats:
    by_sample = values - values.mean(axis=1, keepdims=True)
    return np.asarray(by_sample - by_sample.mean(axis=0))
