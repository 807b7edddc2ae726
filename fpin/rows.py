"""Finding a table in a file: its header below any titles, and its rows above any totals."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from fpin.errors import FpinError, listed
from fpin.files import open_text
from fpin.spelling import fold, heading

HEADER_WITHIN = 50  # lines
_SAVE_AS = "'CSV UTF-8'"
_END = "\x03"  # a line that we add, and that an open quote takes into its cell

Record = tuple[int, list[str]]  # a line's number, and its cells


class Header(NamedTuple):
    """A column that has no heading has the name ""."""

    line: int
    names: list[str]
    separator: str = ","


def find_header(path: Path, candidates: Iterable[Header], columns: Sequence[str]) -> Header:
    """The widest line that has all of `columns`, and of those the first."""

    def missing(candidate: Header) -> list[str]:
        found = set(map(heading, candidate.names))
        return [name for name in columns if heading(name) not in found]

    best = min(candidates, key=lambda c: (len(missing(c)), -len(c.names), c.line), default=None)
    if best is None:
        raise FpinError(f"{path} is empty.")
    named = [name for name in best.names if name]
    if lacking := missing(best):
        raise FpinError(
            f"{path} has no column {listed([repr(name) for name in lacking])}."
            f"{suggestion(lacking[0], named)} Line {best.line} has: {listed(named, 30)}."
        )
    if twice := [name for name, count in Counter(map(heading, named)).items() if count > 1]:
        raise FpinError(f"{path} has two columns named {twice[0]!r}.")
    last = max(place for place, name in enumerate(best.names) if name)
    return best._replace(names=best.names[: last + 1])


def suggestion(name: str, names: Sequence[str]) -> str:
    """A sentence that offers the heading nearest to `name`, if one is near."""
    squashed = {heading(each).replace(" ", ""): each for each in names}
    close = get_close_matches(heading(name).replace(" ", ""), squashed, n=1, cutoff=0.75)
    return f" Did you mean {squashed[close[0]]!r}?" if close else ""


def csv_header(path: Path, columns: Sequence[str]) -> Header:
    with open_text(path, _SAVE_AS) as file:
        top = list(islice(file, HEADER_WITHIN))
    candidates = []
    for mark in ",;\t|":
        reader = csv.reader(top, delimiter=mark, skipinitialspace=True)
        with suppress(csv.Error):  # under the wrong separator, a cell can be of any length
            for record in reader:
                if any(cells := [cell.strip() for cell in record]):
                    candidates.append(Header(reader.line_num, cells, mark))
    return find_header(path, candidates, columns)


def csv_records(path: Path, header: Header) -> Iterator[Record]:
    """The lines below the header. A stray quote would take rows into its cell, so it is refused."""
    with open_text(path, _SAVE_AS) as file, suppress(csv.Error):
        lines = chain(islice(file, header.line, None), [_END])
        reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
        line = header.line + 1
        for record in reader:
            if record == [_END]:
                return
            after = header.line + reader.line_num + 1
            if after > line + 1 and any(_holds_rows(cell, header) for cell in record):
                break
            yield line, [cell.strip() for cell in record]
            line = after
    raise FpinError(
        f"{path}, line {line}: a quote is not closed, and takes the rows below into its cell. "
        "Close it, or remove it. A cell can hold 131,072 characters."
    )


def _holds_rows(cell: str, header: Header) -> bool:
    """Prose has spaces after its commas, and not as many in every line as a row has."""
    gaps, tight = len(header.names) - 1, re.escape(header.separator) + r"\S"
    lines = [line for line in cell.split("\n") if line.strip()]
    if cell.endswith(_END):
        return True
    if len(lines) < 3:
        return len(lines) == 2 and 1 < gaps == len(re.findall(f"(?={tight})", cell))
    whole = lines[1:-1] if gaps > 1 else lines[:-1]
    return all(line.count(header.separator) >= gaps and re.search(tight, line) for line in whole)


def body(path: Path, header: Header, records: Iterable[Record]) -> Iterator[Record]:
    """The records that are neither empty nor the header again. None is wider than the header."""
    width, names = len(header.names), [fold(name) for name in header.names]
    for line, cells in records:
        if any(cells[width:]):
            cause = f"is a {header.separator!r} unquoted?"
            if line == header.line + 1:
                cause += " Or if the first cells are row names, as R writes them, add a heading."
            raise FpinError(f"{path}, line {line}: more cells than the header has; {cause}")
        again = cells and fold(cells[0]) == names[0] and list(map(fold, cells[:width])) == names
        if any(cells) and not again:
            yield line, cells[:width]


def says_total(cells: Iterable[str]) -> bool:
    """A last row is one of totals if it also `adds_up`: a client may be called Total too."""
    return bool({"total", "totals", "sum", "grand total"} & {fold(c).rstrip(":") for c in cells})


def adds_up(above: float, last: float) -> bool:
    return bool(last) and math.isclose(above, last, rel_tol=1e-4)
