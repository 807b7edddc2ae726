"""A table whose every cell is read by the run's schema and the owner's word, and by no other."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from fpin_core.base.errors import FpinError
from fpin_core.config.groups import DataSettings
from fpin_core.data.by_row.lines import frame_by_row
from fpin_core.data.data import Coded, Data, Measured, RowNumbers, StoredColumn
from fpin_core.data.findings import Finding
from fpin_core.data.readers.cells import Cells
from fpin_core.data.readers.images import Images
from fpin_core.data.readers.rows import TOTALS
from fpin_core.data.readers.sheets import unescaped
from fpin_core.data.reading import Reading
from fpin_core.data.schema import LARGEST_VALUE, Column, Format, Schema
from fpin_core.data.spelling import (
    BLANKS,
    LONGEST_NAME,
    class_places,
    column_places,
    keys_of,
    spaced,
)

Spelling = Mapping[str, str]  # the owner's `decimal` and `order`, if it has stated them


class RowTable:
    """The rows that have a label. What it raises follows from the file's headings alone."""

    def __init__(self, path: Path, settings: DataSettings, spelling: Spelling) -> None:
        frame = frame_by_row(path, settings.label_column)
        self.path, self.names, self.findings = path, frame.header.names, [*frame.findings]
        self._settings, self._spelling = settings, spelling
        self._separator = frame.header.separator
        [self._label] = column_places([settings.label_column], self.names)
        labels = self._cells_of(frame.cells[self._label], self._label)
        keep = ~labels.among([""])[labels.words[1]] & ~_are_totals(frame.cells)
        self.numbers = np.flatnonzero(keep[frame.filled()]) + 1
        self._columns = frame.where(keep).cells

    def data(self, schema: Schema) -> Data:
        columns = schema.used or [Column(name=self._settings.picture_column, kind="picture")]
        inputs, held = np.empty((len(self.numbers), len(columns)), np.float32), []
        places = column_places([each.name for each in columns], self.names)
        for into, column, place in zip(inputs.T, columns, places, strict=True):
            if place < 0:
                raise FpinError(
                    f"{self.path} lacks the column {column.name!r}, which the model uses."
                )
            into[:], levels = self._read(place, column)
            held.append(StoredColumn(column.name, column.kind, levels, column.spelling))
        keys = keys_of([each.name for each in held])
        by_key, ids = dict(zip(keys, held, strict=True)), RowNumbers(self.numbers)
        labels = self._labels(schema)
        return Data(inputs, labels, ids=ids, features=keys, columns=by_key, findings=self.findings)

    def doubts(self) -> Iterator[str]:
        """Node settings that the file needs. This does look at all rows, so it is for the owner."""
        for place, name in enumerate(self.names):
            if not (cells := Cells(name, self._columns[place])).is_plain or cells.typed:
                continue
            kind, stated = cells.kind(), self._stated(name)
            if kind == "number" and "decimal" not in stated and cells.numerals[0].open.any():
                shown, has_commas = (
                    cells.numerals[0].shown(),
                    cells.words[0].str.contains(",").any(),
                )
                if shown != "." and (has_commas or self._separator != ","):
                    yield f'{name} has numbers such as 1,750. Set decimal = "," or decimal = "."'
            if kind == "date" and "order" not in stated and cells.dates.open.any():
                order = cells.dates.shown()
                choice = f'"{order}"' if order else '"day first" or "month first"'
                yield f"{name} has dates such as 01/02/2024. Set date-order = {choice}"

    def _labels(self, schema: Schema) -> Coded | Measured:
        if schema.amount:
            return Measured(self._numbers(self._label, schema.amount), schema.amount)
        words, codes = self._cells(self._label).words
        return Coded([*map(unescaped, words)], codes.astype(np.intp))

    def _read(self, place: int, column: Column) -> tuple[np.ndarray, object]:
        if column.kind not in ("category", "text", "picture"):
            return self._numbers(place, column), None
        words, codes = (cells := self._cells(place)).words
        if column.kind == "text":
            return codes, words.to_list()
        if column.kind == "picture":
            root, size = (
                Path(self._settings.data_dir or self.path.parent),
                self._settings.image_size,
            )
            return codes, Images(
                [root / each.replace("\\", "/") for each in words], (size, size, 3)
            )
        places = np.array(
            class_places([spaced(w)[:LONGEST_NAME] for w in words], column.categories)
        )
        known = np.where((places < 0) | cells.among(BLANKS), np.nan, places)
        return known[codes], [*column.categories]

    def _numbers(self, place: int, format: Format) -> np.ndarray:
        """The run's decimal mark is that of others' files, and says nothing of this one."""
        own = format.model_copy(update={"decimal": ".", **self._stated(self.names[place])})
        values = self._cells(place).read(own)
        for why, rows in values.odd.items():
            text = f"{self.path}: {rows.sum()} cells of {format.name} are odd, such as one {why}."
            self.findings.append(Finding(text))
        return np.where(np.abs(values.numbers) < LARGEST_VALUE / 2, values.numbers, np.nan)

    def _stated(self, name: str) -> dict[str, str]:
        [entry] = Reading.given(self._settings).entries_for([name])
        return {**(entry.spelling if entry else {}), **self._spelling}

    def _cells(self, place: int) -> Cells:
        return self._cells_of(self._columns[place], place)

    def _cells_of(self, column: pl.Series, place: int) -> Cells:
        if not (cells := Cells(self.names[place], column, thorough=True)).is_plain:
            raise FpinError(f"{self.path}: {cells.name} holds {column.dtype}, not numbers or text.")
        return cells


def _are_totals(columns: list[pl.Series]) -> np.ndarray:
    """By its first cell alone. Whether a row adds up would depend on the others."""
    if (first := columns[0]).dtype != pl.String:
        return np.zeros(len(first), bool)
    words = first.str.to_lowercase().str.strip_chars(" :")
    return np.asarray(words.is_in([*TOTALS]).fill_null(False).to_numpy())
