"""Labelled samples as a reader gives them, before they are cached."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from fpin_core.data.findings import Finding
from fpin_core.data.schema import Format, Kind
from mechanism.arrays import Floats, Indices


@dataclass(frozen=True)
class Coded:
    """A long list of few names."""

    names: Sequence[str]
    codes: Indices

    @classmethod
    def of(cls, values: Any) -> "Coded":
        if isinstance(values, Coded):
            return values
        names, codes = np.unique(np.asarray(values).ravel().astype(str), return_inverse=True)
        return cls(names.tolist(), codes)

    @classmethod
    def joined(cls, parts: Sequence["Coded"]) -> Self:
        starts = np.cumsum([0, *(len(part.names) for part in parts)])
        codes = [part.codes + start for part, start in zip(parts, starts, strict=False)]
        return cls([name for part in parts for name in part.names], np.concatenate(codes))

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[str]:
        return (self.names[code] for code in self.codes.tolist())


@dataclass(frozen=True)
class Measured:
    """Labels that are amounts, with how they were written. A blank is NaN."""

    values: Floats
    format: Format

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[float]:
        return map(float, self.values)


@dataclass(frozen=True)
class RowNumbers:
    """The ids of a table's samples, which are spelt out only when they are needed."""

    numbers: Indices

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[str]:
        return (f"row {number}" for number in self.numbers.tolist())


@dataclass(frozen=True)
class StoredColumn:
    """How one holder has a table's column.

    With `levels`, the column's numbers are places in that list: of categories, of texts, or of
    pictures. A blank is NaN.
    """

    name: str
    kind: Kind
    levels: Any = None
    spelling: Mapping[str, Any] = field(default_factory=dict)

    @property
    def format(self) -> Format:
        return Format(name=self.name, kind=self.kind, **self.spelling)


@dataclass(frozen=True)
class Data:
    """Labelled samples, as a reader or a `Task` returns them.

    `inputs` is an array with one row per sample (images are height × width × channels), or any
    sequence of such rows; `labels` are classes or amounts. The rest is optional: which
    samples are `held_out` for testing, their `ids`, the `clients` that hold them, the names
    of a table's `features`, and the `true_labels` for a simulation to score `labels` against.

    fpin's own readers add how each feature is held, by its name, their `findings`, and for
    the split the `groups` and the `times` of the rows.
    """

    inputs: Any
    labels: Sequence[Any] | np.ndarray | Coded | Measured
    held_out: Sequence[bool] | np.ndarray | None = None
    ids: Sequence[str] | RowNumbers | None = None
    clients: Sequence[str] | Coded | None = None
    features: Sequence[str] = ()
    true_labels: Sequence[Any] | np.ndarray | Coded | Measured | None = None
    columns: Mapping[str, StoredColumn] = field(default_factory=dict)
    findings: Sequence[Finding] = ()
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    @property
    def is_table(self) -> bool:
        """Whether each sample is one row of named floats. A task's integers stay as they are."""
        if self.columns:
            return True
        first = np.asarray(self.inputs[0] if len(self.features) and len(self.inputs) else 0)
        return first.ndim == 1 and first.dtype.kind == "f"

    def held(self) -> list[StoredColumn]:
        """One for each column of `inputs`, if `is_table`."""
        return [self.columns.get(name, StoredColumn(name, "number")) for name in self.features]
