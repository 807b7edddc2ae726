"""Small CSV files as spreadsheets save them, and as spreadsheets can safely open them.

Forked workers read these, so they cannot use polars.
"""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.data.readers.numerals import Twofold, numeral
from fpin_core.data.readers.rows import Header, adds_up, body, csv_header, csv_records, says_total
from fpin_core.data.spelling import heading

LARGEST_FILE = 2**30
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


@dataclass
class Sheet:
    """A table's header and its non-empty rows, with each row's line for error messages."""

    path: Path
    header: Header
    rows: list[list[str]]
    lines: list[int]

    def has(self, name: str) -> bool:
        return heading(name) in map(heading, self.header.names)

    def texts(self, name: str, *, required: bool = True) -> list[str]:
        cells = self._cells(name)
        if required and "" in cells:
            raise self.error(cells.index(""), f"{name} is empty")
        return [unescaped(cell) for cell in cells]

    def numbers(self, name: str) -> list[float]:
        values, slips = self.numbers_and_slips(name)
        if slips:
            raise self.error(*min(slips.items()))
        return values

    def numbers_and_slips(self, name: str) -> tuple[list[float], dict[int, str]]:
        """A slip says what is wrong in its row."""
        own, others = self._numerals(self._cells(name)), self._numerals(chain(*self.rows))
        usual = (
            "."
            if self.header.separator == "," and not any("," in c for c in self._cells(name))
            else ""
        )
        values, at_odds = own.settled(own.shown() or usual or others.shown())
        cells, slips = self._cells(name), {}
        for row in np.flatnonzero(at_odds | np.isnan(values)).tolist():
            why = "could have decimals or thousands" if at_odds[row] else "is not a number"
            slips[row] = f"{name} is {cells[row]!r}, which {why}"
        return values.tolist(), slips

    def error(self, row: int, problem: str) -> FpinError:
        return FpinError(f"{self.path}, line {self.lines[row]}: {problem}.")

    def _cells(self, name: str) -> list[str]:
        place = [heading(title) for title in self.header.names].index(heading(name))
        return [row[place] for row in self.rows]

    @staticmethod
    def _numerals(cells: Iterable[str]) -> Twofold:
        """A sheet's amounts have no units."""
        values = np.reshape(
            [(math.nan,) * 2 if n[2] else n[:2] for n in map(numeral, cells)], (-1, 2)
        )
        return Twofold(dict(zip(".,", values.T, strict=True)), np.ones(len(values), int))


def read_sheet(path: Path, columns: Sequence[str]) -> Sheet:
    """Read the table whose header is the first line that has all of `columns`."""
    if path.is_file() and path.stat().st_size > LARGEST_FILE:
        raise FpinError(f"{path} is larger than the limit of 1 GiB.")
    header = csv_header(path, columns)
    sheet = Sheet(path, header, [], [])
    for line, cells in body(path, header, csv_records(path, header)):
        if any(cells):
            sheet.lines.append(line)
            sheet.rows.append(cells + [""] * (len(header.names) - len(cells)))
    if len(sheet.rows) > 2 and _ends_with_totals(sheet):
        del sheet.rows[-1], sheet.lines[-1]
    return sheet


def _ends_with_totals(sheet: Sheet) -> bool:
    for name in sheet.header.names if says_total(sheet.rows[-1]) else ():
        with suppress(FpinError):
            *values, last = sheet.numbers(name)
            if adds_up(sum(values), last):
                return True
    return False


def unescaped(cell: str) -> str:
    """Without the mark that `to_csv` puts before a formula."""
    return cell[1:] if cell[:1] == "'" and cell[1:2] in _FORMULA else cell


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which text that looks like a formula is marked as text."""
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(
        [
            f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell
            for cell in row
        ]
        for row in [header, *rows]
    )
    return out.getvalue()
