"""A file's columns: the format that each one shows, and its values under a format."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.base.machine import on_all_cores
from fpin_core.config.groups import DataSettings
from fpin_core.config.settings import names_in
from fpin_core.data.data import Coded, StoredColumn
from fpin_core.data.findings import Finding, problem
from fpin_core.data.readers.cells import OPEN_DATE, OPEN_NUMBER, Cells, Values
from fpin_core.data.readers.frames import Frame, read_frame
from fpin_core.data.readers.images import Images
from fpin_core.data.readers.rows import adds_up, says_total, suggestion
from fpin_core.data.readers.sheets import unescaped
from fpin_core.data.reading import Reading
from fpin_core.data.schema import FEW, LARGEST_VALUE, Format, Kind
from fpin_core.data.spelling import (
    column_places,
    heading,
    keys_of,
)

_ROLES_OF_WORDS = ("label", "true_label", "client", "group", "picture")
_NEEDED = ("text-columns", "picture-column", "feature-columns")


class Table:
    """A file's columns by their places, and the `findings` of reading them."""

    def __init__(
        self, path: Path, needed: Sequence[str], reading: Reading, settings: DataSettings
    ) -> None:
        words = [getattr(settings, f"{role}_column") for role in _ROLES_OF_WORDS]
        words += names_in(settings.category_columns) + names_in(settings.text_columns)
        words += [c.name for c in reading.columns if c.kind != "number" or c.decimal == ","]
        as_text = {*map(heading, words)}
        frame = _without_totals(read_frame(path, needed, lambda name: heading(name) in as_text))
        self.settings = settings
        self.findings = list(frame.findings)
        self.names = frame.header.names
        self.keep(frame)

    def keep(self, frame: Frame) -> None:
        self.frame, self.columns = frame, [*map(Cells, self.names, frame.cells)]

    def places(self, listing: str, setting: str = "") -> list[int]:
        """Of the listed columns that it has. Some settings' columns it must have."""
        names = [listing] if setting.endswith("column") and listing else names_in(listing)
        places = column_places(names, self.names)
        for name, place in zip(names, places, strict=True):
            if place < 0 and setting in _NEEDED:
                text = f"{self.frame.path} has no column {name!r}, which {setting} names."
                self.findings.append(problem(text + suggestion(name, self.names)))
        return [place for place in places if place >= 0]

    def coded(self, place: int) -> Coded:
        cells, codes = self.columns[place].words
        return Coded([unescaped(cell) for cell in cells], codes.astype(np.intp))

    def blanks(self, place: int) -> np.ndarray:
        return np.asarray(self.columns[place].among([""]).take(self.columns[place].words[1]))

    def decide(self, given: Mapping[int, Mapping[str, Any]]) -> dict[int, Format]:
        """A format for each of these columns. What is not `given` is as the file shows it."""
        cells = {place: self._plain(place) for place in given}
        found = on_all_cores(lambda place: given[place].get("kind") or cells[place].kind(), given)
        kinds = dict(zip(given, found, strict=True))
        written = {
            p: cells[p].numerals[0] for p in given if kinds[p] == "number" and not cells[p].typed
        }
        dates = {p: cells[p].dates.shown() for p in given if kinds[p] == "date"}
        marks = {each.shown() for each in written.values()} - {""}
        marks |= {
            "." for each in cells.values() if self.frame.is_csv and each.column.dtype.is_float()
        }
        if commas := self.frame.header.separator == "," and self.frame.is_csv:
            marks -= {","}  # "1,2" may be a list of two choices
        formats = {}
        for place, kind in kinds.items():
            spelling = {}
            if kind == "date":
                spelling["order"] = dates[place] or _only({*dates.values()} - {""})
            elif kind == "number":
                own = written.get(place)
                mark = (
                    (own and own.shown())
                    or _only(marks)
                    or "." * bool(commas and own and own.only["."].any())
                )
                needed = self.frame.is_csv or (own and own.open.any())  # a typed cell shows no mark
                spelling = {"decimal": mark if needed else "", "unit": cells[place].unit}
            formats[place] = Format(
                name=cells[place].name, **{**spelling, **given[place], "kind": kind}
            )
        return formats

    def read(self, formats: Mapping[int, Format]) -> tuple[np.ndarray, dict[str, StoredColumn]]:
        """Those columns side by side. Each cell's meaning follows from it and the format alone."""
        inputs = np.empty((len(self.frame), len(formats)), np.float32, order="F")
        read = on_all_cores(
            lambda job: self._read(*job), zip(inputs.T, formats, formats.values(), strict=True)
        )
        columns = [column for column, _ in read]
        self.findings += [each for _, findings in read for each in findings]
        return inputs, dict(zip(keys_of([each.name for each in columns]), columns, strict=True))

    def _read(
        self, into: np.ndarray, place: int, format: Format
    ) -> tuple[StoredColumn, list[Finding]]:
        cells = self._plain(place)
        if format.kind == "number" and not format.decimal and self._has_only_points(cells):
            format = format.model_copy(update={"decimal": "."})
        values = cells.read(format)
        findings = list(self._odd_cells(place, format, values))
        with np.errstate(over="ignore"):
            into[:] = values.numbers
        if max(np.fmax.reduce(into, initial=0), -np.fmin.reduce(into, initial=0)) >= LARGEST_VALUE:
            row = int((huge := np.abs(into) >= LARGEST_VALUE).argmax())
            findings.append(problem(f"{self.frame.at(row)}: {cells.name} is past 1e30."))
            into[huge] = np.nan
        kind: Kind = "unread" if values.odd.keys() & {OPEN_DATE, OPEN_NUMBER} else format.kind
        held = self._pictures(values.levels or []) if kind == "picture" else values.levels
        return StoredColumn(cells.name, kind, held, format.spelling), findings

    def _has_only_points(self, cells: Cells) -> bool:
        """Where commas part the cells, 1.750 has decimals, unless the reading says otherwise."""
        commas = self.frame.is_csv and self.frame.header.separator == ","
        return (
            commas
            and not cells.typed
            and cells.numerals[0].open.any()
            and not cells.words[0].str.contains(",").any()
        )

    def _plain(self, place: int) -> Cells:
        cells = self.columns[place]
        if not cells.is_plain:
            raise FpinError(
                f"{self.frame.path}: {cells.name} holds {cells.column.dtype}, not one number or "
                "text in each cell. List it in ignore-columns."
            )
        return cells

    def _pictures(self, names: Sequence[str]) -> Images:
        """A table names its pictures from `data-dir`, or else from its own folder."""
        root = Path(self.settings.data_dir or self.frame.path.parent)
        size = self.settings.image_size
        return Images([root / name.replace("\\", "/") for name in names], (size, size, 3))

    def _odd_cells(self, place: int, format: Format, values: Values) -> Iterator[Finding]:
        for why, rows in values.odd.items():
            row, count, (cells, codes) = int(rows.argmax()), rows.sum(), self.columns[place].words
            text = f"{self.frame.at(row)}: {format.name} is {cells[int(codes[row])][:60]!r}, {why}"
            text += f" ({count} cells are like that)." if count > 1 else "."
            if not why.startswith("which is not a number"):
                yield Finding(text, True, unsettled=why in (OPEN_DATE, OPEN_NUMBER))
            elif place not in self.places(self.settings.number_columns):
                fixes = "number-columns (such cells then count as blank)"
                is_label = place in self.places(self.settings.label_column, "label-column")
                fixes += ", or set objective to classes" if is_label else " or category-columns"
                yield problem(f"{text} Correct it, or list the column in {fixes}.")
            elif count > max(np.isfinite(values.numbers).sum(), FEW):
                yield problem(f"{text} The run reads that column as numbers.")
            else:
                yield Finding(f"{text} Such cells count as blank.")


def _only(choices: set[str]) -> str:
    return min(choices) if len(choices) == 1 else ""


def _without_totals(frame: Frame) -> Frame:
    """Nor the empty rows at its end."""
    count = len(frame) - int(frame.filled()[::-1].argmax()) if len(frame) else 0
    frame = frame.where(np.arange(len(frame)) < count)
    if count < 3 or not says_total(str(column[-1]) for column in frame.cells):
        return frame
    for cells in (Cells("", column) for column in frame.cells if not column.dtype.is_nested()):
        for mark in ".,":
            numbers = cells.numerals[0].settled(mark)[0][cells.words[1]]
            if adds_up(np.nansum(numbers[:-1]), numbers[-1]):
                return frame.where(np.arange(count) < count - 1)
    return frame
