"""A table as labelled samples: which column is the label, which are features, and what is amiss."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from fpin_core.base.errors import FpinError, listed
from fpin_core.config.groups import DataSettings
from fpin_core.config.settings import names_in
from fpin_core.data.data import Coded, Data, RowNumbers, StoredColumn
from fpin_core.data.findings import NOT_CLASSES, Finding, noting, problem, refuse_problems
from fpin_core.data.readers.cells import Reading, Words, bare, numbers_in, read_column
from fpin_core.data.readers.frames import Frame, read_frame
from fpin_core.data.readers.images import Images
from fpin_core.data.readers.numerals import Ambiguous, decimal_mark
from fpin_core.data.readers.rows import adds_up, says_total, suggestion
from fpin_core.data.readers.sheets import unescaped
from fpin_core.data.schema import FEW, LARGEST_VALUE, Kind, class_places
from fpin_core.data.spelling import BLANK_NUMBERS, LONGEST_NAME, class_key, heading, number_in


class Table:
    """A frame's columns by their headings, and the `findings` of reading them."""

    def __init__(self, frame: Frame, settings: DataSettings) -> None:
        self.settings, self.findings = settings, list(frame.findings)
        self.frame = _without_totals(frame)
        names = enumerate(frame.header.names)
        self.places = {heading(name): place for place, name in names if name}
        self._words: dict[str, Words] = {}

    def name(self, key: str) -> str:
        return " ".join(self.frame.header.names[self.places[key]].split())[:LONGEST_NAME]

    def words(self, key: str) -> Words:
        if key not in self._words:
            self._words[key] = Words.of(self._cells(key))
        return self._words[key]

    def coded(self, key: str) -> Coded:
        words = self.words(key)
        return Coded([unescaped(cell) for cell in words.cells], words.codes)

    def keep(self, rows: np.ndarray) -> None:
        self.frame, self._words = self.frame.where(rows), {}

    def has(self, name: str, setting: str) -> bool:
        if not (found := heading(name) in self.places):
            hint = suggestion(name, self.frame.header.names)
            self.findings.append(
                problem(f"{self.frame.path} has no column {name!r}, which {setting} names.{hint}")
            )
        return found

    def read(self, kinds: Mapping[str, Kind | None]) -> tuple[np.ndarray, dict[str, StoredColumn]]:
        """Those columns side by side, each as its kind or else as what it seems to be."""
        problems: list[Finding] = []
        for key in kinds:
            with noting(problems):
                self._cells(key)
        refuse_problems(problems)
        textual = [key for key in kinds if not self._cells(key).dtype.is_numeric()]
        cells = (bare(cell) for key in textual for cell in self.words(key).sample())
        mark = decimal_mark([*cells, *["0.5"] * self.frame.has_points], self.frame.header.separator)
        inputs, columns = np.empty((len(self.frame), len(kinds)), np.float32, order="F"), {}
        for place, (key, kind) in enumerate(kinds.items()):
            as_words = key in textual or kind in ("category", "text", "picture")
            source = self.words(key) if as_words else self._cells(key)
            reading = read_column(self.name(key), source, mark, kind)
            self._note_odd_cells(key, reading, may_ignore=kind is None)
            with np.errstate(over="ignore"):
                inputs[:, place], columns[key] = reading.values, reading.held
            if (huge := np.abs(inputs[:, place]) >= LARGEST_VALUE).any():
                where = self.frame.at(int(huge.argmax()))
                self.findings.append(problem(f"{where}: {self.name(key)} is past 1e30."))
                inputs[huge, place] = np.nan
            self._words.pop(key, None)
        return inputs, columns

    def _cells(self, key: str) -> pl.Series:
        cells = self.frame.cells[self.places[key]]
        if cells.dtype.is_nested() or cells.dtype == pl.Binary:
            raise FpinError(
                f"{self.frame.path}: {self.name(key)} holds {cells.dtype}, not one number or text "
                "in each cell. List it in ignore-columns."
            )
        return cells

    def _note_odd_cells(self, key: str, reading: Reading, may_ignore: bool) -> None:
        if reading.odd is None or not (count := int(reading.odd.sum())):
            return
        row, words = int(reading.odd.argmax()), self.words(key)
        cell = words.cells[int(words.codes[row])][:60]
        text = f"{self.frame.at(row)}: {self.name(key)} is {cell!r}, {reading.reason}"
        text += f" ({count} cells are like that)." if count > 1 else "."
        if reading.held.kind not in ("number", "identifier"):
            self.findings.append(
                problem(text + " Or list the column in ignore-columns." * may_ignore)
            )
        elif key in headings(self.settings.number_columns):
            self.findings.append(Finding(f"{text} Such cells count as blank."))
        else:
            fixes = "number-columns (such cells then count as blank) or category-columns"
            self.findings.append(problem(f"{text} Correct it, or list the column in {fixes}."))


