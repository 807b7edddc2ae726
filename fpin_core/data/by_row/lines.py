"""A table's rows as text. One that is broken is left out, and takes no other with it."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fpin_core.base.errors import listed
from fpin_core.base.files import open_text
from fpin_core.data.findings import Finding
from fpin_core.data.readers import frames
from fpin_core.data.readers.formats import WORKBOOKS
from fpin_core.data.readers.frames import Frame
from fpin_core.data.readers.rows import HEADER_WITHIN, SAVE_AS, Header, Record, find_header
from fpin_core.data.spelling import column_places

MOST_LINES = 1000  # of one row, whose texts have line breaks


def frame_by_row(path: Path, label: str) -> Frame:
    frames.check_size(path)
    if path.suffix.lower() == ".parquet":
        return frames.read_frame(path, [label], lambda _: True)
    if path.suffix.lower() in WORKBOOKS:
        sheets = [*frames.sheets_of(path).values()]
        tops = [[Header(*each) for each in sheet[:HEADER_WITHIN]] for sheet in sheets]
        first = max(range(len(tops)), key=lambda n: _width(_first_with(label, tops[n])))
        header = _header(path, label, tops[first])
        records: Sequence[tuple[int, list[str] | None]] = sheets[first][header.line :]
    else:
        with open_text(path, SAVE_AS) as file:
            lines = list(file)
        tried = enumerate(lines[:HEADER_WITHIN], 1)
        top = [Header(n, _cells([line], gap) or [], gap) for n, line in tried for gap in ",;\t|"]
        records = [*_records(lines, header := _header(path, label, top))]
    width = len(header.names)
    whole: list[Record] = [
        (n, row) for n, row in records if row is not None and not any(row[width:])
    ]
    frame = frames.of_rows(path, header, whole)
    if broken := sorted({n for n, _ in records} - {n for n, _ in whole}):
        text = f"{path}: these lines have an open quote or too many cells, and are left out:"
        notice = Finding(f"{text} {listed([*map(str, broken)])}.")
        return replace(frame, findings=[*frame.findings, notice])
    return frame


def _header(path: Path, label: str, candidates: Sequence[Header]) -> Header:
    return find_header(path, _first_with(label, candidates) or candidates, [label])


def _first_with(label: str, candidates: Sequence[Header]) -> list[Header]:
    """Of the first line that has the label's heading and another. No row is above that."""
    fit = [c for c in candidates if _width([c]) > 1 and column_places([label], c.names) != [-1]]
    return [each for each in fit if each.line == fit[0].line]


def _width(headers: Sequence[Header]) -> int:
    return max((sum(map(bool, each.names)) for each in headers), default=0)


def _records(lines: list[str], header: Header) -> Iterator[tuple[int, list[str] | None]]:
    """A line that is a whole row by itself is never taken into the quoted cell of another."""
    gap, width, at = header.separator, len(header.names), header.line
    alone = [_cells([line], gap) for line in lines]
    while at < len(lines):
        cells, end = alone[at], at + 1
        while cells is None and end < min(len(lines), at + MOST_LINES):
            if len(alone[end] or ()) >= width:
                break
            end += 1
            cells = _cells(lines[at:end], gap) if '"' in lines[end - 1] else None
        end = end if cells is not None and (end == at + 1 or len(cells) == width) else at + 1
        yield at + 1, cells if end > at + 1 else alone[at]
        at = end


def _cells(lines: list[str], gap: str) -> list[str] | None:
    """None unless the lines are one record."""
    try:
        record, _ = csv.reader([*lines, "end"], delimiter=gap, skipinitialspace=True)
    except (csv.Error, ValueError):  # an open quote takes the added line into its cell
        return None
    return [cell.strip() for cell in record]
