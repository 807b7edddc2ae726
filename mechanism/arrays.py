"""The array types of this package, and the check that its inputs share."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def floats(values: ArrayLike) -> Floats:
    return np.asarray(values, dtype=np.float64)


def positive(values: ArrayLike, name: str, *, or_zero: bool = False) -> Floats:
    """`values` as floats, refusing what would make a ratio meaningless."""
    array = floats(values)
    if array.size:
        lowest = array.min()
        if not ((lowest >= 0 if or_zero else lowest > 0) and array.max() < np.inf):
            bound = "zero or more" if or_zero else "above zero"
            raise ValueError(f"{name} must be finite and {bound}")
    return array
