"""Finding a table in a file: its header below any titles, and its rows above any totals."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import chain, islice, tee
from pathlib import Path
from typing import NamedTuple

import clevercsv

from fpin_core.base.errors import FpinError, listed
from fpin_core.base.files import open_text
from fpin_core.data.spelling import column_places, fold, heading, spaced

HEADER_WITHIN = 50  # lines
TOTALS = frozenset(["total", "totals", "sum", "grand total"])
_SAMPLE = 20_000  # characters
SAVE_AS = "'CSV UTF-8'"
_END = "\x03"  # a line that we add, and that an open quote takes into its cell

Record = tuple[int, list[str]]  # a line's number, and its cells


class MissingColumn(FpinError):
    """The file may be some other table."""


class Header(NamedTuple):
    """A column that has no heading has the name ""."""

    line: int
    names: list[str]
    separator: str = ","


def find_header(path: Path, candidates: Iterable[Header], columns: Sequence[str]) -> Header:
    """The widest line that has all of `columns`, and of those the first."""

    def missing(candidate: Header) -> list[str]:
        places = column_places(columns, candidate.names)
        return [name for name, place in zip(columns, places, strict=True) if place < 0]

    best = min(candidates, key=lambda c: (len(missing(c)), -len(c.names), c.line), default=None)
    if best is None:
        raise FpinError(f"{path} is empty.")
    named = [name for name in best.names if name]
    if lacking := missing(best):
        raise MissingColumn(
            f"{path} has no column {listed([repr(name) for name in lacking])}."
            f"{suggestion(lacking[0], named)} Line {best.line} has: {listed(named, 30)}."
        )
    if twice := [name for name, count in Counter(map(spaced, named)).items() if count > 1]:
        raise FpinError(f"{path} has two columns named {twice[0]!r}.")
    last = max(place for place, name in enumerate(best.names) if name)
    return best._replace(names=best.names[: last + 1])


def suggestion(name: str, names: Sequence[str]) -> str:
    """A sentence that offers the heading nearest to `name`, if one is near."""
    squashed = {heading(each).replace(" ", ""): each for each in names}
    close = get_close_matches(heading(name).replace(" ", ""), squashed, n=1, cutoff=0.75)
    return f" Did you mean {squashed[close[0]]!r}?" if close else ""


def csv_header(path: Path, columns: Sequence[str]) -> Header:
    """CleverCSV tells the separator, from the first line that names the first column and on."""
    with open_text(path, SAVE_AS) as file:
        top = list(islice(file, HEADER_WITHIN))
    start = next((n for n, line in enumerate(top) if fold(columns[0]) in fold(line)), 0)
    sample = "".join(line for line in top[start:] if line.strip())[:_SAMPLE].replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=",;\t|") if sample else None
    mark = (dialect and dialect.delimiter) or ","
    reader, candidates = csv.reader(top, delimiter=mark, skipinitialspace=True), []
    with suppress(csv.Error):  # a quote that is never closed is named when the rows are read
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                candidates.append(Header(reader.line_num, cells, mark))
    return find_header(path, candidates, columns)


def csv_records(path: Path, header: Header) -> Iterator[Record]:
    """The lines below the header. A stray quote would take rows into its cell, so it is refused."""
    with open_text(path, SAVE_AS) as file, suppress(csv.Error):
        lines, raw = tee(chain(islice(file, header.line, None), [_END]))
        reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
        line = header.line + 1
        for record in reader:
            if record == [_END]:
                return
            after = header.line + reader.line_num + 1
            own = list(islice(raw, after - line))
            if len(own) > 1 and _is_stray(own, header):
                break
            yield line, [cell.strip() for cell in record]
            line = after
    raise FpinError(
        f"{path}, line {line}: a quote is not closed, and takes the rows below into its cell. "
        "Close it, or remove it. A cell can hold 131,072 characters."
    )


def _is_stray(lines: list[str], header: Header) -> bool:
    """Whether a record of several lines is really several rows, joined by a stray quote."""
    try:
        [cells] = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    except csv.Error:  # the quote ends in the middle of a cell, or never
        return True
    # It ends where a cell does. Prose has spaces after its commas, and not so many in each line.
    gaps, mark = len(header.names) - 1, re.escape(header.separator)
    cell = max(cells, key=lambda each: each.count("\n"))
    rows = [line for line in cell.split("\n") if line.strip()]
    expected = gaps * (len(rows) - 1)
    tight = len(re.findall(rf"{mark}(?=\S)(?!\d{{3}}\b(?<=\d{mark}\d{{3}}))", cell))
    exact = sum(line.count(header.separator) == gaps for line in rows)
    if len(rows) > 3:
        return tight >= 0.8 * expected > 0 or exact >= max(0.8 * len(rows), 10)
    return 0 < expected == tight


def body(path: Path, header: Header, records: Iterable[Record]) -> Iterator[Record]:
    """The records that are not the header again. None is wider than the header."""
    width, names = len(header.names), [fold(name) for name in header.names]
    for line, cells in records:
        if any(cells[width:]):
            cause = f"is a {header.separator!r} unquoted?"
            if line == header.line + 1:
                cause += " Or if the first cells are row names, as R writes them, add a heading."
            raise FpinError(f"{path}, line {line}: more cells than the header has; {cause}")
        again = (
            cells
            and fold(cells[0].lstrip("\ufeff")) == names[0]
            and [*map(fold, cells[1:width])] == names[1:]
        )
        if not again:
            yield line, cells[:width]


def says_total(cells: Iterable[str]) -> bool:
    """A last row is one of totals if it also `adds_up`: a client may be called Total too."""
    return bool(TOTALS & {fold(c).rstrip(":") for c in cells})


def adds_up(above: float, last: float) -> bool:
    return bool(last) and math.isclose(above, last, rel_tol=1e-4)
