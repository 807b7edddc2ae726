"""One schema for a federation, from its holders' manifests. No row is pooled."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fpin_core.base.errors import FpinError, listed
from fpin_core.config.groups import DataSettings
from fpin_core.config.settings import names_in
from fpin_core.data.labels import FEWEST_VALUES, agreed_objective
from fpin_core.data.layout import parts_of
from fpin_core.data.reading import Entry, Reading, agreed_format, same_kind
from fpin_core.data.schema import (
    ENCODED,
    FEATURES,
    FEW,
    LARGEST_VALUE,
    MOST_CATEGORIES,
    Amount,
    Column,
    ColumnSummary,
    Manifest,
    Schema,
    feature_order,
)
from fpin_core.data.spelling import (
    answer_key,
    class_places,
    fold,
    heading,
    keys_of,
    missing_labels,
    ordered_classes,
    told_by_case,
    united,
)
from mechanism.arrays import Floats

UNEVEN = 0.6  # of all samples, in the commonest class. Past it, guessing that class looks good
FAR = 10  # times the spread
SKEWED = 4  # the root mean square over the geometric mean. An exponential distribution has 2.5
OTHER_SIGN = 0.05  # of skewed amounts, such as refunds. With more, no logarithm can model them
MOSTLY_SMALL = 1.5  # the spread over the mean, as of claims that are mostly 0
AMOUNTS_GAIN = 0.25  # a squared error bends far more sharply than a class's loss
_FIXED_SCALING = {"weekday": (1 / 7, math.sqrt(6) / 7)}
Moments = tuple[int, Sequence[float], Sequence[float]]  # a count, means and variances


def agree(
    manifests: Sequence[Manifest], settings: DataSettings | None = None, own: Manifest | None = None
) -> Schema:
    """The schema of the commonest kind of data. The server's `own` test data comes first."""
    common = _form(own) if own else Counter(map(_form, manifests)).most_common(1)[0][0]
    alike = [manifest for manifest in manifests if _form(manifest) == common]
    leading = [own] if own else alike
    given = Reading.given(settings) if settings else Reading()
    amount = _amount(alike, own) if leading[0].amount else None
    names = () if amount else _class_names(settings, given, leading)
    layout = _table(alike or leading, own, given) if leading[0].columns else _arrays(leading)
    if any(column.kind in ENCODED for column in layout.get("columns", ())):
        layout["scale"] = [
            scale / _head_gain(len(names), *layout["shape"]) for scale in layout["scale"]
        ]
    uneven = not amount and _uneven(alike or leading, names)
    return Schema(classes=names, uneven=uneven, amount=amount, **layout)


def objective_among(manifests: Sequence[Manifest], own: Manifest | None) -> str:
    """The server's `own` test data decides, unless it has many classes, which may be amounts."""
    if own and len(own.classes) < FEWEST_VALUES:
        return own.objective
    holders = [*manifests, *filter(None, [own])]
    return agreed_objective([(bool(each.amount), each.samples) for each in holders])


def _class_names(
    settings: DataSettings | None, given: Reading, leading: Sequence[Manifest]
) -> tuple[str, ...]:
    names = (
        tuple(names_in(settings.classes) if settings else ()) or given.classes or _classes(leading)
    )
    apart = told_by_case(names)
    if len({name if name in apart else fold(name) for name in names}) < len(names):
        raise FpinError(f"classes names a class twice: {', '.join(names)}.")
    if len(names) < 2:
        raise FpinError(
            f"A model needs two classes or more, but there is only {list(names)}. "
            f"If one is called NA, or no node has {FEW} rows of it, list them all in classes."
        )
    return names


