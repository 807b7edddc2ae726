"""The table model's bins: each site sketches its numbers, and the server merges the sketches."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from fpin_core.data.schema import (
    ENCODED,
    FEW,
    MOST_COMMON,
    MOST_QUANTILES,
    Column,
    ColumnSummary,
    Schema,
    TablePlan,
)
from mechanism.arrays import Floats

MOST_RAMPS, MOST_IN_ALL = 32, 1024  # of one column, and of either kind of input in a wide table
NARROWEST = 0.01  # of a column's spread. A steeper ramp would enlarge float32's rounding
RECURRING = 0.8  # of a column's rows. If so many hold common values, those may be codes


def sketch(values: Floats) -> dict[str, list[float]]:
    """A column's `quantiles` and `common` values, neither of which is one row's own.

    A quantile is a round number that lies among several rows, with several more on each side.
    """
    ordered, count = np.sort(values), min(len(values) // (3 * FEW), MOST_QUANTILES)
    if not count:
        return {}
    ranks = ((np.arange(count) + 0.5) * len(values) / count).astype(int)
    near = max(FEW // 2, len(values) // (8 * count))
    low, high = ordered[ranks - near], ordered[ranks + near]
    step = 2 ** np.floor(np.log2(np.where(high > low, high - low, 1)))
    distinct, counts = np.unique(ordered, return_counts=True)
    common = counts >= FEW
    are_codes = counts[common].sum() > RECURRING * len(values) and common.sum() <= MOST_COMMON
    return {
        "quantiles": np.where(high > low, np.ceil(low / step) * step, low).tolist(),
        "common": distinct[common & are_codes].tolist(),
    }


def with_plan(
    schema: Schema, sites: Sequence[Mapping[str, ColumnSummary]], by_class: Sequence[int]
) -> Schema:
    """`sites` have their summaries by the schema's columns. `by_class` counts the training rows."""
    if not schema.columns or any(column.kind in ENCODED for column in schema.used):
        return schema
    starts = np.cumsum([0, *(column.width for column in schema.used)]).tolist()
    numbers = [
        (place, column)
        for place, column in zip(starts, schema.used, strict=False)
        if column.kind in ("number", "date", "time") and not column.constant
    ]
    share, ramps, codes = MOST_IN_ALL // max(len(numbers), 1), [], []
    for place, column in numbers:
        own = [site[column.name] for site in sites if column.name in site]
        own = [each for each in own if each.kind == column.kind and each.quantiles]
        if not own or share < 2:
            continue
        scaling = column, schema.mean[place], schema.scale[place]
        points = _as_inputs([q for each in own for q in each.quantiles], *scaling)
        sizes = [len(each.quantiles) for each in own]
        weights = np.repeat(np.divide([max(each.filled, 1) for each in own], sizes), sizes)
        named = Counter(value for each in own for value in each.common)
        values = [value for value, _ in named.most_common(min(share, MOST_COMMON))]
        common = np.unique(_as_inputs(values, *scaling))
        ramps += [
            (place, *ramp) for ramp in _ramps(points, weights, common, min(share, MOST_RAMPS))
        ]
        codes += [(place, value) for value in common.tolist() if len(common) > 2]
    rows, shares = max(sum(by_class), 1), np.add(by_class, 1) / (sum(by_class) + len(by_class))
    plan = TablePlan(
        ramps=tuple(ramps),
        codes=tuple(codes),
        width=64 if rows < 2_000 else 128 if rows < 30_000 else 256,
        rows=rows,
        guessing_loss=0.5 if schema.amount else float(-shares @ np.log(shares)),
    )
    return schema.model_copy(update={"plan": plan})


def _as_inputs(values: Sequence[float], column: Column, mean: float, scale: float) -> Floats:
    """In float32, step by step as a row's are, so that a code meets its value."""
    numbers = np.clip(values, -1e30, 1e30).astype(np.float32)
    with np.errstate(over="ignore"):
        bent = np.asinh(numbers / np.float32(column.knee)) if column.knee else numbers
    return np.asarray((bent.clip(*column.limits) - np.float32(mean)) / np.float32(scale), float)


def _ramps(
    points: Floats, weights: Floats, common: Floats, count: int
) -> list[tuple[float, float, float]]:
    """Between quantiles. Where one value takes up many of those, the `common` ones share them."""
    levels = np.linspace(0, 1, count + 1)
    found = np.unique(np.quantile(points, levels, weights=weights, method="inverted_cdf"))
    if len(common):
        levels = np.linspace(0, 1, count + 1 - len(found))
        found = np.union1d(found, np.quantile(common, levels, method="nearest"))
    edges = [float(found[0])]
    for edge in found.tolist():
        edges += [edge] * (edge - edges[-1] >= NARROWEST)
    return [
        (low, high, float(np.average(((points - low) / (high - low)).clip(0, 1), weights=weights)))
        for low, high in zip(edges, edges[1:], strict=False)
        if len(edges) > 2
    ]
