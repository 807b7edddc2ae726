"""From one holder's columns to the model's inputs, as the federation has agreed on them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fpin_core.data.data import StoredColumn
from fpin_core.data.findings import Finding, problem, refuse_problems
from fpin_core.data.schema import ENCODED, NUMERIC, Column, Schema
from fpin_core.data.spelling import heading, number_in, value_key

_SAMPLE = 10_000  # rows, which show how well a column fits

Convert = Callable[[np.ndarray], np.ndarray]


class Layout:
    """Called with some stored rows. `vectors` has an encoded column's, by the column's place.

    `findings` says where many values are in none of a column's categories. Unless it is `strict`,
    values that cannot be read count as blank, however many they are.
    """

    def __init__(
        self,
        stored: np.ndarray,
        held: Sequence[StoredColumn],
        vectors: Mapping[int, np.ndarray],
        schema: Schema,
        source: str,
        strict: bool = True,
    ) -> None:
        places = {heading(each.name): place for place, each in enumerate(held)}
        self._width, start, problems = schema.shape[0], 0, []
        self.findings: list[Finding] = []
        self._others: list[tuple[int, int, Column, Convert]] = []
        plain: list[tuple[int, int, float]] = []  # most columns, which are copied in one step
        for column in schema.used:
            if (place := places.get(heading(column.name))) is None:
                problems.append(f"{source} lacks the column {column.name!r}, which the model uses.")
            elif column.kind in ENCODED:
                if place not in vectors or vectors[place].shape[1] != column.width:
                    problems.append(f"{source}: {column.name} was not encoded as the model's was.")
                else:
                    self._others.append((place, start, column, _by_level(vectors[place])))
            elif _is_plain(held[place], column):
                plain.append((place, start, column.fill))
            else:
                convert = converter(held[place], column)
                self._others.append((place, start, column, convert))
                some = stored[:: len(stored) // _SAMPLE + 1, place]
                self.findings += unread_values(source, held[place], column, some, convert(some))
            start += column.width
        refuse_problems([*map(problem, problems), *(self.findings if strict else ())])
        table = np.reshape(plain, (-1, 3))
        self._from, self._to = table[:, :2].T.astype(np.intp)
        self._fills = table[:, 2].astype(np.float32)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        inputs = np.zeros((len(rows), self._width), np.float32)
        numbers = rows[:, self._from]
        inputs[:, self._to] = np.where(np.isnan(numbers), self._fills, numbers)
        for place, start, column, convert in self._others:
            values = convert(rows[:, place])
            if column.kind in ENCODED:
                inputs[:, start : start + column.width] = values
                continue
            blank = np.isnan(values)
            if column.kind == "category":
                inputs[~blank, start + values[~blank].astype(np.intp)] = 1
                continue
            inputs[:, start] = np.where(blank | column.constant, column.fill, values)
            if column.marks_blanks:
                inputs[:, start + 1] = blank
        return inputs


def same_kind(held: str, agreed: str) -> bool:
    return held in (agreed, "empty") or {held, agreed} == {"number", "true/false"}


def converter(held: StoredColumn, column: Column) -> Convert:
    """Stored values as the agreed kind: a number, or the index of a category. NaN if neither."""
    if "date" in (held.kind, column.kind) and not same_kind(held.kind, column.kind):
        return lambda values: np.full(len(values), np.nan)
    if held.levels is None and column.kind in NUMERIC:
        return lambda values: values
    keys = {value_key(name): place for place, name in enumerate(column.categories)}
    if held.levels is not None:
        meaning = number_in if column.kind in NUMERIC else keys.get
        return _by_level(
            np.array([*(meaning(value_key(n)) for n in held.levels), None], np.float32)
        )
    numbers = np.array([number_in(key) for key in keys], np.float32)

    def match(values: np.ndarray) -> np.ndarray:
        equal = values[:, None] == numbers
        return np.where(equal.any(axis=1), equal.argmax(axis=1), np.nan)

    return match


def unread_values(
    source: str, held: StoredColumn, column: Column, before: np.ndarray, after: np.ndarray
) -> list[Finding]:
    """Words that the others lack may be merely rare. Words where they have numbers are a fault."""
    lost = 1 - np.isfinite(after).sum() / filled if (filled := np.isfinite(before).sum()) else 0
    if held.levels is not None and column.kind == "category":
        text = (
            f"{source}: {lost:.0%} of {column.name}'s values are rare or new, and count as blank."
        )
        return [Finding(text)] * bool(lost > 0.1)
    result = "Write it as they do." if lost > 0.5 else f"{lost:.1%} of its cells count as blank."
    return [Finding(f"{other_kind(source, held.kind, column)} {result}", bool(lost > 0.5))] * bool(
        lost
    )


def other_kind(source: str, held: str, column: Column) -> str:
    return f"{source} holds {column.name} as {held}, but the others hold it as {column.kind}."


def _is_plain(held: StoredColumn, column: Column) -> bool:
    simple = column.kind in NUMERIC and not (column.constant or column.marks_blanks)
    return simple and held.levels is None and same_kind(held.kind, column.kind)


def _by_level(table: np.ndarray) -> Convert:
    """A blank takes the table's last row."""
    return lambda codes: table[np.where(np.isnan(codes), -1, codes).astype(np.intp)]