def headings(listing: str) -> list[str]:
    return [heading(name) for name in names_in(listing)]


def read_table(path: Path, settings: DataSettings) -> Data:
    """Every column but the labels, the client and those to ignore may be a feature."""
    label, truth, client = roles = [
        heading(name)
        for name in (settings.label_column, settings.true_label_column, settings.client_column)
    ]
    asked = _asked_kinds(settings)
    as_text = {*roles, *(key for key, kind in asked.items() if kind != "number")}
    table = Table(read_frame(path, [settings.label_column], as_text.__contains__), settings)
    rows = _labelled_rows(table, [key for key in (label, truth) if key in table.places])
    labels = table.coded(label)
    table.findings += _label_findings(table, label, labels)
    clients = table.coded(client) if client in table.places else None
    if clients:
        _note_blanks(table, client, stops=True)
    for name in names_in(settings.text_columns):
        table.has(name, "text-columns")
    if settings.picture_column and table.has(settings.picture_column, "picture-column"):
        _note_blanks(table, heading(settings.picture_column), settings.bad_files == "stop")
    ignored = [key for key in headings(settings.ignore_columns) if key in table.places]
    kinds = {key: asked.get(key) for key in table.places if key not in (*roles, *ignored)}
    if not kinds:
        raise FpinError(f"{path} has no feature columns beside {settings.label_column!r}.")
    if unnamed := _unnamed(table.frame):
        table.findings.append(Finding(f"{path}: column {unnamed} has no heading, and is left out."))
    inputs, columns = table.read(kinds)
    for place, (key, held) in enumerate(columns.items()):
        if not kinds[key] and _is_second_label(held, inputs[:, place], labels):
            columns[key] = StoredColumn(held.name, "second label", held.levels)
    columns |= {key: StoredColumn(table.name(key), "ignored") for key in ignored}
    return Data(
        inputs,
        labels,
        ids=RowNumbers(rows),
        clients=clients,
        features=list(kinds),
        true_labels=table.coded(truth) if truth in table.places else None,
        columns=with_pictures(columns, path, settings),
        findings=table.findings,
    )


def with_pictures(
    columns: dict[str, StoredColumn], path: Path, settings: DataSettings
) -> dict[str, StoredColumn]:
    """A table names its pictures from `data-dir`, or else from its own folder."""
    root, shape = Path(settings.data_dir or path.parent), (settings.image_size,) * 2 + (3,)

    def pictures(held: StoredColumn) -> StoredColumn:
        files = [root / name.replace("\\", "/") for name in held.levels]
        return StoredColumn(held.name, "picture", Images(files, shape))

    return {key: pictures(h) if h.kind == "picture" else h for key, h in columns.items()}


def _asked_kinds(settings: DataSettings) -> dict[str, Kind]:
    kinds: dict[str, Kind] = dict.fromkeys(headings(settings.number_columns), "number")
    kinds |= dict.fromkeys(headings(settings.category_columns), "category")
    kinds |= dict.fromkeys(headings(settings.text_columns), "text")
    return kinds | (
        {heading(settings.picture_column): "picture"} if settings.picture_column else {}
    )


