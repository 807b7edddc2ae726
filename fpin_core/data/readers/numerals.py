"""Numbers as people write them: with either decimal mark, in groups, or with a unit."""

import math
import re
from collections.abc import Mapping

import numpy as np

from mechanism.arrays import Floats

COULD_BE_GROUPED = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
CURRENCIES = "$€£¥₹"
_UNIT = rf"(?:%|[{CURRENCIES}]|[^\W\d_][\w/²³]{{0,11}}|° ?[CF]?)"
_DRESSED = re.compile(
    rf"(\(?)([-+]?) ?([{CURRENCIES}]?) ?([-+]?[\d.,]+(?:[eE][-+]?\d+)?) ?({_UNIT}?)(\)?)(-?)"
)
_PLAIN = r"[-+]?(\d+|[1-9]\d{0,2}(G\d{2,3})*G\d{3})?(P\d*)?([eE][-+]?\d+)?"
_BY_MARK = [
    re.compile(_PLAIN.replace("G", f"[{g}]").replace("P", f"[{p}]")) for p, g in (".,", ",.")
]
SHOWN_BY = 20  # one cell in so many must show a spelling, so that a slip cannot turn a column


def numeral(cell: str) -> tuple[float, float, str]:
    """Its value under a decimal point and under a decimal comma, or NaN, and its unit.

    >>> numeral("1,750"), numeral("($2,5)"), numeral("12%"), numeral("63 kg")
    ((1750.0, 1.75, ''), (nan, -2.5, '$'), (0.12, 0.12, '%'), (63.0, 63.0, 'kg'))
    """
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3}(\D|$))", "", cell).replace("−", "-").replace("\xa0", " ")
    if not (found := _DRESSED.fullmatch(text)) or not re.search(r"\d", found[4]):
        return math.nan, math.nan, ""
    opening, sign, before, digits, after, closing, minus = found.groups()
    if (before and after) or bool(opening) != bool(closing) or re.search(r"\d", after.strip("23")):
        return math.nan, math.nan, ""
    factor = (-1 if opening or minus or sign == "-" else 1) * (100 if after == "%" else 1)
    point, comma = (
        float(digits.replace(group, "").replace(",", ".")) / factor
        if form.fullmatch(digits)
        else math.nan
        for form, group in zip(_BY_MARK, ",.", strict=True)
    )
    return point, comma, before or re.sub(r"(?<=\w{3})s$", "", after.lower())


class Twofold:
    """Cells that may be read in two ways: `values` has them under each spelling, or NaN."""

    def __init__(self, values: Mapping[str, Floats], counts: np.ndarray) -> None:
        self.values, self.counts = values, counts
        first, second = values.values()
        self.readable = np.isfinite(first) | np.isfinite(second)
        self.open = np.isfinite(first) & np.isfinite(second) & (first != second)
        self.only = {
            name: self.readable & np.isnan(other)
            for name, other in zip(values, (second, first), strict=True)
        }

    def shown(self) -> str:
        """The spelling that enough of the unmistakable cells have, if any."""
        votes = {n: self.counts[o].sum() for n, o in self.only.items()}
        doubts = self.counts[self.open].sum()
        best = max(votes, key=votes.__getitem__)
        enough = votes[best] >= max(doubts / SHOWN_BY, min(doubts, 2))
        return best if enough and votes[best] > min(votes.values()) else ""

    def settled(self, spelling: str) -> tuple[Floats, np.ndarray]:
        """The values, and the cells that are at odds with `spelling`, or that need one.

        An unmistakable cell means what it says. But beside open ones, it casts doubt on those.
        """
        either = np.where(
            self.open, self.values.get(spelling, np.nan), np.fmax(*self.values.values())
        )
        if not spelling:
            return either, self.open
        return either, self.readable & np.isnan(self.values[spelling]) & self.open.any()
