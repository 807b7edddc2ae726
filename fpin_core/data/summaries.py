"""A column in a few sums, and what of those may leave a node."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fpin_core.data.bins import sketch
from fpin_core.data.data import Coded, StoredColumn
from fpin_core.data.schema import (
    FEW,
    MOST_CATEGORIES,
    NUMERIC,
    ColumnSummary,
    Format,
    Manifest,
)
from fpin_core.data.spelling import class_places, fold
from fpin_core.data.store import Store
from mechanism.arrays import Floats

_CHUNK = 4096
FENCE = 20  # times the middle half's span. A value further out is a slip, or a code for "unknown"


def summarise_column(
    held: StoredColumn,
    values: np.ndarray,
    some: np.ndarray,
    vectors: np.ndarray | None = None,
    sites: Coded | None = None,
) -> ColumnSummary:
    """`some` are a fair sample of the `values`."""
    filled, found = ~np.isnan(values), dict[str, Any]()
    present = values if filled.all() else values[filled]
    if len(present) and held.kind == "category":
        counts = _common(present.astype(np.intp), len(held.levels), sites, filled)
        top = np.argsort(-counts, kind="stable")[: min(MOST_CATEGORIES, np.count_nonzero(counts))]
        found["categories"] = {held.levels[n]: int(counts[n]) for n in top}
    elif len(present) and vectors is not None:
        shares = np.bincount(present.astype(np.intp), minlength=len(vectors)) / len(present)
        parts = [slice(start, start + _CHUNK) for start in range(0, len(vectors), _CHUNK)]
        mean = sum(shares[part] @ vectors[part] for part in parts)
        variance = sum(shares[part] @ np.square(vectors[part] - mean) for part in parts)
        found = {"mean": np.asarray(mean).tolist(), "variance": np.asarray(variance).tolist()}
    elif len(present) and held.kind in NUMERIC:
        known = some[~np.isnan(some)].astype(float)
        found = _of_numbers(present, known) | sketch(known)
        found["has_hours"] = held.kind == "time" or (
            held.kind == "date" and np.count_nonzero(some % 1 > 0) >= FEW
        )
    return ColumnSummary(**held.format.model_dump(), filled=len(present), **found)


def summarise_amounts(format: Format, amounts: Floats) -> ColumnSummary:
    """A label's tail is what is to be predicted, so only what a few rows hold is left out."""
    usual, reach = _fences(amounts := np.sort(amounts))
    far = np.sort(np.abs(amounts - usual))[-FEW:][0]
    kept = amounts[np.abs(amounts - usual) <= max(reach, FENCE * far)]
    return ColumnSummary(**format.model_dump(), filled=len(amounts), **_moments(kept, kept))


def _of_numbers(values: np.ndarray, some: np.ndarray) -> dict[str, Any]:
    """Without the values past the fences, any one of which would flatten all the rest."""
    usual, reach = _fences(some)
    if values.min() < usual - reach or values.max() > usual + reach:
        values, some = (each[np.abs(each - usual) <= reach] for each in (values, some))
    return _moments(values, some)


def _fences(some: np.ndarray) -> tuple[float, float]:
    """The usual value, and how far from it the others may lie."""
    usual = float(np.median(some)) if len(some) else 0
    if not len(others := some[some != usual]):
        return usual, np.inf
    low, high = np.quantile(others, [0.25, 0.75], method="nearest")
    return usual, FENCE * (max(high, usual) - min(low, usual))


def _moments(values: np.ndarray, some: np.ndarray) -> dict[str, Any]:
    deviations = values - (mean := values.mean(dtype=np.float64))
    found: dict[str, Any] = {"mean": [mean], "variance": [deviations @ deviations / len(values)]}
    if len(logs := np.log(np.abs(signed := some[some != 0]))) >= FEW:
        found["sizes"] = (
            round(len(values) * len(logs) / len(some)),
            (signed < 0).mean(),
            logs.mean(),
            logs.var(),
        )
    return found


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
    if (manifest := store.manifest).amount:
        amount = _withheld(manifest.amount, store.array("labels")[:, None], 0)
        manifest = manifest.model_copy(update={"amount": amount})
    if not manifest.table:
        return manifest
    inputs = store.array("inputs")
    table = tuple(_withheld(each, inputs, place) for place, each in enumerate(manifest.table))
    if manifest.amount:
        return manifest.model_copy(update={"table": table})
    common = class_places(named_classes(manifest), manifest.classes)
    by_class = {name: getattr(manifest, name) for name in ("classes", "kept", "held_out")}
    changes = {name: tuple(values[n] for n in common) for name, values in by_class.items()}
    return manifest.model_copy(update={**changes, "table": table})


def named_classes(manifest: Manifest) -> list[str]:
    counts = zip(manifest.classes, np.add(*manifest.counts(True)), strict=True)
    return [name for name, count in counts if count >= FEW or not manifest.columns]


def samples_to_tell(manifest: Manifest, classes: Sequence[str], hold_out: bool) -> int:
    """The training samples of those `classes`, or of all if none is given.

    Those of a class that the node does not name always count, or a bid would answer a guess at it.
    """
    counts = manifest.counts(hold_out)[0]
    if not classes:
        return sum(counts)
    named = set(named_classes(manifest))
    rows = zip(manifest.classes, counts, class_places(manifest.classes, classes), strict=True)
    return sum(count for name, count, place in rows if place >= 0 or name not in named)


def _withheld(summary: ColumnSummary, inputs: np.ndarray, place: int) -> ColumnSummary:
    if not summary.mean:
        return summary
    values = np.array(inputs[:, place])
    values = values[~np.isnan(values)]
    usual = np.sort(values)[len(values) // 2]
    alike = int((values == usual).sum())
    if len(values) - alike >= FEW or len(values) == alike >= FEW:
        return summary
    mean = (float(usual),) * (summary.kind in NUMERIC and alike >= FEW)
    return summary.model_copy(
        update={"mean": mean, "variance": (0.0,) * len(mean), "sizes": (0, 0, 0, 0)}
    )
