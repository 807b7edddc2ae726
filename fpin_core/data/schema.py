"""What a federation's data looks like, agreed once so that every node reads its own alike."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fpin_core.base.errors import FpinError
from fpin_core.data.spelling import LONGEST_NAME, column_places

MOST_CLASSES = 10_000
MOST_CATEGORIES = 100  # of one column; the rarer ones count as blank
LARGEST_VALUE = 1e30  # of an input, so that float32 can still add many up
MOST_QUANTILES, MOST_COMMON = 64, 128  # in a holder's sketch of one column
FEW = 5  # a value that fewer rows hold never leaves its node

Name = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]
Count = Annotated[int, Field(ge=0, le=10**9)]
Moment = Annotated[float, Field(ge=-1e60, le=1e60)]
Logarithm = Annotated[float, Field(ge=-200, le=10**4)]
Variance = Annotated[Moment, Field(ge=0)]

FeatureKind = Literal["number", "true/false", "date", "time", "category", "text", "picture"]
Kind = (
    FeatureKind | Literal["identifier", "free text", "second label", "empty", "unread", "ignored"]
)
NUMERIC, ENCODED = ("number", "true/false", "date", "time"), ("text", "picture")
FEATURES = get_args(FeatureKind)

_FROM_A_NODE = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Format(BaseModel):
    """How a column's cells are read.

    `decimal` and `order` settle only a cell that can be read in two ways, such as 1,750 or
    01/02/2024. The `unit` is the one that a cell may carry. A "fraction" may carry a percent sign.
    """

    model_config = _FROM_A_NODE

    name: str
    kind: Kind
    decimal: Literal["", ".", ","] = ""
    order: Literal["", "day first", "month first"] = ""
    unit: Annotated[str, Field(max_length=20)] = ""

    @property
    def spelling(self) -> dict[str, Any]:
        return self.model_dump(include={"decimal", "order", "unit"}, exclude_defaults=True)


class ColumnSummary(Format):
    """One holder's column. It has a mean and a variance if numeric, and many if encoded.

    `sizes` describe the numbers other than 0: their count, the share that is negative, and the
    mean and the variance of their logarithms. `tells` is what gives the label away, if anything.
    `quantiles` are rounded, and `common` has the numbers that recur, if most of the rows hold one.
    """

    name: Name
    has_hours: bool = False
    tells: Literal["", "values", "blanks", "with others"] = ""
    sizes: tuple[Count, Annotated[float, Field(ge=0, le=1)], Logarithm, Logarithm] = (0, 0, 0, 0)
    filled: Count = 0
    mean: tuple[Moment, ...] = ()
    variance: tuple[Variance, ...] = ()
    quantiles: Annotated[tuple[Moment, ...], Field(max_length=MOST_QUANTILES)] = ()
    common: Annotated[tuple[Moment, ...], Field(max_length=MOST_COMMON)] = ()
    categories: Annotated[dict[Name, Count], Field(max_length=MOST_CATEGORIES)] = {}

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if len(self.mean) != len(self.variance) or (self.kind in NUMERIC and len(self.mean) > 1):
            raise ValueError("one mean and one variance per value")
        return self


class Manifest(BaseModel):
    """What one holder of data has, in names and sums alone.

    `kept` and `held_out` count each class's samples. If the label is an `amount`, there are no
    classes, and each has one count. A table has a summary of each column in `table`. Other data
    has a `shape`, and a `mean` and a `variance` along its last axis: per feature, or per colour
    channel. `features` are the names that a task has given to that axis.
    """

    model_config = _FROM_A_NODE

    samples: Count
    own_split: bool
    classes: Annotated[tuple[Name, ...], Field(max_length=MOST_CLASSES)]
    kept: tuple[Count, ...]
    held_out: tuple[Count, ...]
    amount: ColumnSummary | None = None
    table: tuple[ColumnSummary, ...] = ()
    shape: Annotated[tuple[Annotated[int, Field(ge=1, le=10**6)], ...], Field(max_length=4)] = ()
    features: tuple[Name, ...] = ()
    mean: tuple[Moment, ...] = ()
    variance: tuple[Variance, ...] = ()

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if self.amount and (self.classes or self.amount.kind != "number"):
            raise ValueError("either classes or an amount")
        if not len(self.kept) == len(self.held_out) == (1 if self.amount else len(self.classes)):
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

    @property
    def objective(self) -> str:
        return "amounts" if self.amount else "classes"

    def counts(self, hold_out: bool) -> tuple[Sequence[int], Sequence[int]]:
        """By class: the training samples, and the test samples.

        Data without a test split of its own gives up a part only if asked to.
        """
        kept, held = self.kept, self.held_out
        if hold_out or self.own_split:
            return kept, held
        return [one + other for one, other in zip(kept, held, strict=True)], [0] * len(held)


class Column(Format):
    """How one of a table's columns becomes `width` inputs of the model.

    A skewed amount x becomes asinh(x / `knee`). A number is then kept within its `limits`. A blank
    becomes `fill`, and sets one more input if `marks_blanks`. A `constant` one is always `fill`, as
    the model has seen nothing else. Each of the `categories` has an input, and so has each day of
    the week if `has_weekday`. The time of day is a few waves, if it `has_hours`.
    """

    width: int = 0
    fill: float = 0.0
    knee: float = 0.0
    limits: tuple[float, float] = (-LARGEST_VALUE, LARGEST_VALUE)
    constant: bool = False
    marks_blanks: bool = False
    has_weekday: bool = False
    has_hours: bool = False
    categories: tuple[str, ...] = ()


class Amount(Format):
    """A label that is a number. Training takes none past its `limits`, and no answer is.

    A model's output o stands for `mean` + `scale` · o, or for `mean` · exp(o) if it is `skewed`.
    """

    mean: float
    scale: float
    limits: tuple[float, float]
    skewed: bool = False


class TablePlan(BaseModel):
    """What the table model is built from. Places and values are those of the standardised inputs.

    A ramp (place, low, high, mean) rises from 0 to 1 between two values of one input. A code
    (place, value) is 1 at exactly that value. `rows` and `guessing_loss` are the federation's.
    """

    model_config = ConfigDict(frozen=True)

    ramps: tuple[tuple[float, float, float, float], ...]
    codes: tuple[tuple[float, float], ...]
    width: int
    rows: int
    guessing_loss: float


class Schema(BaseModel):
    """The class names, in index order, and one sample's `shape`: (features,) or (h, w, channels).

    Inputs are standardised with `mean` and `scale` along the last axis. A table's `columns` make
    up its `features`, in order. `uneven` says that one class far outnumbers the rest.
    If the label is an `amount`, there are no classes. Only a table without an encoder has a `plan`.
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
    amount: Amount | None = None
    plan: TablePlan | None = None

    @property
    def outputs(self) -> int:
        """How many numbers a model gives for a sample."""
        return 1 if self.amount else len(self.classes)

    @property
    def objective(self) -> Literal["classes", "amounts"]:
        return "amounts" if self.amount else "classes"

    @property
    def used(self) -> list[Column]:
        """The columns that the model reads. A schema from the first release has only `features`."""
        if self.columns or len(self.shape) != 1:
            return [column for column in self.columns if column.width]
        means = zip(self.features, self.mean, strict=False)
        return [Column(name=name, kind="number", width=1, fill=mean) for name, mean in means]


def feature_order(held: Sequence[str], wanted: Sequence[str], holder: object) -> list[int]:
    """Where each `wanted` feature is along the last axis of a task's own arrays."""
    if -1 in (places := column_places(wanted, held)):
        raise FpinError(f"{holder} lacks the feature {wanted[places.index(-1)]!r}.")
    return places
