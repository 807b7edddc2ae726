"""Small CSV files as spreadsheets save them, and as spreadsheets can safely open them."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fpin_core.base.errors import FpinError
from fpin_core.data.readers.numerals import Ambiguous, decimal_mark, parse_number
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
        return [self._number(row, name, cell) for row, cell in enumerate(self._cells(name))]

    def error(self, row: int, problem: str) -> FpinError:
        return FpinError(f"{self.path}, line {self.lines[row]}: {problem}.")

    def _cells(self, name: str) -> list[str]:
        place = [heading(title) for title in self.header.names].index(heading(name))
        return [row[place] for row in self.rows]

    def _number(self, row: int, name: str, cell: str) -> float:
        try:
            value = parse_number(cell, self._mark)
        except Ambiguous as doubt:
            raise self.error(row, f"{name} is {cell!r}, {doubt}") from None
        if math.isnan(value):
            raise self.error(row, f"{name} is {cell!r}, which is not a number")
        return value

    @cached_property
    def _mark(self) -> str | None:
        return decimal_mark((cell for row in self.rows for cell in row), self.header.separator)


def read_sheet(path: Path, columns: Sequence[str]) -> Sheet:
    """Read the table whose header is the first line that has all of `columns`."""
    if path.is_file() and path.stat().st_size > LARGEST_FILE:
        raise FpinError(f"{path} is larger than the limit of 1 GiB.")
    header = csv_header(path, columns)
    sheet = Sheet(path, header, [], [])
    for line, cells in body(path, header, csv_records(path, header)):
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