def _note_blanks(table: Table, key: str, stops: bool) -> None:
    words = table.words(key)
    if (blank := words.among([""])[words.codes]).any():
        where = table.frame.at(int(blank.argmax()))
        table.findings.append(Finding(f"{where}: {table.name(key)} is empty.", stops))


def _labelled_rows(table: Table, keys: Sequence[str]) -> np.ndarray:
    """Drops the other rows, and returns the numbers that these have in the whole table."""
    keep = np.ones(len(table.frame), dtype=bool)
    for key in keys:
        words = table.words(key)
        keep &= ~words.among([""])[words.codes]
    if not keep.any():
        raise FpinError(f"{table.frame.path} has no row with a {table.name(keys[0])!r}.")
    if not keep.all():
        lines = [str(line) for line in table.frame.lines[~keep]]
        notice = f"{len(lines)} rows have no label, and are left out. They are at {listed(lines)}."
        table.findings.append(Finding(f"{table.frame.path}: {notice}"))
        table.keep(keep)
    return np.flatnonzero(keep) + 1


def _label_findings(table: Table, key: str, labels: Coded) -> list[Finding]:
    """Class numbers start near zero, and names recur. Anything else would buy a useless model."""
    if table.settings.classes or len(labels.names) <= 10:
        return []
    keys = [class_key(name) for name in labels.names[:2000]]
    numbers = [number for each in keys if (number := number_in(bare(each))) is not None]
    opening = f"{table.frame.path}: {table.name(key)}, with {len(labels.names)} different values,"
    way_out = "If those are classes, list them in classes."
    if len(numbers) < 0.9 * len(set(keys) - BLANK_NUMBERS) or not numbers:
        unique = len(labels.names) > 0.9 * len(labels) > 20
        return [problem(f"{opening} looks like a name or a text, not a class. {way_out}")] * unique
    whole = all(number % 1 == 0 for number in numbers)
    if whole and len(numbers) <= 20:
        return []
    like_indices = min(numbers) >= -1 and max(numbers) <= 100  # a small site has few of each
    if whole and (
        like_indices and min(numbers) <= 2 or np.median(np.bincount(labels.codes)) >= FEW
    ):
        return [Finding(f"{opening} may be a measurement. Each value is taken as a class.")]
    text = f"{opening} {NOT_CLASSES}, and fpin does no regression. {way_out}"
    return [Finding(text, stops=True, measured=True)]


def _is_second_label(held: StoredColumn, values: np.ndarray, labels: Coded) -> bool:
    """Another annotator's column gives the answer away. With two classes, so might any `yes`."""
    if held.kind != "category" or len(held.levels) < 3:
        return False
    places = np.array([*class_places(held.levels, labels.names), -1])
    if (places[:-1] < 0).any():
        return False
    own = np.array(class_places(labels.names, labels.names))[labels.codes]
    return bool((places[np.nan_to_num(values, nan=-1).astype(int)] == own).mean() > 0.5)


def _unnamed(frame: Frame) -> str:
    columns = enumerate(zip(frame.header.names, frame.cells, strict=True), 1)
    return listed(
        [str(n) for n, (name, cells) in columns if not name and (cells.cast(pl.String) != "").any()]
    )


def _without_totals(frame: Frame) -> Frame:
    if len(frame) < 3 or not says_total(str(column[-1]) for column in frame.cells):
        return frame
    for column in frame.cells:
        cells = column.cast(pl.String).fill_null("").str.strip_chars()
        try:
            numbers = numbers_in(cells, decimal_mark(cells.tail(500), frame.header.separator))
        except Ambiguous:
            continue
        if adds_up(np.nansum(numbers[:-1]), numbers[-1]):
            return frame.where(np.arange(len(frame)) < len(frame) - 1)
    return frame
