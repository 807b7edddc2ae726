"""A column in a few sums, and what of those may leave a node."""

import numpy as np

from fpin_core.data.data import Coded, StoredColumn
from fpin_core.data.schema import (
    FEW,
    MOST_CATEGORIES,
    NUMERIC,
    ColumnSummary,
    Manifest,
    class_places,
)
from fpin_core.data.spelling import fold
from fpin_core.data.store import Store

_CHUNK = 4096


def summarise_column(
    held: StoredColumn, values: np.ndarray, vectors: np.ndarray | None, sites: Coded | None
) -> ColumnSummary:
    filled = ~np.isnan(values)
    present = values if filled.all() else values[filled]
    summary = ColumnSummary(name=held.name, kind=held.kind, filled=len(present))
    if not len(present):
        return summary
    if held.kind == "category":
        counts = _common(present.astype(np.intp), len(held.levels), sites, filled)
        top = np.argsort(-counts, kind="stable")[: min(MOST_CATEGORIES, np.count_nonzero(counts))]
        return summary.model_copy(
            update={"categories": {held.levels[n]: int(counts[n]) for n in top}}
        )
    if vectors is not None:
        shares = np.bincount(present.astype(np.intp), minlength=len(vectors)) / len(present)
        parts = [slice(start, start + _CHUNK) for start in range(0, len(vectors), _CHUNK)]
        mean = sum(shares[part] @ vectors[part] for part in parts)
        variance = sum(shares[part] @ np.square(vectors[part] - mean) for part in parts)
    elif held.levels is None:
        deviations = present - (mean := present.mean(dtype=np.float64))
        variance = np.einsum("i,i", deviations, deviations) / len(present)
    else:
        return summary
    return _with_moments(summary, np.atleast_1d(mean).tolist(), np.atleast_1d(variance).tolist())


def _with_moments(
    summary: ColumnSummary, mean: list[float], variance: list[float]
) -> ColumnSummary:
    return summary.model_copy(update={"mean": tuple(mean), "variance": tuple(variance)})


def _common(codes: np.ndarray, levels: int, sites: Coded | None, filled: np.ndarray) -> np.ndarray:
    """How many rows hold each value, counted only where enough of one site's rows hold it."""
    if sites is None:
        counts = np.bincount(codes, minlength=levels)
        return np.where(counts >= FEW, counts, 0)
    site_of = np.unique([*map(fold, sites.names)], return_inverse=True)[1][sites.codes[filled]]
    pairs, counts = np.unique(site_of * levels + codes, return_counts=True)
    return np.bincount(pairs % levels, counts * (counts >= FEW), levels).astype(np.intp)


def disclosed(store: Store) -> Manifest:
    """A node's manifest, without what a few of a table's rows hold.

    That is a rare class's name, and a mean that only a few values move. A rare category is in no
    manifest, and neither is anything of a column that is no feature.
    """
    if not (manifest := store.manifest).table:
        return manifest
    inputs = store.array("inputs")
    table = tuple(_withheld(each, inputs, place) for place, each in enumerate(manifest.table))
    common = class_places(named_classes(manifest), manifest.classes)
    by_class = {name: getattr(manifest, name) for name in ("classes", "kept", "held_out")}
    changes = {name: tuple(values[n] for n in common) for name, values in by_class.items()}
    return manifest.model_copy(update={**changes, "table": table})


def named_classes(manifest: Manifest) -> list[str]:
    counts = zip(manifest.classes, np.add(*manifest.counts(True)), strict=True)
    return [name for name, count in counts if count >= FEW or not manifest.columns]


def _withheld(summary: ColumnSummary, inputs: np.ndarray, place: int) -> ColumnSummary:
    if not summary.mean:
        return summary
    if summary.kind == "identifier":
        return _with_moments(summary, [], [])
    values = np.array(inputs[:, place])
    values = values[~np.isnan(values)]
    usual = np.sort(values)[len(values) // 2]
    alike = int((values == usual).sum())
    if len(values) - alike >= FEW or len(values) == alike >= FEW:
        return summary
    if summary.kind in NUMERIC and alike >= FEW:
        return _with_moments(summary, [float(usual)], [0.0])
    return _with_moments(summary, [], [])
