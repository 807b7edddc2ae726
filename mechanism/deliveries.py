"""Telling a round's work from what could be made without any."""

from collections.abc import Iterable

import numpy as np

from mechanism.arrays import Floats

# Each of these can cost a winner its pay, so each leans towards the winner.

# Training, or noise
LEAST_WIDTH = 64  # of a matrix; a narrower one has too few numbers for the χ² law to hold
SPHERICITY_SIGMAS, SPHERICITY_MARGIN = 6, 10  # noise passes less than once in a thousand tries
BALANCED_SHARE = 1 / 20  # of a matrix's norm, left in its rows' sum. Noise leaves about all of it
LEAST_BALANCED_WIDTH = 8  # fewer sums could all be that small by chance

# Similarity to a client's first change
CROWD = 48  # other accounts' first changes, to tell what is common to all
NUMBERS_PER_CHANGE = 8  # with fewer for each known change, those explain much of anything by chance
SIMILARITY_SIGMAS = 3.5  # an honest change falls further about once in 4,000 jobs
SIMILARITY_FLOOR = -0.1  # where all are much alike, a cosine above this is still no reversal
ENOUGH_ACCOUNTS = 12
_NINTH_DECILE = 1.28  # of a normal distribution, in standard deviations

# Harm
MOST_TEST_SAMPLES = 200  # or a large validation set would find honest, small harm certain


def looks_trained(changes: Iterable[np.ndarray]) -> bool:
    """Whether the changes to a model's parameters can have come from gradients.

    A gradient's rows are related. Independent noise in an m × n matrix has unrelated rows, and
    John's statistic of sphericity is then about χ² with m(m + 1)/2 − 1 degrees. So nearly has a
    well-fitted linear model, but its classes' rows add up to zero. A model with no matrix large
    enough to tell passes if it has changed at all.
    """
    moved = [change for change in changes if change.any()]
    matrices = [each.reshape(len(each), -1) for each in moved if each.ndim > 1]
    telling = [each for each in matrices if min(each.shape) >= 2 and max(each.shape) >= LEAST_WIDTH]
    return any(map(_has_structure, sorted(telling, key=np.size))) if telling else bool(moved)


def without_shrinking(weights: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The change, less any common factor. Weight decay on a random start looks like noise."""
    change, size = weights - start, float(np.vdot(start, start))
    return np.asarray(change - float(np.vdot(change, start)) / (size or 1) * start)


def is_balanced(matrix: np.ndarray) -> bool:
    """Whether its rows add up to zero, as the classes' do in the change to a last layer."""
    sums = matrix.sum(axis=0)
    cancelled = np.linalg.norm(sums) < BALANCED_SHARE * np.linalg.norm(matrix)
    return bool(cancelled and sums.size >= LEAST_BALANCED_WIDTH)


def _has_structure(matrix: np.ndarray) -> bool:
    if is_balanced(matrix):
        return True
    wide = (matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T).astype(np.float64)
    (rows, columns), products = wide.shape, wide @ wide.T
    unevenness = rows * np.square(products).sum() / np.trace(products) ** 2 - 1
    degrees = rows * (rows + 1) / 2 - 1
    limit = degrees + SPHERICITY_SIGMAS * np.sqrt(2 * degrees) + SPHERICITY_MARGIN
    return bool(rows * columns * unevenness / 2 > limit)


def unexplained(changes: Floats, known: Floats) -> Floats:
    """What is left of one change, or of each row, once the best mix of the `known` rows is gone."""
    basis = directions(known).T
    return np.asarray(changes - (basis @ np.linalg.lstsq(basis, changes.T, rcond=1e-7)[0]).T)


def similarity(one: Floats, other: Floats, crowd: Floats) -> float:
    """The cosine between two changes, in what the `crowd`'s changes do not also have.

    What all clients learn cancels out, which leaves what is peculiar to the samples.
    """
    if len(one) < NUMBERS_PER_CHANGE * CROWD:
        return 0.0
    ours, theirs = directions(unexplained(np.array([one, other]), crowd))
    return float(ours @ theirs)


def least_similarity(similarities: Floats, accounts: int) -> float:
    """How far below zero an honest change's similarity to its client's first may fall.

    The spread is read above the median, where those who reverse their changes are not. Few
    `accounts` say little of what is common to all, so among them an unlike site may fall further.
    """
    middle, high = np.quantile(similarities, [0.5, 0.9])
    floor = SIMILARITY_FLOOR * max(ENOUGH_ACCOUNTS / accounts, 1)
    return float(min(middle - SIMILARITY_SIGMAS * (high - middle) / _NINTH_DECILE, floor))


def gain(change: Floats, errors: Floats) -> float:
    """How surely a small step along a `change` in outputs lowers the loss, in standard errors.

    `errors` are the way in which each output should move.
    """
    slopes = (errors * change).sum(axis=1)
    return float(
        slopes.mean() / max(slopes.std(), 1e-30) * np.sqrt(min(len(errors), MOST_TEST_SAMPLES))
    )


def directions(rows: Floats) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-30))