def _amount(manifests: Sequence[Manifest], own: Manifest | None) -> Amount:
    """The limits leave room for any value that `FEW` rows could hold, given the spread."""
    every = [each.amount for each in [own, *manifests] if each and each.amount]
    known = [each for each in every if each.mean]
    rows, format = sum(each.filled for each in every), agreed_format(every, every[0].name)
    if own and own.amount and own.amount.mean and _typical(own.amount, known[1:]):
        known = known[:1]
    moments = [(each.filled, each.mean, each.variance) for each in known]
    [mean], [spread] = _pooled(moments or [(1, [0], [0])])
    if not spread:
        raise FpinError(
            f"{format.name} is the same in all rows but a few, so there is nothing to learn."
        )
    counts, shares = np.array([each.sizes[:2] for each in known]).T
    negative = np.average(shares, weights=counts) if counts.sum() else 0.5
    reach = spread * max(FAR, math.sqrt(rows / FEW))
    one_sign = (negative if mean > 0 else 1 - negative) <= OTHER_SIGN and mean != 0
    has_tail = _scaling(known, mean, spread)[0] or spread > MOSTLY_SMALL * abs(mean)
    skewed = bool(one_sign and has_tail)
    low = 0 if negative == 0 or (skewed and mean > 0) else mean - reach
    high = 0 if negative == 1 or (skewed and mean < 0) else mean + reach
    return Amount(**format.model_dump(), mean=mean, scale=spread, limits=(low, high), skewed=skewed)


def _head_gain(classes: int, inputs: int) -> float:
    """How much larger a head's inputs are made, so that one learning rate suits any head.

    A class's weights learn from its own share of each batch, and a step moves the logits in
    proportion to the number of inputs. The default rate suits 10 classes and 384 inputs.
    """
    gain = math.sqrt(max(classes / 10, 1) * min(384 / inputs, 1))
    return gain if classes else gain * AMOUNTS_GAIN


def _form(manifest: Manifest) -> object:
    return (
        "table" if manifest.columns else (manifest.shape, frozenset(map(fold, manifest.features)))
    )


def _classes(manifests: Sequence[Manifest]) -> tuple[str, ...]:
    """A full stop makes no other class, as one file of a pair often has it."""
    names = {name for manifest in manifests for name in manifest.classes}
    names -= {name for name in names if name.endswith(".") and name[:-1] in names}
    apart = {name for manifest in manifests for name in told_by_case(manifest.classes)}
    return ordered_classes(names - missing_labels(names) if manifests[0].columns else names, apart)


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


def _table(manifests: Sequence[Manifest], own: Manifest | None, given: Reading) -> dict[str, Any]:
    """A column is used if most nodes have it, and the server's test data does."""
    every = [*filter(None, [own]), *manifests]
    names, places = united(([each.name for each in m.columns] for m in every), heading)
    holders: dict[int, list[tuple[ColumnSummary, int]]] = defaultdict(list)
    for manifest, own_places in zip(manifests, places[bool(own) :], strict=True):
        for place, summary in zip(own_places, manifest.columns, strict=True):
            holders[place].append((summary, manifest.samples))
    columns, features, means, scales = [], list[str](), list[float](), list[float]()
    keys = names if manifests[0].features else keys_of(names)  # a task's own names are kept
    for place, entry in enumerate(given.entries_for(names)[: len(own.columns) if own else None]):
        if 2 * len(holders[place]) > len(manifests):
            column, mean, scale = _column(
                holders[place], own.columns[place] if own else None, entry
            )
            parts = parts_of(column) if mean or column.categories else []
            fixed = [_FIXED_SCALING.get(step, (0.0, 1.0)) for _, step, _ in parts[len(mean) :]]
            columns.append(column.model_copy(update={"width": len(parts)}))
            features += [keys[place] + ending for ending, *_ in parts]
            means += mean + [centre for centre, _ in fixed]
            scales += scale + [spread for _, spread in fixed]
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


