"""Whether one holder's columns give the label away, as no real measure does."""

from collections.abc import Sequence

import numpy as np

from fpin_core.data.data import StoredColumn
from fpin_core.data.schema import FEW, NUMERIC
from mechanism.arrays import Floats, Indices
from mechanism.ranks import rank_correlation

FEWEST_ERRORS = 15  # of always guessing. With fewer, a column can do without any by luck
NEARLY_A_COPY, NEARLY_A_THRESHOLD = 0.03, 0.01  # of those errors. The iris's petals leave 0.06
FEWEST_FOR_A_THRESHOLD = 50  # of those errors. A measure that leaves 0.06 may show none in fewer
FEWEST_AMOUNTS = 50  # rows, beyond one for each column
EXACTLY = 0.003  # of the amounts' spread: what a formula leaves after rounding
MOST_TERMS = 200  # columns among which a formula is looked for


def leaks(held: Sequence[StoredColumn], rows: np.ndarray, labels: np.ndarray) -> list[str]:
    """For each column: "values", "blanks", "with others", or nothing."""
    columns = zip(held, rows.T, strict=True)
    if labels.dtype.kind != "f":
        return [_tells_the_class(column, values, labels) for column, values in columns]
    if len(labels) < FEWEST_AMOUNTS or not np.ptp(labels):
        return [""] * len(held)
    found = [_tells_the_amount(column, values, labels) for column, values in columns]
    places = [n for n, each in enumerate(held) if each.kind == "number" and not found[n]]
    places = places[: min(MOST_TERMS, len(labels) - FEWEST_AMOUNTS)]
    for term in _formula(np.nan_to_num(rows[:, places].astype(float)), labels):
        found[places[term]] = "with others"
    return found


def _tells_the_amount(held: StoredColumn, values: np.ndarray, amounts: Floats) -> str:
    """It is blank just where the amount is 0, or has the amounts' order, or names their bands."""
    if _tells_the_class(held, values, (amounts != 0).astype(np.intp)) == "blanks":
        return "blanks"
    filled = ~np.isnan(values)
    values, amounts = values[filled], amounts[filled]
    if len(values) < FEWEST_AMOUNTS or held.kind not in ("number", "category"):
        return ""
    kinds, turns = len(np.unique(values)), np.diff(values[np.argsort(amounts, kind="stable")])
    if 2 < kinds <= len(values) / FEW and np.count_nonzero(turns) < kinds:
        return "values"
    some = amounts != 0  # or their ties would be all of the order
    if held.kind != "number" or some.sum() < FEWEST_AMOUNTS:
        return ""
    return "values" * (1 - rank_correlation(values[some], amounts[some]) ** 2 < NEARLY_A_COPY**2)


def _formula(columns: Floats, amounts: Floats) -> list[int]:
    """The columns whose weighted sum or product is the amount, in all rows but a few slips."""
    if (positive := amounts > 0).sum() < columns.shape[1] + FEWEST_AMOUNTS:
        return _terms(columns, amounts)
    logs = np.log(np.abs(columns[positive]).clip(1e-30))
    return _terms(columns, amounts) or _terms(logs, np.log(amounts[positive]))


def _terms(columns: Floats, amounts: Floats) -> list[int]:
    inputs = np.c_[(columns - columns.mean(0)) / columns.std(0).clip(1e-30), np.ones(len(amounts))]
    kept = np.ones(len(amounts), bool)
    for _ in range(3):
        factors = np.linalg.lstsq(inputs[kept], amounts[kept], rcond=1e-6)[0]
        misses = np.abs(inputs @ factors - amounts)
        kept = misses <= np.quantile(misses, 1 - NEARLY_A_COPY)
    spread = np.abs(amounts[kept] - np.median(amounts)).mean()
    if not misses[kept].mean() < EXACTLY * spread:
        return []
    return list(np.flatnonzero(np.abs(factors[:-1]) > NEARLY_A_COPY * spread).tolist())


def _tells_the_class(held: StoredColumn, values: np.ndarray, labels: Indices) -> str:
    """A rule's errors are those that it would make on a row that it has not seen."""
    totals = np.bincount(labels)
    if (
        held.kind not in (*NUMERIC, "category")
        or (guessing := len(labels) - totals.max(initial=0)) < FEWEST_ERRORS
    ):
        return ""
    among = np.bincount(labels, blank := np.isnan(values))
    errors = np.minimum(
        totals + blank.sum() - 2 * among, len(labels) - totals - blank.sum() + 2 * among
    )
    rarer = np.minimum(totals, len(labels) - totals)
    if ((rarer >= FEWEST_ERRORS) & (errors <= NEARLY_A_COPY * rarer)).any():
        return "blanks"
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    pairs, counts = np.unique(codes * len(totals) + labels, return_counts=True)
    best = np.lexsort([counts, pairs // len(totals)])[
        np.bincount(pairs // len(totals)).cumsum() - 1
    ]
    mixed = len(labels) - counts[best].sum()
    turns = np.count_nonzero(np.diff(pairs[best] % len(totals)))
    as_names = mixed + (sizes == 1).sum() * guessing / len(labels) <= NEARLY_A_COPY * guessing
    in_order = mixed + max(turns - np.count_nonzero(totals) + 1, 0) <= NEARLY_A_THRESHOLD * guessing
    in_order &= held.kind != "category" and guessing >= FEWEST_FOR_A_THRESHOLD
    return "values" if as_names or in_order else ""
