"""A model's state as named numpy arrays, which is how it travels and is averaged."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

Weights = dict[str, np.ndarray]
Share = float | Mapping[str, float]

# A model past these is unpaid. Training gives nothing near them, and float32 can still square them.
LARGEST_PARAMETER, LARGEST_STATISTIC = 1e6, 1e12


def average(models: Iterable[tuple[Weights, Share]]) -> Weights:
    """The weighted mean, one model in memory at a time. A share may differ by array.

    Floats do not add associatively, so callers fix the order. Counters stay integers.
    """
    sums: Weights = {}
    totals: dict[str, float] = {}
    types: dict[str, np.dtype] = {}
    for model, share in models:
        for name, array in model.items():
            part = share[name] if isinstance(share, Mapping) else share
            sums[name] = sums.get(name, 0) + part * array.astype(np.float64)
            totals[name] = totals.get(name, 0) + part
            types[name] = array.dtype
    means = {name: sums[name] / totals[name] for name in sums}
    return {
        name: np.asarray(mean if types[name].kind == "f" else np.rint(mean), dtype=types[name])
        for name, mean in means.items()
    }


def squared_distance(first: Weights, second: Weights, names: Collection[str]) -> float:
    gaps = (np.subtract(first[name], second[name], dtype=np.float64) for name in names)
    return float(sum(np.square(gap).sum() for gap in gaps))


def last_matrix(parameters: Mapping[str, Any]) -> list[str]:
    """The name of the last one with several rows, if any. A head for amounts has one row."""
    return [name for name, each in parameters.items() if each.ndim > 1 and len(each) > 1][-1:]


def fractions(shares: Sequence[Share]) -> list[float]:
    """Each share as a part of the whole, for the books; one per array counts as its mean."""
    means = [sum(s.values()) / len(s) if isinstance(s, Mapping) else float(s) for s in shares]
    total = sum(means) or 1.0
    return [mean / total for mean in means]


def has_diverged(weights: Weights, start: Weights, trainable: list[str]) -> bool:
    for name, array in weights.items():
        limit = LARGEST_PARAMETER if name in trainable else LARGEST_STATISTIC
        # A model may hold larger constants of its own, such as an attention mask of -inf.
        sane = not array.size or -limit <= float(array.min()) <= float(array.max()) <= limit
        if not (sane or np.array_equal(array, start[name])):
            return True
    return False
