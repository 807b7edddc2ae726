"""One column's cells: what they seem to be, and what they are under a given format."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from fpin_core.data.readers.dates import OF_EITHER_CENTURY, days_in, times_in
from fpin_core.data.readers.numerals import COULD_BE_GROUPED, CURRENCIES, Twofold, numeral
from fpin_core.data.schema import ENCODED, FEW, NUMERIC, Format, Kind
from fpin_core.data.spelling import (
    AS_DIGITS,
    BLANK_NUMBERS,
    BLANKS,
    LONGEST_NAME,
    names_an_identifier,
    spaced,
)
from mechanism.arrays import Indices

MOST_LEVELS = 10_000  # the commonest values that are kept of a column of words
FEW_KINDS = 20  # up to so many values are a category's, whatever else they look like
_EXACT = 2**24  # float32 tells no larger whole numbers apart

OPEN_NUMBER = (
    "which could have decimals or thousands. Write it without a thousands separator, or give the "
    "column its decimal in the reading"
)
OPEN_DATE = (
    "which could have its day or its month first. Write dates as 2024-01-31, or give the column "
    "its order in the reading"
)
_NOT_A = {
    "date": "which is not a date, or could be of either century",
    "time": "which is not a time",
}


class Values(NamedTuple):
    """With `levels`, the `numbers` are places among those. `odd` marks rows, by what is wrong."""

    numbers: np.ndarray
    levels: list[str] | None = None
    odd: dict[str, np.ndarray] = {}


class Cells:
    """Each distinct cell is read once. A column that its file has typed is not read at all.

    If it is `thorough`, what `read` makes of a number, a date or a time depends on no other cell.
    """

    def __init__(self, name: str, column: pl.Series, thorough: bool = False) -> None:
        self._thorough = thorough
        self.name, self.typed = spaced(name)[:LONGEST_NAME], column.dtype.is_numeric()
        self.is_plain = not (column.dtype.is_nested() or column.dtype == pl.Binary)
        odd = column.dtype.is_float() and not np.isfinite(float(column.sum()))
        self.column = column.set(~column.is_finite(), None) if odd else column

    @property
    def words(self) -> tuple[pl.Series, Indices]:
        """The distinct cells in order, and each row's place among them."""
        return self._distinct[:2]

    @property
    def counts(self) -> Indices:
        """Of the rows that hold each of the `words`."""
        return self._distinct[2]

    @cached_property
    def _distinct(self) -> tuple[pl.Series, Indices, Indices]:
        column = self.column if self.column.dtype == pl.Categorical else self.column.cast(pl.String)
        column = column.cast(pl.Categorical)
        column = column.fill_null("") if column.has_nulls() else column
        codes = column.to_physical().to_numpy().astype(np.intp)
        present = np.flatnonzero(counts := np.bincount(codes))
        cells = pl.Series(present, dtype=pl.UInt32).cat.to(column.dtype).cast(pl.String)
        ranks = np.zeros(len(counts), np.min_scalar_type(-len(counts)))
        ranks[present] = (cells := cells.str.strip_chars()).rank("dense").to_numpy() - 1
        totals = np.bincount(ranks[present], counts[present]).astype(np.intp)
        return cells.unique().sort(), ranks.take(codes), totals

    def among(self, marks: Iterable[str]) -> np.ndarray:
        return np.asarray(self.words[0].str.to_lowercase().is_in(list(marks)).to_numpy())

    @cached_property
    def numerals(self) -> tuple[Twofold, np.ndarray]:
        """With each cell's unit. Polars takes the plain ones, and the rest go one by one."""
        cells = self.words[0].str.to_lowercase().replace(AS_DIGITS)
        point, comma = (
            np.nan_to_num(
                each.cast(pl.Float64, strict=False).to_numpy(),
                nan=np.nan,
                posinf=np.nan,
                neginf=np.nan,
            )
            for each in (cells, cells.str.replace(".", "?", literal=True).str.replace(",", "."))
        )
        grouped = cells.str.contains(f"^{COULD_BE_GROUPED}$").to_numpy()
        point, comma = (
            np.where(grouped & np.isnan(a), np.rint(1000 * b), a)
            for a, b in ((point, comma), (comma, point))
        )
        dressed = cells.str.contains(rf"^[-+−( {CURRENCIES}.,]*\d[^:]{{0,40}}$").to_numpy()
        units = np.full(len(cells), "", object)
        for place in np.flatnonzero(dressed & np.isnan(point) & np.isnan(comma)).tolist():
            point[place], comma[place], units[place] = numeral(cells[place])
        return Twofold({".": point, ",": comma}, self.counts), units

    @cached_property
    def dates(self) -> Twofold:
        return Twofold(days_in(self.words[0], self._thorough), self.counts)

    @cached_property
    def unit(self) -> str:
        """A word counts only if most cells have it: `1O` is a slip, and `12A` is a code."""
        (twofold, units) = (None, np.zeros(0, object)) if self.typed else self.numerals
        rows = Counter[str]()
        for place in np.flatnonzero(units != "").tolist():
            rows[units[place]] += int(self.counts[place])
        if twofold and rows:
            [(unit, count)] = rows.most_common(1)
            apart = self.words[0].filter(units == unit).str.contains(" ").all()
            if (
                unit in f"%{CURRENCIES}"
                or count > (0.4 if apart else 0.9) * self.counts[twofold.readable].sum()
            ):
                return unit
        values = pl.Series(twofold.settled(".")[0]).drop_nans() if twofold else self.column
        return (
            "fraction"
            if all(each.is_between(0, 1).all() for each in (values.head(), values))
            and values.null_count() < len(values)
            else ""
        )

    def kind(self) -> Kind:
        """What most of the cells are. No order of the rows changes it."""
        if self.column.null_count() == len(self.column):
            return "empty"
        if self.typed:
            return self._kind_of_numbers(self.column.drop_nulls())
        cells, filled = self.words[0], ~self.among(BLANK_NUMBERS)
        if filled.any() and (self.among(AS_DIGITS) == filled).all():
            return "true/false"
        if self._mostly(
            self.dates.readable | cells.str.contains(OF_EITHER_CENTURY).to_numpy(), filled, few=0
        ):
            return "date"
        if filled.any() and (np.isfinite(times_in(cells)) == filled).all():
            return "time"
        codes = self.counts[cells.str.contains(r"^(0\d[\d.]*|\d{16,})$").to_numpy()].sum()
        is_code = codes >= min(FEW, self.counts[filled].sum() / 10) > 0
        is_bare = self.unit in ("", "fraction")  # or else another unit is a fault, not a word
        fits = self._with_its_unit(self.unit) if is_bare else self.numerals[0].readable
        if not is_code and self._mostly(fits, filled, FEW_KINDS):
            values = self.numerals[0].settled(".")[0][self.words[1]]
            if (kind := self._kind_of_numbers(pl.Series(values).drop_nans())) != "number" or not (
                names_an_identifier(self.name) and (filled & ~fits).any()
            ):
                return kind
        counts = self.counts[~self.among(BLANKS)]
        if names_an_identifier(self.name) and _names_rows(len(counts), counts.sum()):
            return "identifier"
        if len(counts) > max(counts.sum() / 2, FEW_KINDS):
            return "free text" if 2 * cells.str.contains(" ").sum() > len(cells) else "identifier"
        return "category" if len(counts) else "empty"

    def read(self, format: Format) -> Values:
        if format.kind in ENCODED:
            return Values(self.words[1], self.words[0].to_list())
        if format.kind in ("category", "second label"):
            return self._categories()
        if format.kind not in NUMERIC:
            return Values(np.full(len(self.column), np.nan, np.float32))
        if self.typed and format.kind in ("number", "true/false") and format.unit != "%":
            return Values(self.column.cast(pl.Float64).to_numpy())
        odd: dict[str, np.ndarray] = {}
        if format.kind == "time":
            values = times_in(self.words[0], self._thorough)
        elif format.kind == "date":
            days, at_odds = self.dates.settled(format.order)
            odd[f"but the column has its {format.order}" if format.order else OPEN_DATE] = at_odds
            values = days.astype(np.float32)  # which must not round 23:59 into the next day
            values = np.where(np.floor(values) > days, np.nextafter(values, -np.inf), values)
        else:
            values, at_odds = self.numerals[0].settled(format.decimal)
            mark = f"but the column's decimal mark is {format.decimal!r}"
            odd[mark if format.decimal else OPEN_NUMBER] = at_odds
            other = self.numerals[0].readable & ~self._with_its_unit(format.unit)
            unit = "" if format.unit in ("", "fraction") else f" in {format.unit}"
            odd[f"which is not a number{unit}"] = other
            values = np.where(other, np.nan, values)
        unread = np.isnan(values) & ~self.among(BLANK_NUMBERS) & ~np.any([*odd.values()], axis=0)
        wrong = _NOT_A.get(format.kind, "which is not a number")
        odd[wrong] = unread | odd.get(wrong, False)
        codes = self.words[1]
        return Values(
            values.take(codes), None, {why: at[codes] for why, at in odd.items() if at.any()}
        )

    def _with_its_unit(self, unit: str) -> np.ndarray:
        """Which cells are numbers in `unit`. Beside 12%, a bare 12 could mean two things."""
        twofold, units = self.numerals
        allowed = {"": [*CURRENCIES], "fraction": ["%"]}.get(unit, [unit])
        bare = (units == "") & ~((unit == "%") & (np.abs(twofold.settled(".")[0]) > 1))
        return np.asarray(twofold.readable & (bare | np.isin(units, allowed)))

    def _mostly(self, read: np.ndarray, filled: np.ndarray, few: int) -> bool:
        """A word that recurs among few numbers is one more category. Any other is a slip."""
        worded, numbered = self.counts[filled & ~read].sum(), self.counts[read].sum()
        beside_few = read.sum() <= min(few, 2) or (read.sum() <= few and worded >= FEW)
        return bool(numbered > worded and not (worded and beside_few))

    def _kind_of_numbers(self, values: pl.Series) -> Kind:
        if values.dtype.is_float() and any(
            (each % 1 != 0).any() for each in (values.head(99), values)
        ):
            return "number"
        low, high, rows = np.min(whole := values.to_numpy()).item(), whole.max().item(), len(values)
        distinct = values.n_unique() if high - low > FEW or rows < 2 * FEW else 1
        if names_an_identifier(self.name, distinct > FEW_KINDS) and _names_rows(distinct, rows):
            return "identifier"
        if distinct == rows > FEW_KINDS and low in (0, 1) and high < 1.5 * rows:
            return "identifier"  # a row number
        is_code = low > _EXACT and high < 10 * low and values.n_unique() * FEW <= rows
        return "category" if is_code else "number"

    def _categories(self) -> Values:
        counts = np.where(self.among(BLANKS), 0, self.counts)
        kept = np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, np.count_nonzero(counts))]
        names = [spaced(cell)[:LONGEST_NAME] for cell in self.words[0].gather(kept)]
        levels, places = np.unique(np.array(names, object), return_inverse=True)
        codes = np.full(len(counts), np.nan, np.float32)
        codes[kept] = places
        return Values(codes.take(self.words[1]), levels.tolist())


def _names_rows(distinct: int, rows: int) -> bool:
    """A `patient_id` with a few visits each does; a `store_id` with a few stores does not."""
    return distinct > rows / 2 or distinct > max(FEW_KINDS, rows / 20)
