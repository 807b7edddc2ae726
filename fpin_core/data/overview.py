"""What was read, for `fpin check` in full, and for a run's first lines and its summary."""

from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from fpin_core.base.errors import listed
from fpin_core.data.findings import Finding
from fpin_core.data.schema import Schema


class DataSummary(BaseModel):
    """`features` are the user's own headings. A count is None where it is not known."""

    classes: list[str]
    features: list[str]
    amount: str | None = None  # the label's name, if it is one
    train: int | None = None
    test: int | None = None
    validation: int = 0
    test_groups: int | None = None  # the independent cases, if some test samples belong together
    notices: list[str] = []
    device: str = Field(default="", exclude=True)  # a sentence, which is shown and not stored

    @classmethod
    def of(cls, schema: Schema) -> "DataSummary":
        features = [column.name for column in schema.used] or list(schema.features)
        amount = schema.amount.name if schema.amount else None
        return cls(classes=list(schema.classes), features=features, amount=amount)

    def lines(self) -> list[str]:
        sizes = {"training": self.train, "test": self.test, "validation": self.validation}
        samples = ", ".join(f"{count:,} {name}" for name, count in sizes.items() if count)
        lines = [f"Samples: {samples}."] if samples else []
        classes = f"{len(self.classes)} classes: {listed(self.classes)}."
        lines += [f"The label {self.amount} is an amount." if self.amount else classes]
        lines += [f"Features: {listed(self.features, 20)}."] if self.features else []
        lines += [self.device] if self.device else []
        return lines + [f"Notice: {notice}" for notice in self.notices]


@dataclass
class Overview:
    """It is filled in as far as the data allows. Counts are as `Samples.counts` gives them."""

    schema: Schema | None = None
    splits: dict[str, list[int]] = field(default_factory=dict)
    sites: dict[str, list[int]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    test_groups: int | None = None

    def texts(self, stops: bool) -> list[str]:
        return list(dict.fromkeys(each.text for each in self.findings if each.stops == stops))

    def summary(self, schema: Schema) -> DataSummary:
        sizes = {name: sum(counts) for name, counts in self.splits.items()}
        more = {"notices": self.texts(False), "test_groups": self.test_groups}
        return DataSummary.of(schema).model_copy(update={**sizes, **more})