def _column(
    holders: Sequence[tuple[ColumnSummary, int]], own: ColumnSummary | None, given: Entry | None
) -> tuple[Column, list[float], list[float]]:
    """With the mean and the scale of its first inputs. The others need no data for theirs."""
    summaries = [summary for summary, _ in holders]
    format = agreed_format(summaries, (own or summaries[0]).name)
    if format.kind == "unread" and own:
        format = agreed_format([own, *summaries], own.name)
    column = Column(**(own.spelling if own else {}) | format.model_dump(exclude_defaults=True))
    if (kind := column.kind) == "category":
        names = given.categories if given and given.categories else _categories(summaries)
        return column.model_copy(update={"categories": names}), [], []
    known = [each for each in summaries if each.mean and same_kind(each.kind, kind)]
    if not (known := known or [each for each in [own] if each and each.mean and each.kind == kind]):
        return column.model_copy(update={"kind": "empty" if kind in FEATURES else kind}), [], []
    width = Counter(len(each.mean) for each in known).most_common(1)[0][0]
    known = [each for each in known if len(each.mean) == width]
    hours = any(each.has_hours for each in known)
    if own and len(own.mean) == width and _typical(own, known):
        known = [own]
    mean, spread = _pooled([(each.filled, each.mean, each.variance) for each in known])
    if kind in ENCODED:
        return column.model_copy(update={"width": width}), mean.tolist(), _encoded_scale(spread)
    knee, centre, scale, reach = _scaling(known, float(mean[0]), float(spread[0]))
    blanks = sum(max(rows - each.filled, 0) for each, rows in holders)
    found = {
        "fill": centre,
        "knee": knee,
        "limits": (centre - reach, centre + reach) if scale else column.limits,
        "constant": not scale,
        "marks_blanks": blanks >= FEW or not all(same_kind(each.kind, kind) for each in summaries),
        "has_weekday": kind == "date" and bool(scale),
        "has_hours": hours,
    }
    return column.model_copy(update=found), [centre], [scale or 1.0]


def _scaling(
    known: Sequence[ColumnSummary], mean: float, spread: float
) -> tuple[float, float, float, float]:
    """The knee, if the amounts are skewed; then their centre, their scale and how far they reach.

    Past the knee, asinh is a logarithm. Where most values are 0, the others lie many scales out.
    """
    counts, negative, logs, variances = np.array([each.sizes for each in known]).T
    if not (share := min(counts.sum() / max(sum(each.filled for each in known), 1), 1)):
        return 0.0, mean, spread, LARGEST_VALUE
    [log], [deviation] = _pooled(
        [(int(n), [m], [v]) for n, m, v in zip(counts, logs, np.abs(variances), strict=True)]
    )
    knee = 0.0
    if (
        math.log(math.hypot(mean, spread) / math.sqrt(share) + 1e-300) > math.log(SKEWED) + log
        and deviation
    ):
        knee, typical = math.exp(max(log - 2 * deviation, -60)), 2 * deviation + math.log(2)
        mean = share * typical * (1 - 2 * np.average(negative, weights=counts))
        spread = math.sqrt(share * (typical**2 + deviation**2) - mean**2)
    return knee, float(mean), spread, min(FAR * spread / math.sqrt(share), LARGEST_VALUE)


def _typical(own: ColumnSummary, nodes: Sequence[ColumnSummary]) -> bool:
    """The server's own scaling, which no node can skew, unless most nodes' values are far off."""
    spread = np.sum(own.variance)
    if not spread:
        return False
    ratios = [(np.sum(n.variance) + np.sum(np.subtract(n.mean, own.mean) ** 2)) for n in nodes]
    return bool(2 * np.sum(np.array(ratios) > FAR**2 * spread) <= len(nodes))


def _categories(summaries: Sequence[ColumnSummary]) -> tuple[str, ...]:
    """Those that most holders name come first, so that one node cannot crowd the rest out."""
    names, places = united((list(each.categories) for each in summaries), answer_key)
    votes = np.zeros((len(names), 2))
    for summary, own in zip(summaries, places, strict=True):
        votes[own] += np.reshape([(1, count) for count in summary.categories.values()], (-1, 2))
    commonest = sorted(range(len(names)), key=lambda n: (*-votes[n], names[n]))[:MOST_CATEGORIES]
    return tuple(sorted((names[n] for n in commonest), key=lambda name: (fold(name), name)))


def _encoded_scale(spread: Floats) -> list[float]:
    """Some of an encoder's dimensions are constant but for rounding, which must not be enlarged."""
    return list(np.maximum(spread, np.sqrt(np.mean(spread**2)) / 10 or 1).tolist())
