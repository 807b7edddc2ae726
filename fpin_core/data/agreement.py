"""One schema for a federation, from its holders' manifests. No row is pooled."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fpin_core.base.errors import FpinError, listed
from fpin_core.data.schema import (
    ENCODED,
    FEW,
    MOST_CATEGORIES,
    NUMERIC,
    Column,
    ColumnSummary,
    Kind,
    Manifest,
    Schema,
    class_places,
    feature_order,
)
from fpin_core.data.spelling import (
    fold,
    heading,
    missing_labels,
    number_in,
    ordered_classes,
    value_key,
)
from mechanism.arrays import Floats

UNEVEN = 0.6  # of all samples, in the commonest class. Past it, guessing that class looks good
FAR = 10  # times the spread
Moments = tuple[int, Sequence[float], Sequence[float]]  # a count, means and variances


def agree(
    manifests: Sequence[Manifest], classes: Sequence[str] = (), own: Manifest | None = None
) -> Schema:
    """The schema of the commonest kind of data. The server's `own` test data comes first."""
    common = _form(own) if own else Counter(map(_form, manifests)).most_common(1)[0][0]
    alike = [manifest for manifest in manifests if _form(manifest) == common]
    leading = [own] if own else alike
    names = tuple(classes) or _classes(leading)
    if len(set(map(fold, names))) < len(names):
        raise FpinError(f"classes names a class twice: {', '.join(names)}.")
    if len(names) < 2:
        raise FpinError(
            f"A model needs two classes or more, but there is only {list(names)}. "
            f"If one is called NA, or no node has {FEW} rows of it, list them all in classes."
        )
    layout = _table(alike or leading, own) if leading[0].columns else _arrays(leading)
    if any(column.kind in ENCODED for column in layout.get("columns", ())):
        layout["scale"] = [
            scale / _head_gain(len(names), *layout["shape"]) for scale in layout["scale"]
        ]
    return Schema(classes=names, uneven=_uneven(alike or leading, names), **layout)


def agreed_kind(kinds: Iterable[Kind]) -> Kind:
    """What most holders make of a column. A tie goes to the kind that can hold the other."""
    votes = Counter(kinds)
    if votes["number"]:
        votes["number"] += votes.pop("true/false", 0)
    order = ("identifier", "second label", "date", "category")
    rank = {kind: len(order) - place for place, kind in enumerate(order)}
    return max(votes, key=lambda kind: (kind != "empty", votes[kind], rank.get(kind, 0)))


def _head_gain(classes: int, inputs: int) -> float:
    """How much larger a head's inputs are made, so that one learning rate suits any head.

    A class's weights learn from its own share of each batch, and a step moves the logits in
    proportion to the number of inputs. The default rate suits 10 classes and 384 inputs.
    """
    return math.sqrt(max(classes / 10, 1) * min(384 / inputs, 1))


def _form(manifest: Manifest) -> object:
    return (
        "table" if manifest.columns else (manifest.shape, frozenset(map(fold, manifest.features)))
    )


def _classes(manifests: Sequence[Manifest]) -> tuple[str, ...]:
    names = {name for manifest in manifests for name in manifest.classes}
    return ordered_classes(names - missing_labels(names) if manifests[0].columns else names)


def _uneven(manifests: Sequence[Manifest], classes: Sequence[str]) -> bool:
    counts = np.zeros(len(classes) + 1)
    for manifest in manifests:
        places = class_places(manifest.classes, classes)
        np.add.at(counts, places, np.add(*manifest.counts(hold_out=True)))
    return bool(counts[:-1].max() > UNEVEN * counts[:-1].sum())


def _pooled(holders: Sequence[Moments]) -> tuple[Floats, Floats]:
    """The mean and the standard deviation; the latter is 0 for a constant."""
    sizes, means, within = (np.array(each) for each in zip(*holders, strict=True))
    mean = np.average(means, axis=0, weights=sizes.clip(1))
    spread = np.sqrt(np.average(within + (means - mean) ** 2, axis=0, weights=sizes.clip(1)))
    return mean, np.where(spread <= 1e-7 * np.abs(mean), 0, spread)


def _arrays(manifests: Sequence[Manifest]) -> dict[str, Any]:
    features, holders = manifests[0].features, list[Moments]()
    for each in manifests:
        order = feature_order(each.features, features, "A node") or range(len(each.mean))
        means, variances = ([moment[n] for n in order] for moment in (each.mean, each.variance))
        holders.append((each.samples, means, variances))
    mean, spread = _pooled(holders)
    return {
        "shape": manifests[0].shape,
        "features": features,
        "mean": mean.tolist(),
        "scale": np.where(spread, spread, 1).tolist(),
    }


