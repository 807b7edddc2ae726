"""Dates and times in a column of text, as days since 1970."""

from itertools import product

import numpy as np
import polars as pl

from fpin_core.data.readers.numerals import Ambiguous
from mechanism.arrays import Floats

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LIKE_A_DATE = rf"^(\d{{1,4}}[-/.]\d\d?[-/.]\d|\d\d?[- ]{_MONTH}[- ]\d\d|{_MONTH} \d)"
_YEARS = ("%y", "%Y")
_PLAIN = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%B %d, %Y", "%B %d %Y"),
    *(start + year for start in ("%d.%m.", "%d %B ", "%d-%B-") for year in _YEARS),
]
_DAY_FIRST, _MONTH_FIRST = (
    [mark.join([*order, year]) for mark, year in product("/-", _YEARS)]
    for order in (("%d", "%m"), ("%m", "%d"))
)
_TIMES = ["", " %H:%M", " %H:%M:%S%.f", " %H:%M%#z", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p"]
_FAR_AHEAD = 70 * 365.25  # 2040: "50" would be read as 2050, but may be a year of birth
_SAMPLE = 200  # the cells that choose the formats to try on the rest


def days_in(cells: pl.Series) -> Floats:
    """NaN where a cell is no date. The column must show whether its days or months come first."""
    if not cells.gather_every(len(cells) // _SAMPLE + 1).str.contains(_LIKE_A_DATE).any():
        return np.full(len(cells), np.nan)
    cells = cells.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r" ?(Z|UTC)$", "+00:00")
    if np.isfinite(plain := _parsed(cells, _PLAIN)).all():
        return plain
    by_day, by_month = (_parsed(cells, each) for each in (_DAY_FIRST, _MONTH_FIRST))
    days, months = (np.isfinite(each).sum() for each in (by_day, by_month))
    if days == months and not np.array_equal(by_day, by_month, equal_nan=True):
        raise Ambiguous("which could have its day or its month first. Write dates as 2024-01-31")
    return np.where(np.isnan(plain), by_day if days >= months else by_month, plain)


def _parsed(cells: pl.Series, dates: list[str]) -> Floats:
    days = np.full(len(cells), np.nan)
    for date, time in product(dates, _TIMES):
        if not len(left := np.flatnonzero(np.isnan(days))):
            break
        if np.isfinite(_as(cells.gather(left[:: len(left) // _SAMPLE + 1]), date + time)).any():
            days[left] = _as(cells.gather(left), date + time)
            if "%y" in date and (days[left] > _FAR_AHEAD).any():
                raise Ambiguous("and some years could be of either century. Write four digits")
    return days


def _as(cells: pl.Series, form: str) -> Floats:
    moments = cells.str.to_datetime(form, strict=False, time_unit="ms")
    days = moments.dt.epoch("ms").cast(pl.Float64).to_numpy() / 86_400_000
    return np.where(days > -350_000, days, np.nan)  # %Y would take "24" for the year 24
