"""What a column's cells mean: numbers, true or false, dates, categories, or nothing to learn."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fpin_core.data.data import StoredColumn
from fpin_core.data.readers.dates import days_in
from fpin_core.data.readers.numerals import COULD_BE_GROUPED, Ambiguous, parse_number
from fpin_core.data.schema import FEW, Kind
from fpin_core.data.spelling import (
    BLANK_NUMBERS,
    BLANKS,
    LONGEST_NAME,
    is_truth,
    may_name_an_identifier,
    names_an_identifier,
    value_key,
)
from mechanism.arrays import Floats, Indices

MOST_LEVELS = 10_000  # the commonest values that are kept of a column of words
FEW_KINDS = 20  # up to so many numbers beside a word such as "3+" are categories
_ENOUGH_ROWS = 20  # to tell an identifier by its values
_UNIT = re.compile(r"\s?[$€£¥₹%]\s?")


@dataclass(frozen=True)
class Words:
    """A column of text: its distinct `cells` in order, and each row's place among them."""

    cells: pl.Series
    codes: Indices

    @classmethod
    def of(cls, column: pl.Series) -> "Words":
        if column.dtype.is_float():
            column = column.fill_nan(None)
        if column.dtype != pl.Categorical:
            column = column.cast(pl.String).cast(pl.Categorical)
        column = column.fill_null("")
        distinct = column.unique()
        cells = distinct.cast(pl.String).str.strip_chars()
        places = distinct.to_physical().to_numpy()
        ranks = np.zeros(places.max(initial=0) + 1, np.int32)
        ranks[places] = cells.rank("dense").to_numpy() - 1
        return cls(cells.unique().sort(), ranks[column.to_physical().to_numpy()])

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.codes, minlength=len(self.cells))

    def among(self, marks: Iterable[str]) -> np.ndarray:
        return np.asarray(self.cells.str.to_lowercase().is_in(list(marks)).to_numpy())

    def sample(self, most: int = 500) -> list[str]:
        return self.cells.gather_every(len(self.cells) // most + 1).to_list()


@dataclass(frozen=True)
class Reading:
    """A column's `values`. The rows that are `odd` could not be read, for that `reason`."""

    held: StoredColumn
    values: np.ndarray
    odd: np.ndarray | None = None
    reason: str = ""


def read_column(
    name: str, cells: pl.Series | Words, mark: str | None, kind: Kind | None
) -> Reading:
    """As `kind`, or else as what most of its cells are. `mark` is the file's decimal mark."""
    if isinstance(cells, pl.Series):
        values = cells.cast(pl.Float64).to_numpy()
        return _numbers(name, np.where(np.isinf(values), np.nan, values), kind)
    if kind in ("text", "picture"):
        return Reading(StoredColumn(name, kind, cells.cells.to_list()), cells.codes)
    filled = ~cells.among(BLANK_NUMBERS)
    if kind == "category" or not (kind or filled.any()):
        return _categories(name, cells, kind)
    if kind != "date" and all(map(is_truth, cells.cells.filter(filled).head(20))):
        keys = [value_key(cell) if is_truth(cell) else "nan" for cell in cells.cells.head(100)]
        if len(keys) == len(cells.cells) and keys.count("nan") == (~filled).sum():
            return Reading(
                StoredColumn(name, "true/false"), np.array(keys, np.float32)[cells.codes]
            )
    for guess in ("number", "date"):
        if kind in (None, guess) or (kind, guess) == ("true/false", "number"):
            reading = _numeric(name, cells, filled, mark, guess, kind)
            if reading:
                return reading
    return _categories(name, cells, kind)


def _numeric(
    name: str, cells: Words, filled: np.ndarray, mark: str | None, guess: str, kind: Kind | None
) -> Reading | None:
    """None, unless it was asked for or most of the cells are of this kind."""
    try:
        levels = numbers_in(cells.cells, mark) if guess == "number" else days_in(cells.cells)
    except Ambiguous as doubt:
        odd = cells.cells.str.contains(f"^{COULD_BE_GROUPED}$").to_numpy() & (guess == "number")
        rows = (odd if odd.any() else filled)[cells.codes]
        return Reading(StoredColumn(name, "unread"), np.full(len(rows), np.nan), rows, str(doubt))
    read = np.isfinite(levels)
    odd = filled & ~read
    if not kind and odd.any():
        worded, numbered = cells.counts[odd].sum(), cells.counts[read].sum()
        # A word that recurs among few numbers is one more category. One that does not is a slip.
        few = read.sum() <= 2 or (read.sum() <= FEW_KINDS and worded >= FEW)
        if (few and guess == "number") or numbered <= worded or names_an_identifier(name):
            return None
    values = levels[cells.codes]
    held = _numbers(name, values, kind).held if guess == "number" else StoredColumn(name, "date")
    return Reading(held, values, odd[cells.codes], f"which is not a {guess}")


def numbers_in(cells: pl.Series, mark: str | None) -> Floats:
    """NaN where a cell is no number. Polars takes the plain ones, and the rest go one by one."""
    plain = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
    doubtful = cells.str.contains(f"^{COULD_BE_GROUPED}$")
    if mark:
        doubtful &= ~cells.str.contains(mark, literal=True)
    numbers = np.where(np.isfinite(plain) & ~doubtful.to_numpy(), plain, np.nan)
    dressed = cells.str.contains(r"^(?i:true|false|yes|no|[-+−(.,\d\s'’$€£¥₹%)eE]+)$").to_numpy()
    rest = np.flatnonzero(np.isnan(numbers) & dressed)
    texts = cells.gather(rest).to_list()
    units = {unit.strip() for text in texts[:MOST_LEVELS] for unit in _UNIT.findall(text)}
    if len(units) > 1 or ("%" in units and (np.abs(numbers) > 1).any()):
        raise Ambiguous("and other cells have another unit or currency. Give them all in one")
    if (
        texts
        and np.isfinite([_amount(text, mark) for text in texts[:: len(texts) // 50 + 1]]).any()
    ):
        numbers[rest] = [_amount(text, mark) for text in texts]
    return numbers


def _amount(cell: str, mark: str | None) -> float:
    """As a spreadsheet shows it: `$1,200.50`, `12%`, or a loss as `(5)` or `5-`."""
    if is_truth(cell):
        return float(value_key(cell))
    text = re.sub(r"^\((.+)\)$|^(.*\d)-$", r"-\1\2", bare(cell))
    return parse_number(text, mark) / (100 if "%" in cell else 1)


def bare(cell: str) -> str:
    return _UNIT.sub("", cell)


def _numbers(name: str, values: Floats, kind: Kind | None) -> Reading:
    if kind:
        return Reading(StoredColumn(name, "number"), values)
    if np.isnan(values[:100]).all() and np.isnan(values).all():
        return Reading(StoredColumn(name, "empty"), values)
    return Reading(
        StoredColumn(name, "identifier" if _count_rows(name, values) else "number"), values
    )


def _count_rows(name: str, values: Floats) -> bool:
    """Whether numbers only tell rows apart: by their heading, or by being a row number's like."""
    named, hinted, first = names_an_identifier(name), may_name_an_identifier(name), values[:2000]
    if (first % 1 > 0).any() or not (named or hinted or len(np.unique(first)) == len(first)):
        return False
    steps = np.diff(values)
    in_order = len(values) >= 50 and bool((steps >= 0).all() or (steps <= 0).all())
    distinct = (
        np.count_nonzero(steps) + 1 if in_order else len(np.unique(values[np.isfinite(values)]))
    )
    if named or (hinted and in_order):
        return _names_rows(int(distinct), len(values))
    if distinct < max(len(values), _ENOUGH_ROWS):
        return False
    return bool(hinted or in_order or np.ptp(values) < 1.5 * len(values))


def _names_rows(distinct: int, rows: int) -> bool:
    """A `patient_id` with a few visits each does; a `store_id` with a few stores does not."""
    return distinct > rows / 2 or distinct > max(FEW_KINDS, rows / 20)


def _categories(name: str, cells: Words, kind: Kind | None) -> Reading:
    counts = np.where(cells.among(BLANKS), 0, cells.counts)
    places, levels = np.full(len(counts), math.nan, np.float32), dict[str, tuple[int, str]]()
    commonest = np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, np.count_nonzero(counts))]
    for place, cell in zip(commonest.tolist(), cells.cells.gather(commonest), strict=True):
        spelt = " ".join(cell.split())[:LONGEST_NAME]
        places[place] = levels.setdefault(value_key(spelt), (len(levels), spelt))[0]
    names = [spelt for _, spelt in levels.values()]
    distinct, rows = int(np.count_nonzero(counts)), int(counts.sum())
    if not kind and not rows:
        kind = "empty"
    elif not kind and names_an_identifier(name) and _names_rows(distinct, rows):
        kind = "identifier"
    elif not kind and distinct > max(rows / 2, _ENOUGH_ROWS):
        spaced = np.mean([" " in each for each in names]) > 0.5
        kind = "identifier" if distinct > 0.99 * rows and not spaced else "free text"
    return Reading(StoredColumn(name, kind or "category", names), places[cells.codes])