def _table(manifests: Sequence[Manifest], own: Manifest | None) -> dict[str, Any]:
    """A column is used if most nodes have it, and the server's test data does."""
    holders: dict[str, list[tuple[ColumnSummary, int]]] = defaultdict(list)
    for manifest in manifests:
        for key, summary in {heading(each.name): each for each in manifest.columns}.items():
            holders[key].append((summary, manifest.samples))
    ours = {heading(each.name): each for each in own.columns} if own else {}
    columns, features, means, scales = [], [], [], []
    names = set(manifests[0].features)  # a task's own names are kept as they are
    for key in ours or holders:
        if 2 * len(holders[key]) <= len(manifests):
            continue
        column, mean, scale = _column(holders[key], ours.get(key))
        columns.append(column)
        features += _feature_names(column, column.name if column.name in names else key)
        means += mean
        scales += scale
    if not features:
        reasons = [f"{column.name} ({column.kind})" for column in columns] or ["none is shared"]
        raise FpinError(
            f"No column can be a feature: {listed(reasons)}. A column of text needs encoder and "
            f"text-columns, and a category needs values that {FEW} rows of one site share."
        )
    shape = (len(features),)
    return {
        "shape": shape,
        "features": features,
        "mean": means,
        "scale": scales,
        "columns": columns,
    }


def _feature_names(column: Column, key: str) -> list[str]:
    if column.kind == "category":
        return [f"{key} = {name}" for name in column.categories]
    if column.kind in ENCODED:
        return [f"{key} {number}" for number in range(column.width)]
    return [key, f"{key} is blank"][: column.width]


def _column(
    holders: Sequence[tuple[ColumnSummary, int]], own: ColumnSummary | None
) -> tuple[Column, list[float], list[float]]:
    """With the mean and the scale of each of its inputs."""
    summaries = [summary for summary, _ in holders]
    kind, name = agreed_kind(each.kind for each in summaries), (own or summaries[0]).name
    if kind == "category":
        names = _categories(summaries)
        column = Column(name=name, kind=kind, width=len(names), categories=names)
        return column, [0.0] * len(names), [1.0] * len(names)
    known = [each for each in summaries if each.mean and agreed_kind([each.kind, kind]) == kind]
    if kind not in (*NUMERIC, *ENCODED) or not known:
        return Column(name=name, kind="empty" if kind in (*NUMERIC, *ENCODED) else kind), [], []
    width = Counter(len(each.mean) for each in known).most_common(1)[0][0]
    known = [each for each in known if len(each.mean) == width]
    if own and len(own.mean) == width and _typical(own, known):
        known = [own]
    mean, spread = _pooled([(each.filled, each.mean, each.variance) for each in known])
    if kind in ENCODED:
        return Column(name=name, kind=kind, width=width), mean.tolist(), _encoded_scale(spread)
    marks = sum(_blanks(*holder) for holder in holders) >= FEW
    column = Column(
        name=name,
        kind=kind,
        width=1 + marks,
        fill=mean[0],
        constant=not spread[0],
        marks_blanks=marks,
    )
    return column, [mean[0], 0.0][: 1 + marks], [spread[0] or 1.0, 1.0][: 1 + marks]


def _blanks(summary: ColumnSummary, rows: int) -> int:
    """In a column of numbers, a holder's words are blanks too."""
    words = [n for name, n in summary.categories.items() if number_in(value_key(name)) is None]
    return max(rows - summary.filled, 0) + sum(words)


def _typical(own: ColumnSummary, nodes: Sequence[ColumnSummary]) -> bool:
    """The server's own scaling, which no node can skew, unless most nodes' values are far off."""
    spread = np.sum(own.variance)
    if not spread:
        return False
    ratios = [(np.sum(n.variance) + np.sum(np.subtract(n.mean, own.mean) ** 2)) for n in nodes]
    return bool(2 * np.sum(np.array(ratios) > FAR**2 * spread) <= len(nodes))


def _categories(summaries: Sequence[ColumnSummary]) -> tuple[str, ...]:
    """Those that most holders name come first, so that one node cannot crowd the rest out."""
    names: dict[str, str] = {}
    votes: dict[str, Floats] = defaultdict(lambda: np.zeros(2))
    for summary in summaries:
        for key, (name, count) in {value_key(c[0]): c for c in summary.categories.items()}.items():
            names.setdefault(key, name)
            votes[key] += 1, count
    commonest = sorted(names, key=lambda key: (*-votes[key], key))[:MOST_CATEGORIES]
    return tuple(names[key] for key in sorted(commonest))


def _encoded_scale(spread: Floats) -> list[float]:
    """Some of an encoder's dimensions are constant but for rounding, which must not be enlarged."""
    return list(np.maximum(spread, np.sqrt(np.mean(spread**2)) / 10 or 1).tolist())
