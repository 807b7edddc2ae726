"""What a federation's data looks like, agreed once so that every node reads its own alike."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fpin_core.base.errors import FpinError
from fpin_core.data.spelling import LONGEST_NAME, answer_key, class_key, fold

MOST_CLASSES = 10_000
MOST_CATEGORIES = 100  # of one column; the rarer ones count as blank
LARGEST_VALUE = 1e30  # of an input, so that float32 can still add many up
FEW = 5  # a value that fewer rows hold never leaves its node

Name = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]
Count = Annotated[int, Field(ge=0, le=10**9)]
Moment = Annotated[float, Field(ge=-1e60, le=1e60)]
Variance = Annotated[Moment, Field(ge=0)]

FeatureKind = Literal["number", "true/false", "date", "category", "text", "picture"]
Kind = (
    FeatureKind | Literal["identifier", "free text", "second label", "empty", "unread", "ignored"]
)
NUMERIC, ENCODED = ("number", "true/false", "date"), ("text", "picture")
FEATURES = get_args(FeatureKind)

_FROM_A_NODE = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ColumnSummary(BaseModel):
    """One holder's column. It has a mean and a variance if numeric, and many if encoded."""

    model_config = _FROM_A_NODE

    name: Name
    kind: Kind
    filled: Count = 0
    mean: tuple[Moment, ...] = ()
    variance: tuple[Variance, ...] = ()
    categories: Annotated[dict[Name, Count], Field(max_length=MOST_CATEGORIES)] = {}

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if len(self.mean) != len(self.variance) or (self.kind in NUMERIC and len(self.mean) > 1):
            raise ValueError("one mean and one variance per value")
        return self


class Manifest(BaseModel):
    """What one holder of data has, in names and sums alone.

    `kept` and `held_out` count each class's samples. A table has a summary of each column in
    `table`. Other data has a `shape`, and a `mean` and a `variance` along its last axis: per
    feature, or per colour channel. `features` are the names that a task has given to that axis.
    """

    model_config = _FROM_A_NODE

    samples: Count
    own_split: bool
    classes: Annotated[tuple[Name, ...], Field(max_length=MOST_CLASSES)]
    kept: tuple[Count, ...]
    held_out: tuple[Count, ...]
    table: tuple[ColumnSummary, ...] = ()
    shape: Annotated[tuple[Annotated[int, Field(ge=1, le=10**6)], ...], Field(max_length=4)] = ()
    features: tuple[Name, ...] = ()
    mean: tuple[Moment, ...] = ()
    variance: tuple[Variance, ...] = ()

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if not len(self.kept) == len(self.held_out) == len(self.classes):
            raise ValueError("one count per class")
        if bool(self.table) == bool(self.shape):
            raise ValueError("either a table or a shape")
        if self.shape and not len(self.mean) == len(self.variance) == self.shape[-1]:
            raise ValueError("one mean and one variance per feature")
        if self.shape and len(self.features) not in (0, self.shape[-1]):
            raise ValueError("one name per feature")
        return self

    @property
    def columns(self) -> tuple[ColumnSummary, ...]:
        """None, unless each sample is one row of named values."""
        if self.table:
            return self.table
        moments = zip(self.features, self.mean, self.variance, strict=False)
        return tuple(
            ColumnSummary(
                name=name, kind="number", filled=self.samples, mean=(mean,), variance=(variance,)
            )
            for name, mean, variance in (moments if len(self.shape) == 1 else ())
        )

    def counts(self, hold_out: bool) -> tuple[Sequence[int], Sequence[int]]:
        """By class: the training samples, and the test samples.

        Data without a test split of its own gives up a part only if asked to.
        """
        kept, held = self.kept, self.held_out
        if hold_out or self.own_split:
            return kept, held
        return [one + other for one, other in zip(kept, held, strict=True)], [0] * len(held)


class Column(BaseModel):
    """How one of a table's columns becomes `width` inputs of the model.

    A blank number becomes `fill`, and sets one more input if `marks_blanks`. A `constant` one is
    always `fill`, as the model has seen nothing else. Each of the `categories` has an input.
    """

    model_config = ConfigDict(frozen=True)

    name: str
    kind: Kind
    width: int = 0
    fill: float = 0.0
    constant: bool = False
    marks_blanks: bool = False
    categories: tuple[str, ...] = ()


class Schema(BaseModel):
    """The class names, in index order, and one sample's `shape`: (features,) or (h, w, channels).

    Inputs are standardised with `mean` and `scale` along the last axis. A table's `columns` make
    up its `features`, in order. `uneven` says that one class far outnumbers the rest.
    `frozen` is the SHA-256 of the model's frozen parameters, if they do not travel.
    """

    model_config = ConfigDict(frozen=True)

    classes: tuple[str, ...]
    shape: tuple[int, ...]
    features: tuple[str, ...]
    mean: tuple[float, ...]
    scale: tuple[float, ...]
    columns: tuple[Column, ...] = ()
    uneven: bool = False
    frozen: str = ""

    @property
    def used(self) -> list[Column]:
        """The columns that the model reads. A schema from the first release has only `features`."""
        if self.columns or len(self.shape) != 1:
            return [column for column in self.columns if column.width]
        means = zip(self.features, self.mean, strict=False)
        return [Column(name=name, kind="number", width=1, fill=mean) for name, mean in means]


def class_places(held: Sequence[str], classes: Sequence[str]) -> list[int]:
    """The index among `classes` of each class held, or -1."""
    places = [-1] * len(held)
    for key in (fold, class_key, answer_key):  # the closest spelling counts
        if -1 in places:
            known = {key(name): place for place, name in enumerate(classes)}
            places = [
                known.get(key(n), -1) if at < 0 else at for n, at in zip(held, places, strict=True)
            ]
    return places


def feature_order(held: Sequence[str], wanted: Sequence[str], holder: object) -> list[int]:
    """Where each `wanted` feature is along the last axis of a task's own arrays."""
    places = {fold(name): place for place, name in enumerate(held)}
    if lacking := [name for name in wanted if fold(name) not in places]:
        raise FpinError(f"{holder} lacks the feature {lacking[0]!r}.")
    return [places[fold(name)] for name in wanted]
