"""Which samples are held out for testing, so that the score is one that new samples will give."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fpin_core.base.machine import on_all_cores
from fpin_core.config.groups import DataSettings
from fpin_core.config.settings import names_in
from fpin_core.data.data import Coded, Data, StoredColumn
from fpin_core.data.findings import Finding
from fpin_core.data.schema import ENCODED, FEATURES, NUMERIC
from fpin_core.data.spelling import column_places
from mechanism.arrays import Indices

EVERY = 4  # one in so many is held out
FEWEST_GROUPS = 12  # fewer patterns of values are a table's cases, and not copies of its rows
FAR_WORSE = 0.1  # in balanced accuracy
SAMPLE = 20_000  # rows, which are enough to judge a column by
_PROBE, _NEIGHBOURS = 2000, 10  # rows, and how many vote on each
_BLOCK = 2**15  # rows, which stay in the processor's cache
_ODD = np.uint64(0x9E3779B97F4A7C15)
_LIKE_A_PERSON = (
    "Each {} has one label, as a person might, so the rows that share it stay on one side of the "
    "split. If it is a feature like any other, list it in trust-columns."
)
_DRIFTS = (
    "The latest rows by {} are far harder to predict than others, so they are the test samples. "
    "To test on any rows, list it in trust-columns."
)


class Split(NamedTuple):
    """`order` is that of the rows by their content. `groups` numbers those that stay together."""

    held_out: np.ndarray
    order: Indices
    groups: Indices | None
    findings: list[Finding]
    drifting: int = -1  # the date that made the latest rows the test samples
    spells: Indices | None = None


def split_table(data: Data, labels: Indices, settings: DataSettings) -> Split:
    """No order of the rows changes it."""
    inputs, held, findings = data.inputs, data.held(), []
    keys = row_keys(
        [inputs[:, n] for n, each in enumerate(held) if each.kind in FEATURES] or [labels]
    )
    sites = [] if data.clients is None else [Coded.of(data.clients).codes]
    order = np.argsort(row_keys([labels, *sites], keys))
    first = order[:SAMPLE]
    some, some_labels, groups = inputs[first], labels[first], data.groups
    trusted = column_places(names_in(settings.trust_columns), [each.name for each in held])
    judged = {place: column for place, column in enumerate(held) if place not in trusted}
    alike = copies(keys, some, held)
    distinct = slice(None) if alike is None else np.unique(keys[first], return_index=True)[1]
    for place, column in judged.items():
        could_be = groups is None and column.kind in ("number", "category")
        if could_be and one_label_each(some[distinct, place], some_labels[distinct]):
            values = inputs[:, place]
            groups = np.where(np.isnan(values), 0, row_keys([values]) | np.uint64(1))
            findings.append(Finding(_LIKE_A_PERSON.format(column.name)))
    asked = groups if settings.group_column else None
    groups = numbered(groups, alike)
    if data.held_out is not None:
        return Split(np.asarray(data.held_out, bool), order, groups, [])
    if data.times is not None:
        together = numbered(asked, alike)
        return Split(
            latest(data.times, together), order, together, [], -1, spells(data.times, labels, order)
        )
    some_groups = None if groups is None else groups[first]
    for place, column in judged.items():
        is_date = column.kind == "date" and np.isnan(some[:, place]).mean() < 1 / EVERY
        if is_date and drifts(some, some_labels, held, place, some_groups):
            findings.append(Finding(_DRIFTS.format(column.name)))
            times = np.nan_to_num(inputs[:, place], nan=-np.inf)
            lasting = spells(times, labels, order)
            return Split(latest(times, groups), order, groups, findings, place, lasting)
    return Split(by_class(labels, order, groups), order, groups, findings)


def row_keys(columns: Sequence[np.ndarray], start: np.ndarray | None = None) -> np.ndarray:
    """A hash of each row's numbers, which is the same in every release and on every machine."""
    keys = np.zeros(len(columns[0]), np.uint64) if start is None else start.copy()

    def mix(start: int) -> None:
        part = keys[rows := slice(start, start + _BLOCK)]
        for column in columns:
            plain = np.fmin(np.add(column[rows], 0, dtype=np.float32), np.inf)  # one 0, one NaN
            part += plain.view(np.uint32)
            part *= _ODD
            part ^= part >> np.uint64(29)

    on_all_cores(mix, range(0, len(keys), _BLOCK))
    return keys


def by_class(labels: Indices, order: Indices, groups: Indices | None) -> np.ndarray:
    """The same share of each class, whatever the run's seed. A group goes as its first sample."""
    if groups is not None:
        order = order[np.sort(np.unique(groups[order], return_index=True)[1])]
    held = np.zeros(len(labels), dtype=bool)
    held[order[np.argsort(labels[order], kind="stable")[EVERY - 1 :: EVERY]]] = True
    return held if groups is None else np.isin(groups, groups[held])


