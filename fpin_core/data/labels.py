"""Whether labels that are numbers are classes or amounts."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fpin_core.config.groups import DataSettings
from fpin_core.data.schema import FEW
from mechanism.arrays import Floats, Indices

FEWEST_VALUES = 11  # fewer are classes, whatever they look like
BANDS = 5
_LIKE_INDICES = 100  # a small site has few rows of each of so many classes
_MOST_COLUMNS, _MOST_VOTES = 50, 1000


def asked_objective(settings: DataSettings) -> str:
    """Empty if it is left to the data. Runs of `data-version` 1 knew only classes."""
    return settings.objective or "classes" * bool(settings.classes or settings.data_version == 1)


def are_amounts(numbers: Floats, inputs: np.ndarray | None = None) -> bool:
    """Class numbers are whole and recur, and their order means nothing."""
    filled = np.isfinite(numbers)
    values, codes, counts = np.unique(numbers[filled], return_inverse=True, return_counts=True)
    if len(values) < FEWEST_VALUES:
        return False
    like_indices = -1 <= values[0] <= 2 and values[-1] <= _LIKE_INDICES
    if (values % 1).any() or (np.median(counts) < FEW and not like_indices):
        return True
    signs = [] if are_indices(values) else [np.log(counts)]  # those may be sorted by their size
    for column in () if inputs is None else inputs.T[:_MOST_COLUMNS]:
        known = np.isfinite(own := column[filled])
        if (sizes := np.bincount(codes[known], minlength=len(values))).all():
            signs.append(np.bincount(codes[known], own[known]) / sizes)
    return any(map(_is_smooth, signs))


def are_indices(numbers: Floats) -> bool:
    """Whether they are 0, 1, 2 and so on, or start at 1, and none is missing."""
    values = np.unique(numbers)
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _is_smooth(by_value: Floats) -> bool:
    """Whether neighbouring values are far more alike than others, by von Neumann's ratio."""
    if np.ptp(by_value) <= 1e-6 * np.abs(by_value).max() or len(np.unique(by_value)) < FEW:
        return False
    alike = 1 - np.square(np.diff(by_value)).mean() / (2 * by_value.var(ddof=1))
    return bool(alike > np.clip(4 / np.sqrt(len(by_value)), 0.5, 0.85))


def agreed_objective(holders: Sequence[tuple[bool, int]]) -> Literal["classes", "amounts"]:
    """From whether each has found amounts, and its rows. A few rows cannot tell."""
    votes = sum(min(rows, _MOST_VOTES) * (1 if found else -1) for found, rows in holders)
    return "amounts" if votes > 0 else "classes"


def strata(labels: np.ndarray) -> Indices:
    """What a fair split keeps in proportion: the classes, or bands of the amounts."""
    if labels.dtype.kind != "f":
        return labels
    known = labels[np.isfinite(labels)]
    edges = np.quantile(known, np.arange(1, BANDS) / BANDS) if len(known) else []
    return np.searchsorted(np.unique(edges), labels)
