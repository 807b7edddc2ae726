"""CSV, Parquet and Excel files as columns of cells. What the cells mean is decided later."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from fpin_core.base.errors import FpinError, listed
from fpin_core.data.findings import Finding
from fpin_core.data.readers.formats import WORKBOOKS
from fpin_core.data.readers.numerals import COULD_BE_GROUPED
from fpin_core.data.readers.rows import (
    HEADER_WITHIN,
    Header,
    Record,
    body,
    csv_header,
    csv_records,
    find_header,
)
from fpin_core.data.spelling import BLANK_NUMBERS, fold
from mechanism.arrays import Indices

LARGEST_FILE = 2**32
_PROBE = 500  # the rows that suggest each column's type
_BATCH = 20_000  # rows
_DECIMAL, _WHOLE = re.compile(r"-?(0|[1-9]\d*)?(\.\d+)?([eE][-+]?\d+)?"), r"^-?(0|[1-9]\d{0,14})$"


@dataclass(frozen=True)
class Frame:
    """Each of the `cells` is a column of numbers or of text. `lines` are for messages."""

    path: Path
    header: Header
    cells: list[pl.Series]
    lines: Indices
    findings: Sequence[Finding] = ()

    @property
    def is_csv(self) -> bool:
        return self.path.suffix.lower() not in (*WORKBOOKS, ".parquet")

    def __len__(self) -> int:
        return len(self.lines)

    def filled(self) -> np.ndarray:
        """Which rows have any cell."""
        filled = np.zeros(len(self), bool)
        for column in (column for column in self.cells if not filled.all()):
            written = (
                column.str.len_bytes() > 0 if column.dtype == pl.String else column.is_not_null()
            )
            filled |= written.fill_null(False).to_numpy()
        return filled

    def where(self, keep: np.ndarray) -> Self:
        if keep.all():
            return self
        cells = [column.filter(pl.Series(keep)) for column in self.cells]
        return replace(self, cells=cells, lines=self.lines[keep])

    def at(self, row: int) -> str:
        return f"{self.path}, {'line' if self.is_csv else 'row'} {self.lines[row]}"


def read_frame(path: Path, columns: Sequence[str], as_text: Callable[[str], bool]) -> Frame:
    """The table that has all of `columns`. A heading that is `as_text` keeps its text."""
    check_size(path)
    if path.suffix.lower() == ".parquet":
        return _parquet(path, columns)
    if path.suffix.lower() in WORKBOOKS:
        return _workbook(path, columns)
    header = csv_header(path, columns)
    return _regular_csv(path, header, as_text) or of_rows(path, header, csv_records(path, header))


def check_size(path: Path) -> None:
    if path.is_file() and path.stat().st_size > LARGEST_FILE:
        raise FpinError(f"{path} is larger than the limit of 4 GiB.")


def _regular_csv(path: Path, header: Header, as_text: Callable[[str], bool]) -> Frame | None:
    """Polars reads a file that has one whole row in each line. Any other is taken row by row.

    For speed it types a column itself, where no spelling is in doubt.
    """
    probe = [cells for _, cells in islice(body(path, header, csv_records(path, header)), _PROBE)]
    schema: dict[str, Any] = {}
    blanks: dict[str, str] = {}
    for place, (name, *cells) in enumerate(zip_longest(header.names, *probe, fillvalue="")):
        distinct = set(cells) - {""}
        marks = {cell for cell in distinct if cell.lower() in BLANK_NUMBERS}
        plain = header.separator == "," and all(map(_DECIMAL.fullmatch, distinct - marks))
        if plain and "." in "".join(distinct - marks) and len(marks) < 2 and not as_text(name):
            schema[str(place)] = pl.Float64
            blanks |= {str(place): mark for mark in marks}
        else:
            schema[str(place)] = pl.Categorical if 2 * len(distinct) < len(cells) else pl.String
    layout: dict[str, Any] = {
        "separator": header.separator,
        "skip_lines": header.line,
        "glob": False,
    }
    for types, nulls in ((schema, blanks or None), (dict.fromkeys(schema, pl.String), None)):
        with suppress(pl.exceptions.PolarsError):  # a later row may not be like the first ones
            table = pl.read_csv(path, has_header=False, schema=types, null_values=nulls, **layout)
            pairs = zip(header.names, table.get_columns(), strict=True)
            typed = [column if as_text(name) else _as_whole(column) for name, column in pairs]
            frame = Frame(path, header, typed, np.arange(table.height) + header.line + 1)
            return frame if _is_regular(frame) else None
    return None


def _as_whole(column: pl.Series) -> pl.Series:
    """Only if that loses nothing, such as a leading zero."""
    if column.dtype != pl.String or not column.head().str.contains(_WHOLE).all():
        return column
    cells = pl.col(column.name)
    found = column.to_frame().select(
        cells.cast(pl.Int64, strict=False), whole=cells.str.contains(_WHOLE).all()
    )
    return found[column.name] if found["whole"].all() else column


def _is_regular(frame: Frame) -> bool:
    """Polars would pad a short row without a word, and keep quotes that follow a space."""
    gap, breaks, gaps = frame.header.separator.encode(), 0, 0
    may_be_short = frame.cells[-1].has_nulls()
    with frame.path.open("rb") as file:
        if gap + b' "' in b"".join(islice(file, frame.header.line + _PROBE)):
            return False
        file.seek(0)
        for _ in range(frame.header.line):
            file.readline()
        ending = b"\n"
        while chunk := file.read(2**20):
            codes, ending = np.frombuffer(chunk, np.uint8), chunk[-1:]
            breaks += int(np.count_nonzero(codes == ord("\n")))
            gaps += int(np.count_nonzero(codes == ord(gap))) if may_be_short else 0
    if may_be_short and gaps < (len(frame.cells) - 1) * frame.filled().sum():
        return False
    first = frame.cells[0]  # a header that recurs is found row by row
    if (
        not first.dtype.is_numeric()
        and fold(frame.header.names[0])
        in first.unique().cast(pl.String).str.strip_chars(" \t\ufeff").str.to_lowercase()
    ):
        return False
    return 0 < len(frame) == breaks + (ending != b"\n")


def of_rows(path: Path, header: Header, records: Iterable[Record]) -> Frame:
    width, rows = len(header.names), body(path, header, records)
    columns = [pl.Series(dtype=pl.String) for _ in range(width)]
    lines: list[int] = []
    short: list[str] = []
    while batch := list(islice(rows, _BATCH)):
        lines += [line for line, _ in batch]
        short += [str(line) for line, cells in batch if any(cells) and len(cells) < width]
        padded = zip_longest(header.names, *(cells for _, cells in batch))
        for column, (_, *cells) in zip(columns, padded, strict=True):
            column.append(pl.Series(cells, dtype=pl.String))
    notice = (
        f"{path}: these lines have fewer cells than the header, so their last columns count as "
        f"blank: {listed(short)}. Check that no cell has moved to the left."
    )
    return Frame(path, header, columns, np.array(lines, int), [Finding(notice)] * bool(short))


def _parquet(path: Path, columns: Sequence[str]) -> Frame:
    try:
        table = pl.read_parquet(path, glob=False, hive_partitioning=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise FpinError(f"{path} is not a readable Parquet file: {error}.") from None
    header = find_header(path, [Header(1, [name.strip() for name in table.columns])], columns)
    cells = []
    for column in table.get_columns()[: len(header.names)]:
        if column.dtype == pl.Duration:
            column = column.dt.total_milliseconds() / 1000
        plain = column.dtype.is_numeric() or column.dtype.is_nested() or column.dtype == pl.Binary
        cells.append(column if plain else column.cast(pl.String))
    return Frame(path, header, cells, np.arange(table.height) + 1)


def sheets_of(path: Path) -> dict[str, list[Record]]:
    try:
        with CalamineWorkbook.from_path(path) as book:
            return {
                name: [*_records(book.get_sheet_by_name(name).to_python(skip_empty_area=False))]
                for name in book.sheet_names
            }
    except (OSError, CalamineError) as error:
        raise FpinError(f"{path} is not a readable workbook: {error}.") from None


def _workbook(path: Path, columns: Sequence[str]) -> Frame:
    """The one sheet that has `columns`."""
    sheets, headers, errors = sheets_of(path), {}, []
    for name, rows in sheets.items():
        top = (Header(*record) for record in rows[:HEADER_WITHIN] if any(record[1]))
        try:
            headers[name] = find_header(path, top, columns)
        except FpinError as error:
            errors.append((len(rows), error))
    if not headers:
        raise max(errors, key=lambda each: each[0])[1]
    widest = max(len(header.names) for header in headers.values())  # notes may name a column too
    if len(tables := [name for name in headers if len(headers[name].names) == widest]) > 1:
        raise FpinError(
            f"{path} has such a table on several sheets: {listed(tables)}. Give each its own file."
        )
    header = headers[tables[0]]
    return of_rows(path, header, sheets[tables[0]][header.line :])


def _records(rows: Iterable[Sequence[Any]]) -> Iterable[Record]:
    def text(cell: Any) -> str:
        """A typed 1.234 gains a zero, so that it cannot be taken for a thousand."""
        whole = isinstance(cell, float) and cell.is_integer()
        written = str(int(cell) if whole else cell).strip()
        return written + "0" * (
            isinstance(cell, float) and bool(re.fullmatch(COULD_BE_GROUPED, written))
        )

    return ((line, [text(cell) for cell in row]) for line, row in enumerate(rows, 1))
