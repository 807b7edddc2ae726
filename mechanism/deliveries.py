"""Telling a round's work from what could be made without any."""

from collections.abc import Iterable

import numpy as np

from mechanism.arrays import Floats, Indices
from mechanism.labels import best_sharpness, softmax

CROWD = 48  # other accounts' first changes, to tell what is common to all


def looks_trained(changes: Iterable[np.ndarray]) -> bool:
    """Whether the changes to a model's parameters can have come from gradients.

    A gradient's rows are related. Independent noise in an m × n matrix has unrelated rows, and
    John's statistic of sphericity is then about χ² with m(m + 1)/2 − 1 degrees. So nearly has a
    well-fitted linear model, but its classes' rows add up to zero. A model with no matrix large
    enough to tell passes if it has changed at all.
    """
    moved = [change for change in changes if change.any()]
    matrices = [each.reshape(len(each), -1) for each in moved if each.ndim > 1]
    telling = [each for each in matrices if min(each.shape) >= 2 and max(each.shape) >= 64]
    return any(map(_has_structure, sorted(telling, key=np.size))) if telling else bool(moved)


def is_balanced(matrix: np.ndarray) -> bool:
    """Whether its rows add up to zero, as the classes' do in the change to a last layer."""
    sums = matrix.sum(axis=0)
    return bool(sums.size >= 8 and np.linalg.norm(sums) < np.linalg.norm(matrix) / 20)


def _has_structure(matrix: np.ndarray) -> bool:
    if is_balanced(matrix):
        return True
    wide = (matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T).astype(np.float64)
    (rows, columns), products = wide.shape, wide @ wide.T
    unevenness = rows * np.square(products).sum() / np.trace(products) ** 2 - 1
    degrees = rows * (rows + 1) / 2 - 1
    return bool(rows * columns * unevenness / 2 > degrees + 6 * np.sqrt(2 * degrees) + 10)


def unexplained(changes: Floats, known: Floats) -> Floats:
    """What is left of one change, or of each row, once the best mix of the `known` rows is gone."""
    basis = directions(known).T
    return np.asarray(changes - (basis @ np.linalg.lstsq(basis, changes.T, rcond=1e-7)[0]).T)


def likeness(one: Floats, other: Floats, crowd: Floats) -> float:
    """The cosine between two changes, in what the `crowd`'s changes do not also have.

    What all clients learn cancels out, which leaves the imprint of the very samples.
    """
    if len(one) < 8 * CROWD:  # so few numbers leave no room for one
        return 0.0
    ours, theirs = directions(unexplained(np.array([one, other]), crowd))
    return float(ours @ theirs)


def least_imprint(imprints: Floats) -> float:
    """How far below zero an honest change's likeness to its client's first may fall by chance.

    The spread is read above the median, where those who reverse their changes are not.
    """
    middle, high = np.quantile(imprints, [0.5, 0.9])
    return float(min(middle - 3.5 * (high - middle) / 1.28, -0.1))


def has_twin(ways: Floats, place: int, varied: bool) -> bool:
    """Whether the first change at `place` has the same samples behind it as an earlier one.

    `ways` are all of the first changes, of length 1. Twins lie far closer to one another than to
    the crowd, and share their imprint. Where a crowd lies close too, honest clients can be nearly
    as alike. Two whose predictions are not `varied`, as they hold one class, always are.
    """
    if not place:
        return False
    gaps = np.sqrt((2 - 2 * ways @ ways[place]).clip(0))
    if gaps[nearest := int(gaps[:place].argmin())] < 1e-5:
        return True
    order = np.argsort(gaps, kind="stable")
    crowd = order[gaps[order] > 1.5 * gaps[nearest]][:CROWD]
    if not varied or len(crowd) < 4 or gaps[crowd[0]] < 3 * gaps[nearest]:
        return False
    alike = likeness(ways[place], ways[nearest], ways[crowd])
    if gaps[crowd[0]] > 0.8:
        return alike > 0.9
    return bool(alike > 0.97 and gaps[crowd[0]] > 5 * gaps[nearest])


def gain(logits: Floats, before: Floats, labels: Indices) -> float:
    """How surely a small step from `before` towards `logits` lowers the loss, in standard errors.

    The loss is taken at the best sharpness, so merely making a model more timid does no harm. A
    larger set of samples does not make the test stricter than 200 do.
    """
    errors = np.eye(before.shape[1])[labels] - softmax(best_sharpness(before, labels) * before)
    slopes = (errors * (logits - before)).sum(axis=1)
    return float(slopes.mean() / max(slopes.std(), 1e-30) * np.sqrt(min(len(labels), 200)))


def directions(rows: Floats) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-30))
