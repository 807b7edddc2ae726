"""What a model's outputs say about a set of labels."""

from bisect import bisect_left

import numpy as np

from mechanism.arrays import Floats, Indices

HIGHEST_NOISE_RATE = 0.95
MANY_CLASSES = 1000  # past these, nothing is fitted for each class or for each pair of them
_SHARPNESSES = np.geomspace(1 / 16, 64, 61)


def softmax(logits: Floats) -> Floats:
    exponentials: Floats = np.exp(logits - logits.max(axis=1, keepdims=True))
    exponentials /= exponentials.sum(axis=1, keepdims=True)
    return exponentials


def one_hot(labels: Indices, classes: int) -> Floats:
    return np.asarray(labels[:, None] == np.arange(classes), float)


def losses(logits: Floats, labels: Indices) -> Floats:
    """Each sample's cross-entropy."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(labels)), labels])


def best_sharpness(logits: Floats, labels: Indices, doubt: float = 0.0) -> float:
    """The factor for `logits` that gives the lowest loss, which is convex in it.

    A share `doubt` of each label is spread over all classes.
    """
    margin = doubt * (logits[np.arange(len(labels)), labels] - logits.mean(axis=1)).mean()

    def stops_falling(place: int) -> bool:
        here, after = (
            losses(each * logits, labels).mean() + each * margin
            for each in _SHARPNESSES[place:][:2]
        )
        return bool(after >= here)

    return float(_SHARPNESSES[bisect_left(range(len(_SHARPNESSES) - 1), True, key=stops_falling)])


def sure_labels(logits: Floats, labels: Indices, confidence: float) -> Indices:
    """The model's class wherever it is that sure of one, and else the label."""
    chances = softmax(logits)
    return np.where(chances.max(axis=1) >= confidence, chances.argmax(axis=1), labels)


def flip_likelihoods(rates: Floats, labels: Indices) -> Floats:
    """P(stored label | true class), by each class's rate, if a wrong label is any other alike."""
    likelihoods = np.tile(rates / (len(rates) - 1), (len(labels), 1))
    likelihoods[np.arange(len(labels)), labels] = 1 - rates[labels]
    return likelihoods


def posteriors(probabilities: Floats, labels: Indices, noise_rate: float | Floats) -> Floats:
    """P(true class | sample, stored label), given one rate or each class's.

    A label is never taken as evidence against itself, however high the rate.
    """
    classes = probabilities.shape[1]
    rates = np.minimum(noise_rate, np.full(classes, 1 - 1 / classes))
    joint: Floats = probabilities * flip_likelihoods(rates, labels)
    joint /= joint.sum(axis=1, keepdims=True)
    return joint


def implied_sharpness(logits: Floats) -> float:
    """The factor that would calibrate `logits`, judged from their shape and from no label.

    If logits scatter by σ and the true class's stands μ higher, the right factor is μ / σ².
    Expectation-maximisation finds both. A model trained on noisy labels can rank well and still
    be timid, and only this tells its timidity from real doubt.
    """
    classes = logits.shape[1]
    centred = logits - logits.mean(axis=1, keepdims=True)
    energy = np.square(centred).sum(axis=1).mean()
    if energy == 0:
        return 1.0
    sharpness = 10 / np.sqrt(energy)
    for _ in range(10):
        lift = (softmax(sharpness * centred) * centred).sum(axis=1).mean() * classes / (classes - 1)
        scatter = (energy - lift**2 * (classes - 1) / classes) / (classes - 1)
        sharpness = lift / max(scatter, energy / classes / 100)
    return float(sharpness)


def unlikely_mass(probabilities: Floats) -> float:
    """The noise rate that a model's doubt implies: what it gives its less likely half of classes.

    A model fitted to labels flipped at rate η gives every wrong class at least η / (C − 1).
    """
    classes = probabilities.shape[1]
    half = np.sort(probabilities, axis=1)[:, : classes // 2]
    return float(half.mean() * (classes - 1))
