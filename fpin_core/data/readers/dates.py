"""Dates and times in a column of text, as days since 1970 by the clock on the wall."""

from itertools import product

import numpy as np
import polars as pl

from mechanism.arrays import Floats

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LIKE_A_DATE = rf"^(\d{{1,4}}[-/.]\d\d?[-/.]\d|\d\d?[- ]{_MONTH}[- ]\d\d|{_MONTH} \d)"
OF_EITHER_CENTURY = rf"^\d\d?[-/ ](\d\d?|{_MONTH})[-/ ][456]\d$"
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"
_YEARS = ("%y", "%Y")
_PLAIN = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%B %d, %Y", "%B %d %Y"),
    *(start + year for start in ("%d.%m.", "%d %B ", "%d-%B-") for year in _YEARS),
]
_ORDERS = {"day first": ("%d", "%m"), "month first": ("%m", "%d")}
_TIMES = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"]
_FAR_AHEAD = 70 * 365.25  # 2040: "50" would be read as 2050, but may be a year of birth
_SAMPLE = 200  # the cells that choose the formats to try on the rest


def days_in(cells: pl.Series, thorough: bool = False) -> dict[str, Floats]:
    """Under each order of day and month. NaN where a cell is no date.

    Unless it is `thorough`, a format is tried only if it fits a sample of the cells.
    """
    cells = cells.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(_ZONE, "$1")
    passes = 1 if thorough else 2  # a rare format shows only once the common ones are gone
    days = _filled_in(np.full(len(cells), np.nan), cells, _PLAIN * passes, thorough)
    forms = {
        name: [mark.join([*order, year]) for mark, year in product("/-", _YEARS)]
        for name, order in _ORDERS.items()
    }
    return {name: _filled_in(days, cells, forms[name] * passes, thorough) for name in forms}


def times_in(cells: pl.Series, thorough: bool = False) -> Floats:
    """Times of day, as shares of one."""
    days = np.full(len(cells), np.nan)
    if not (timed := cells.str.contains(":")).any():
        return days
    dated = ("1970-01-01 " + cells).set(~timed, "")
    return _filled_in(days, dated, ["%Y-%m-%d"], thorough)


def _filled_in(days: Floats, cells: pl.Series, dates: list[str], thorough: bool) -> Floats:
    days = days.copy()
    left = np.flatnonzero(np.isnan(days) & cells.str.contains(_LIKE_A_DATE).to_numpy())
    for form in (date + time for date, time in product(dates, _TIMES)):
        sample = cells.gather(left[:: len(left) // _SAMPLE + 1])
        if len(left) and (thorough or np.isfinite(_as(sample, form)).any()):
            days[left] = _as(cells.gather(left), form)
            left = left[np.isnan(days[left])]
    return days


def _as(cells: pl.Series, form: str) -> Floats:
    moments = cells.str.to_datetime(form, strict=False, time_unit="ms")
    days = moments.dt.epoch("ms").cast(pl.Float64).to_numpy() / 86_400_000
    sure = (days > -350_000) & ((days < _FAR_AHEAD) | ("%y" not in form))  # %Y takes 24 as it is
    return np.where(sure, days, np.nan)
