"""A table as samples: which column is the label, which are features, and what is amiss."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fpin_core.base.errors import FpinError, listed
from fpin_core.base.machine import on_all_cores
from fpin_core.config.groups import DataSettings
from fpin_core.config.settings import names_in
from fpin_core.data.data import Coded, Data, RowNumbers, StoredColumn
from fpin_core.data.findings import NOT_CLASSES, Finding, problem
from fpin_core.data.readers.cells import FEW_KINDS, OPEN_DATE, OPEN_NUMBER, Cells, Values
from fpin_core.data.readers.frames import Frame, read_frame
from fpin_core.data.readers.images import Images
from fpin_core.data.readers.numerals import numeral
from fpin_core.data.readers.rows import adds_up, says_total, suggestion
from fpin_core.data.readers.sheets import unescaped
from fpin_core.data.reading import Reading
from fpin_core.data.schema import FEW, LARGEST_VALUE, Format, Kind
from fpin_core.data.spelling import (
    BLANK_NUMBERS,
    class_key,
    class_places,
    column_places,
    heading,
    keys_of,
)


class Table:
    """A file's columns by their places, and the `findings` of reading them."""

    def __init__(
        self, path: Path, needed: Sequence[str], reading: Reading, settings: DataSettings
    ) -> None:
        s = settings
        words = [
            s.label_column,
            s.true_label_column,
            s.client_column,
            s.group_column,
            s.picture_column,
        ]
        words += [*names_in(s.category_columns), *names_in(s.text_columns)]
        words += [
            each.name for each in reading.columns if each.kind != "number" or each.decimal == ","
        ]
        as_text = {*map(heading, words)}
        frame = _without_totals(read_frame(path, needed, lambda name: heading(name) in as_text))
        self.settings = settings
        self.findings = list(frame.findings)
        self.names = frame.header.names
        self.keep(frame)

    def keep(self, frame: Frame) -> None:
        self.frame, self.columns = frame, [*map(Cells, self.names, frame.cells)]

    def places(self, listing: str, setting: str = "") -> list[int]:
        """Of the columns that it has. With the name of a `setting`, it must have them all."""
        names = [listing] if setting.endswith("column") and listing else names_in(listing)
        places = column_places(names, self.names)
        for name in [
            name for name, at in zip(names, places, strict=True) if at < 0 and setting in _NEEDED
        ]:
            text = f"{self.frame.path} has no column {name!r}, which {setting} names."
            self.findings.append(problem(text + suggestion(name, self.names)))
        return [place for place in places if place >= 0]

    def coded(self, place: int) -> Coded:
        cells, codes = self.columns[place].words
        return Coded([unescaped(cell) for cell in cells], codes)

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
        if cells.column.dtype.is_nested() or cells.column.dtype == pl.Binary:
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
                fixes = "number-columns (such cells then count as blank) or category-columns"
                yield problem(f"{text} Correct it, or list the column in {fixes}.")
            elif count > max(np.isfinite(values.numbers).sum(), FEW):
                yield problem(f"{text} The run reads that column as numbers.")
            else:
                yield Finding(f"{text} Such cells count as blank.")


_NEEDED = ("text-columns", "picture-column", "feature-columns")


def _only(choices: set[str]) -> str:
    return min(choices) if len(choices) == 1 else ""


def read_table(path: Path, settings: DataSettings) -> Data:
    """Every column that has no other role may be a feature."""
    table = Table(path, [settings.label_column], reading := Reading.given(settings), settings)
    label, truth, client, group, time = (
        table.places(getattr(settings, f"{role}_column"), f"{role}-column")
        for role in ("label", "true_label", "client", "group", "time")
    )
    rows = _labelled_rows(table, label + truth)
    labels = table.coded(label[0])
    table.findings += _label_findings(table, table.columns[label[0]].name, labels)
    pictures = table.places(settings.picture_column, "picture-column")
    for place in (place for place in client + pictures if table.blanks(place).any()):
        text = (
            f"{table.frame.at(int(table.blanks(place).argmax()))}: {table.names[place]} is empty."
        )
        table.findings.append(Finding(text, place in client or settings.bad_files == "stop"))

    given = {
        at: {"kind": e.kind if e.kind not in ("unread", "empty") else "", **e.spelling} if e else {}
        for at, e in enumerate(reading.entries_for(table.names))
    }
    texts = table.places(settings.text_columns, "text-columns")
    chosen = table.places(settings.feature_columns, "feature-columns")
    numbers = table.places(settings.number_columns)
    categories = table.places(settings.category_columns)
    for kind, places in {
        "number": numbers,
        "category": categories,
        "text": texts,
        "picture": pictures,
    }.items():
        given |= {place: {**given[place], "kind": kind} for place in places}
    free = [p for p, name in enumerate(table.names) if name and p not in label + truth + client]
    ignored = group + table.places(settings.ignore_columns)
    ignored += [p for p in free if given[p].get("kind") == "ignored"]
    ignored += [p for p in free if chosen and p not in chosen + texts + pictures]
    if not (features := [place for place in free if place not in ignored]):
        raise FpinError(f"{path} has no feature columns beside {settings.label_column!r}.")
    if unnamed := [
        str(n)
        for n, c in enumerate(table.columns, 1)
        if not c.name and not table.blanks(n - 1).all()
    ]:
        table.findings.append(
            Finding(f"{path}: column {listed(unnamed)} has no heading, and is left out.")
        )

    formats = table.decide({p: given[p] for p in features})
    trusted = chosen + table.places(settings.trust_columns)
    for place, format in formats.items():
        other = _in_its_table(table.columns[place], format.kind, labels, place in trusted)
        if other and not given[place]:
            formats |= table.decide({place: {"kind": other}})
    inputs, columns = table.read(formats)
    others = {
        f"({p})": StoredColumn(table.columns[p].name, "ignored") for p in ignored if p in free
    }
    identifiers = [place for place in features if formats[place].kind == "identifier"]
    return Data(
        inputs,
        labels,
        ids=RowNumbers(rows),
        clients=table.coded(client[0]) if client else None,
        features=list(columns),
        true_labels=table.coded(truth[0]) if truth else None,
        columns=columns | others,
        findings=table.findings,
        groups=_groups(table, group or identifiers, asked=bool(group)),
        times=_times(table, time[0], given[time[0]]) if time else None,
    )


