"""From a row's values to the model's inputs. Training, `predict` and the export all use this."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fpin_core.data.data import StoredColumn
from fpin_core.data.findings import Finding, problem, refuse_problems
from fpin_core.data.reading import same_kind
from fpin_core.data.schema import ENCODED, NUMERIC, Column, Schema
from fpin_core.data.spelling import class_places, column_places

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
WAVES = (1, 2, 3, 4)  # in a day, each as a sine and a cosine. Together they tell hours apart
_SAMPLE = 10_000  # rows, which show how well a column fits


def parts_of(column: Column) -> list[tuple[str, str, tuple[float, ...]]]:
    """For each of its inputs: the ending of its name, the step that makes it, and its numbers."""
    if column.kind in ENCODED:
        return [(f" {number}", "vector", ()) for number in range(column.width)]
    if column.kind not in NUMERIC:
        return [(f" = {name}", "is", (place,)) for place, name in enumerate(column.categories)]
    limits = (column.fill, column.fill) if column.constant else column.limits
    waves = [
        (f" {name} {n}", "wave", (2 * math.pi * n, phase))
        for n in WAVES
        for name, phase in (("sine", 0), ("cosine", math.pi / 2))
    ]
    return [
        ("", "number", (column.knee or 1, bool(column.knee), *limits, column.fill)),
        *[(" is blank", "blank", ())] * column.marks_blanks,
        *[(f" = {name}", "weekday", (n,)) for n, name in enumerate(WEEKDAYS)] * column.has_weekday,
        *waves * column.has_hours,
    ]


class Inputs:
    """`arrays` is numpy or torch. Each step takes all of its columns at once."""

    def __init__(self, columns: Sequence[Column], arrays: Any = np) -> None:
        steps, inputs = defaultdict(list), defaultdict(list)
        parts = [
            (place, *part) for place, column in enumerate(columns) for part in parts_of(column)
        ]
        for position, (place, _, step, numbers) in enumerate(parts):
            steps[step].append((place, *numbers))
            inputs[step].append(position)
        made = [
            position
            for step in sorted(inputs, key=lambda step: step == "vector")
            for position in inputs[step]
        ]
        self._arrays, self._order = arrays, arrays.asarray(np.argsort(made))
        self._bends = any(column.knee for column in columns)
        self._steps = {
            step: (
                arrays.asarray([row[0] for row in rows]),
                [*map(arrays.asarray, np.array(rows, np.float32).T[1:].copy())],
            )
            for step, rows in steps.items()
            if step != "vector"
        }

    def __call__(self, values: Any, vectors: Sequence[Any]) -> Any:
        """`values` has a number or a category's index for each column, and NaN for a blank."""
        xp, blocks = self._arrays, []
        for step, (places, numbers) in self._steps.items():
            x = values[:, places]
            if step == "number":
                knee, is_skewed, low, high, fill = numbers
                bent = xp.where(is_skewed > 0, xp.asinh(x / knee), x) if self._bends else x
                block = xp.where(xp.isfinite(x), xp.minimum(xp.maximum(bent, low), high), fill)
            elif step == "wave":
                wave = xp.sin((x - xp.floor(x)) * numbers[0] + numbers[1])
                block = xp.where(xp.isfinite(x), wave, 0)
            elif step == "weekday":  # 1970 began on a Thursday
                days = xp.floor(x) + 3
                block = days - 7 * xp.floor(days / 7) == numbers[0]
            else:
                block = ~xp.isfinite(x) if step == "blank" else x == numbers[0]
            blocks.append(block * xp.ones(1, dtype=xp.float32))
        return xp.concat([*blocks, *vectors], 1)[:, self._order]


class Layout:
    """Called with some of one holder's stored rows. `vectors` has an encoded column's, by place.

    `findings` says where many values are in none of a column's categories.
    """

    def __init__(
        self,
        stored: np.ndarray,
        held: Sequence[StoredColumn],
        vectors: Mapping[int, np.ndarray],
        schema: Schema,
        source: str,
    ) -> None:
        self.held, self._columns, self._inputs = held, schema.used, Inputs(schema.used)
        self._places = column_places([c.name for c in self._columns], [each.name for each in held])
        self._categories, self._vectors = dict[int, np.ndarray](), dict[int, np.ndarray]()
        self.findings: list[Finding] = []
        for n, (column, place) in enumerate(zip(self._columns, self._places, strict=True)):
            if place < 0:
                self.findings.append(
                    problem(f"{source} lacks the column {column.name!r}, which the model uses.")
                )
            elif (
                column.kind in ENCODED
                and place in vectors
                and vectors[place].shape[1] == column.width
            ):
                self._vectors[n] = vectors[place]
            elif column.kind in ENCODED or not (
                same_kind(held[place].kind, column.kind) or held[place].kind == "unread"
            ):
                self.findings.append(
                    problem(
                        f"{source} does not hold {column.name} as {column.kind}, as the model does."
                    )
                )
            elif column.kind == "category":
                places = np.array([*class_places(held[place].levels or (), column.categories), -1])
                self._categories[n] = np.where(places < 0, np.nan, places)
                codes = stored[:: len(stored) // _SAMPLE + 1, place]
                lost = places[codes[np.isfinite(codes)].astype(int)] < 0
                if lost.sum() > len(lost) / 10:
                    share = f"{lost.mean():.0%} of {column.name}'s values"
                    text = f"{source}: {share} are rare or new, and count as blank."
                    self.findings.append(Finding(text))
        refuse_problems(self.findings)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        values = rows[:, self._places]
        for n, places in self._categories.items():
            values[:, n] = by_level(places, values[:, n])
        with np.errstate(over="ignore", invalid="ignore"):
            return np.ascontiguousarray(
                self._inputs(values, [by_level(v, values[:, n]) for n, v in self._vectors.items()])
            )

    def far_out(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """By column, the rows whose number is past its limits."""
        found = {}
        for column, place in zip(self._columns, self._places, strict=True):
            values = np.asinh(rows[:, place] / column.knee) if column.knee else rows[:, place]
            found[column.name] = (values < column.limits[0]) | (values > column.limits[1])
        return {name: rows for name, rows in found.items() if rows.any()}


def by_level(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """A blank takes the table's last row."""
    return np.asarray(table[np.where(np.isnan(codes), -1, codes).astype(np.intp)])