def latest(times: np.ndarray, groups: Indices | None) -> np.ndarray:
    """Rows of one moment stay together, and a group goes by its first."""
    if groups is not None:
        np.minimum.at(first := np.full(groups.max() + 1, np.inf), groups, times)
        times = first[groups]
    cut = np.quantile(times, 1 - 1 / EVERY, method="higher")
    nearest = min(
        (times >= cut, times > cut),
        key=lambda held: abs(held.mean() - 1 / EVERY) + (held.all() == held.any()),
    )
    return np.asarray(nearest)


def spells(times: np.ndarray, labels: Indices, order: Indices) -> Indices | None:
    """A number for each stretch of time with one label, if labels last. It is one piece of luck."""
    in_time = order[np.argsort(times[order], kind="stable")]
    turns = np.diff(labels[in_time], prepend=-1) != 0
    if 2 * turns.mean() > 1 - np.square(np.bincount(labels) / len(labels)).sum():
        return None
    return np.asarray(turns.cumsum()[np.argsort(in_time)])


def numbered(*links: np.ndarray | None) -> Indices | None:
    """A number for each set of samples that any key in `links` ties together. 0 ties none."""
    groups = None
    for keys in (keys for keys in links if keys is not None):
        if not (np.diff(ordered := np.sort(keys[keys != 0])) == 0).any() or not len(ordered):
            continue
        own = np.where(
            keys == 0, len(keys) + np.arange(len(keys)), np.unique(keys, return_inverse=True)[1]
        )
        if groups is not None:
            from scipy.sparse import coo_array, csgraph

            size = 4 * len(keys)
            ties = coo_array((np.ones(len(keys)), (groups, own + size // 2)), (size, size))
            own = csgraph.connected_components(ties, directed=False)[1][groups]
        groups = np.unique(own, return_inverse=True)[1]
    return groups


def copies(keys: np.ndarray, some: np.ndarray, held: Sequence[StoredColumn]) -> np.ndarray | None:
    """The `keys`, unless the columns are so coarse that rows are alike by chance."""
    chance = float(len(keys))
    for column, values in zip(held, some.T, strict=True):
        if column.kind in FEATURES and chance > 1e-3:
            counts = np.unique(values, return_counts=True)[1]
            chance *= 0 if column.kind in ENCODED else np.square(counts / len(values)).sum()
    varied = len(np.unique(keys[:: len(keys) // 10**4 + 1])) > FEWEST_GROUPS
    return keys if chance < 0.1 and varied else None


def one_label_each(values: np.ndarray, labels: Indices) -> bool:
    """Whether many values recur, each with one label, as people do under any heading."""
    if ((values := values[(filled := ~np.isnan(values))]) % 1).any():
        return False
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    shares = np.bincount(labels[filled]) / max(len(values), 1)
    if len(sizes) <= max(20, 3 * len(shares)) or len(shares) > 100:
        return False
    by_chance = (1 - (1 - shares) ** sizes[:, None]).sum() - len(sizes)
    more = np.bincount(np.unique(codes * len(shares) + labels[filled]) // len(shares)) - 1
    in_mixed = sizes[more > 0].sum() / len(values)  # such as an amount that is mostly 0
    return bool(by_chance >= 15 and more.sum() <= by_chance / 20 and in_mixed <= 0.05)


def drifts(
    rows: np.ndarray,
    labels: Indices,
    held: Sequence[StoredColumn],
    when: int,
    groups: Indices | None,
) -> bool:
    """Whether the nearest rows tell the latest rows' labels far worse than they tell others'."""
    rows, labels, groups = (
        rows[:_PROBE],
        labels[:_PROBE],
        None if groups is None else groups[:_PROBE],
    )
    parts = []
    for column, values in zip(held, rows.T.astype(float), strict=True):
        if column.kind in NUMERIC and np.isfinite(values).any():
            scaled = (values - np.nanmean(values)) / (np.nanstd(values) or 1)
            parts.append(np.nan_to_num(scaled).clip(-3, 3)[:, None])
        elif column.kind == "category":
            parts.append(values[:, None] == np.unique(values)[:30])
    points = np.hstack(parts, dtype=np.float32)

    def score(test: np.ndarray) -> tuple[float, float]:
        """The balanced accuracy, with its variance."""
        known, answers, truth = points[~test], labels[~test], labels[test]
        if min(len(known), len(truth)) < 4 * _NEIGHBOURS:
            return np.nan, np.nan
        far = np.square(known).sum(axis=1) - 2 * points[test] @ known.T
        nearest = answers[np.argpartition(far, _NEIGHBOURS)[:, :_NEIGHBOURS]]
        sizes = np.bincount(answers)
        votes = (nearest[:, :, None] == nearest[:, None]).sum(axis=2) / sizes[nearest]
        right = nearest[np.arange(len(truth)), votes.argmax(axis=1)] == truth
        counts = np.bincount(truth)
        counts, hits = counts[counts > 0], np.bincount(truth, right)[counts > 0]
        shares = (hits + 1) / (counts + 2)
        return (hits / counts).mean(), (shares * (1 - shares) / counts).sum() / len(counts) ** 2

    mixed, one = score(by_class(labels, np.arange(len(labels)), groups))
    late, other = score(latest(np.nan_to_num(rows[:, when], nan=-np.inf), groups))
    return bool(mixed - late > max(FAR_WORSE, 3 * np.sqrt(one + other)))