def _in_its_table(cells: Cells, kind: Kind, labels: Coded, trusted: bool) -> Kind | None:
    """Another annotator's column gives the answer away. With two classes, so might any `yes`."""
    if trusted and kind == "identifier":
        return (
            "number"
            if cells.typed
            or cells.numerals[0].readable.mean() > 0.9
            and not cells.words[0].str.contains(r"^0\d").any()
            else "category"
        )
    if trusted or kind != "category" or not 3 <= len(cells.counts) <= len(labels.names) + 1:
        return None
    names, codes = cells.words
    places, own = (
        np.array(class_places(each, labels.names)) for each in (names.to_list(), labels.names)
    )
    named = ((places >= 0) | cells.among(BLANK_NUMBERS)).all() and (places >= 0).sum() >= 3
    return "second label" if named and (places[codes] == own[labels.codes]).mean() > 0.5 else None


def _groups(table: Table, places: Sequence[int], asked: bool) -> np.ndarray | None:
    """A number for each person or thing, and 0 for a blank. The coarsest identifier counts."""
    columns = {table.names[place]: table.columns[place].column for place in places}
    repeats = Counter({name: c.count() - c.drop_nulls().n_unique() for name, c in columns.items()})
    if not (asked or +repeats):
        return None
    [(name, _)] = repeats.most_common(1)
    if not asked:
        text = f"{name} recurs, so the rows that share it stay on one side of the split."
        table.findings.append(Finding(f"{text} To choose another column, set group-column."))
    cells = columns[name].cast(pl.String).fill_null("").str.strip_chars().str.to_lowercase()
    return np.where(
        cells.is_in([*BLANK_NUMBERS]).to_numpy(), 0, cells.str.strip_suffix(".0").hash().to_numpy()
    )


def _times(table: Table, place: int, given: Mapping[str, Any]) -> np.ndarray:
    cells = table.columns[place]
    kind = "date" if not cells.typed and cells.dates.readable.any() else "number"
    [format] = table.decide({place: {**given, "kind": kind}}).values()
    if (values := cells.read(format)).odd:
        table.findings.append(
            problem(f"time-column needs a date or a number in each row of {cells.name}.")
        )
        table.read({place: format})
    return np.where(np.isnan(values.numbers), -np.inf, values.numbers)


def _labelled_rows(table: Table, places: Sequence[int]) -> np.ndarray:
    """Drops the others, and returns these rows' numbers, by which owners' corrections know them."""
    filled, keep = table.frame.filled(), ~np.any([table.blanks(place) for place in places], axis=0)
    if not keep.any():
        raise FpinError(f"{table.frame.path} has no row with a {table.names[places[0]]!r}.")
    if lines := [str(line) for line in table.frame.lines[filled & ~keep]]:
        notice = f"{len(lines)} rows have no label, and are left out. They are at {listed(lines)}."
        table.findings.append(Finding(f"{table.frame.path}: {notice}"))
    if not keep.all():
        table.keep(table.frame.where(keep))
    return np.flatnonzero(keep[filled]) + 1


def _label_findings(table: Table, name: str, labels: Coded) -> list[Finding]:
    """Class numbers start near zero, and names recur. Anything else would buy a useless model."""
    settings = table.settings
    if settings.classes or settings.data_version == 1 or len(labels.names) <= 10:
        return []
    keys = {class_key(name) for name in labels.names[:2000]} - BLANK_NUMBERS
    read = [(np.fmin(point, comma), unit) for point, comma, unit in map(numeral, keys)]
    [(unit, _)] = Counter(unit for _, unit in read).most_common(1)
    numbers = [number for number, own in read if own in ("", unit) and np.isfinite(number)]
    opening = f"{table.frame.path}: {name}, with {len(labels.names)} different values,"
    way_out = "If those are classes, list them in classes."
    if len(numbers) < 0.9 * len(keys):
        unique = len(labels.names) > 0.9 * len(labels) > 20
        return [problem(f"{opening} looks like a name or a text, not a class. {way_out}")] * unique
    whole = not unit and all(number % 1 == 0 for number in numbers)
    if whole and len(numbers) <= FEW_KINDS:
        return []
    like_indices = -1 <= min(numbers) <= 2 and max(numbers) <= 100  # a small site has few of each
    if whole and (like_indices or np.median(np.bincount(labels.codes)) >= FEW):
        return [Finding(f"{opening} may be a measurement. Each value is taken as a class.")]
    text = f"{opening} {NOT_CLASSES}, and fpin does no regression. {way_out}"
    return [Finding(text, stops=True, measured=True)]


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
