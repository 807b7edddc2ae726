"""A table as samples: which column is the label, which are features, and what is amiss."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fpin_core.base.errors import FpinError, listed
from fpin_core.config.groups import DataSettings
from fpin_core.data.data import Coded, Data, Measured, RowNumbers, StoredColumn
from fpin_core.data.findings import Finding, problem
from fpin_core.data.labels import FEWEST_VALUES, are_amounts, asked_objective
from fpin_core.data.readers.cells import Cells
from fpin_core.data.readers.columns import Table
from fpin_core.data.reading import Reading
from fpin_core.data.schema import Kind
from fpin_core.data.spelling import (
    BLANK_NUMBERS,
    class_places,
)
from fpin_core.data.splits import one_label_each


def read_table(path: Path, settings: DataSettings) -> Data:
    """Every column that has no other role may be a feature."""
    table = Table(path, [settings.label_column], reading := Reading.given(settings), settings)
    label, truth, client, group, time = (
        table.places(getattr(settings, f"{role}_column"), f"{role}-column")
        for role in ("label", "true_label", "client", "group", "time")
    )
    rows = _labelled_rows(table, label + truth)
    labels = table.coded(label[0])
    pictures = table.places(settings.picture_column, "picture-column")
    for place in client + pictures:
        if (blank := table.blanks(place)).any():
            text = f"{table.frame.at(int(blank.argmax()))}: {table.names[place]} is empty."
            table.findings.append(Finding(text, place in client or settings.bad_files == "stop"))
    unnamed = [n for n, name in enumerate(table.names) if not (name or table.blanks(n).all())]
    if unnamed:
        text = f"column {listed([str(n + 1) for n in unnamed])} has no heading, and is left out."
        table.findings.append(Finding(f"{path}: {text}"))

    texts = table.places(settings.text_columns, "text-columns")
    chosen = table.places(settings.feature_columns, "feature-columns")
    given = _given(table, reading, texts, pictures)
    free = [p for p, name in enumerate(table.names) if name and p not in label + truth + client]
    unwanted = group + table.places(settings.ignore_columns)
    wanted = chosen + texts + pictures if chosen else free
    ignored = [
        p for p in free if p in unwanted or p not in wanted or given[p].get("kind") == "ignored"
    ]
    if not (features := [place for place in free if place not in ignored]):
        raise FpinError(f"{path} has no feature columns beside {settings.label_column!r}.")

    formats = table.decide({p: given[p] for p in features})
    trusted = chosen + table.places(settings.trust_columns)
    for place, format in formats.items():
        other = _in_its_table(table.columns[place], format.kind, labels, place in trusted)
        if other and not given[place]:
            formats |= table.decide({place: {"kind": other}})
    inputs, columns = table.read(formats)
    others = {f"({p})": StoredColumn(table.columns[p].name, "ignored") for p in ignored}
    identifiers = [p for p in features if formats[p].kind == "identifier"]
    identifiers += [p for p in ignored if _names_people(table.columns[p], labels)]
    answers: list[Coded | Measured] = [labels, *map(table.coded, truth)]
    objective = asked_objective(settings) or _objective(table, label[0], reading, labels, inputs)
    if objective == "amounts":
        others_too = {p: given[p] for p in features}  # which may show the decimal mark
        answers = [_amounts(table, p, others_too | {p: given[p]}) for p in label + truth]
    return Data(
        inputs,
        answers[0],
        ids=RowNumbers(rows),
        clients=table.coded(client[0]) if client else None,
        features=list(columns),
        true_labels=answers[1] if truth else None,
        columns=columns | others,
        findings=table.findings,
        groups=_groups(table, group or identifiers, asked=bool(group)),
        times=_times(table, time[0], given[time[0]]) if time else None,
    )


def _given(
    table: Table, reading: Reading, texts: list[int], pictures: list[int]
) -> list[dict[str, Any]]:
    """What the user has said of each column. A setting goes before the reading."""
    given = [
        {"kind": "" if each.kind in ("unread", "empty") else each.kind, **each.spelling}
        if each
        else {}
        for each in reading.entries_for(table.names)
    ]
    kinds = {"number": table.places(table.settings.number_columns)}
    kinds["category"] = table.places(table.settings.category_columns)
    for kind, places in (kinds | {"text": texts, "picture": pictures}).items():
        for place in places:
            given[place]["kind"] = kind
    return given


def _in_its_table(cells: Cells, kind: Kind, labels: Coded, trusted: bool) -> Kind | None:
    """Another annotator's column gives the answer away. With two classes, so might any `yes`."""
    if trusted and kind == "identifier":
        padded = cells.words[0].str.contains(r"^0\d").any()
        return "number" if cells.numerals[0].readable.mean() > 0.9 and not padded else "category"
    if trusted or kind != "category" or not 3 <= len(cells.counts) <= len(labels.names) + 1:
        return None
    names, codes = cells.words
    places, own = (
        np.array(class_places(each, labels.names)) for each in (names.to_list(), labels.names)
    )
    named = ((places >= 0) | cells.among(BLANK_NUMBERS)).all() and (places >= 0).sum() >= 3
    return "second label" if named and (places[codes] == own[labels.codes]).mean() > 0.5 else None


def _names_people(cells: Cells, labels: Coded) -> bool:
    """A column that is no feature still says which rows belong together."""
    kind = cells.kind() if cells.is_plain else None
    if kind == "category" or (kind == "number" and cells.column.dtype.is_integer()):
        return one_label_each(cells.words[1].astype(float), labels.codes)
    return kind == "identifier"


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


def _objective(
    table: Table, place: int, reading: Reading, labels: Coded, inputs: np.ndarray
) -> str:
    """As the reading says, or else as the label's cells show. Names of classes recur."""
    cells, [entry] = table.columns[place], reading.entries_for([table.names[place]])
    if reading.classes or (entry and entry.kind == "number"):
        return "classes" if reading.classes else "amounts"
    if len(labels.names) < FEWEST_VALUES:
        return "classes"
    twofold, filled = cells.numerals[0], ~cells.among(BLANK_NUMBERS)
    numbers = np.fmin(*(twofold.settled(mark)[0] for mark in ".,"))
    is_code = cells.words[0].str.contains(r"^0\d").any()
    if twofold.readable.sum() >= 0.9 * filled.sum() and not is_code:
        has_unit = cells.unit not in ("", "fraction")
        return "amounts" if has_unit or are_amounts(numbers[labels.codes], inputs) else "classes"
    if len(labels.names) > 0.9 * len(labels) > 20:
        text = f"{cells.name}, with {len(labels.names)} different values, looks like a name or a "
        text += "text, not a class. If those are classes, list them in classes."
        table.findings.append(problem(f"{table.frame.path}: {text}"))
    return "classes"


def _amounts(table: Table, place: int, given: Mapping[int, Mapping[str, Any]]) -> Measured:
    format = table.decide({**given, place: {**given[place], "kind": "number"}})[place]
    before = len(table.findings)
    values, columns = table.read({place: format})
    # No other holder's spelling settles a label.
    table.findings[before:] = [each._replace(unsettled=False) for each in table.findings[before:]]
    [held] = columns.values()
    return Measured(values[:, 0].astype(float), held.format.model_copy(update={"kind": "number"}))
