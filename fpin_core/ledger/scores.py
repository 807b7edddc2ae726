"""A model's metrics under the classes' names, and the file that keeps a run's latest."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from fpin_core.base.files import write_whole
from fpin_core.ledger.entries import Round
from mechanism import amounts
from mechanism.amounts import Errors
from mechanism.metrics import METRICS, Tally, recalls

FILE_NAME = "metrics.json"
TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "log_loss": "Log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}


def shown_amount(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def shown(name: str, value: float | None) -> str:
    """A metric's value, for people."""
    if value is None:
        return "-"
    if name in ("rmse", "mae"):
        return shown_amount(value)
    return f"{value:.1%}" if "accuracy" in name else f"{value:z.3f}"


class Metrics(BaseModel):
    """None stands for one that could not be measured. `confusion[true][predicted]` is a count."""

    accuracy: float | None = None
    balanced_accuracy: float | None = None
    auc: float | None = None
    log_loss: float | None = None
    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None
    recall: dict[str, float] = {}
    confusion: dict[str, dict[str, int]] = {}

    @classmethod
    def of(cls, tally: Tally | Errors, classes: Sequence[str]) -> Self:
        if isinstance(tally, Errors):
            found = {name: metric(tally) for name, metric in amounts.METRICS.items()}
            return cls.model_validate({n: v for n, v in found.items() if math.isfinite(v)})
        values = {name: metric(tally) for name, metric in METRICS.items()}
        confusion: dict[str, dict[str, int]] = {}
        for (true, guess), count in sorted(tally.confusion.items()):
            confusion.setdefault(classes[true], {})[classes[guess]] = count
        return cls(
            **{name: value for name, value in values.items() if math.isfinite(value)},
            recall={classes[true]: share for true, share in recalls(tally).items()},
            confusion=confusion,
        )

    def shown(self, name: str) -> str:
        return shown(name, getattr(self, name))

    @property
    def loss(self) -> float | None:
        """What the ledger keeps of each round, beside the accuracy."""
        return self.log_loss if self.rmse is None else self.rmse

    @property
    def titles(self) -> dict[str, str]:
        """Of the metrics for its kind of label."""
        return {name: TITLES[name] for name in (METRICS if self.rmse is None else amounts.METRICS)}


class Scores(BaseModel):
    """`baseline` is what always guessing the commonest class or the mean scores on those samples.

    For amounts, `lead` is how many standard errors lie between the two, over so many `samples`.
    """

    metrics: Metrics = Metrics()
    baseline: Metrics = Metrics()
    lead: float | None = None
    samples: int = 0

    @classmethod
    def of(cls, tally: Tally | Errors, classes: Sequence[str]) -> Self:
        return cls(
            metrics=Metrics.of(tally, classes),
            baseline=Metrics.of(tally.guessing(), classes),
            lead=tally.lead if isinstance(tally, Errors) else None,
            samples=tally.samples,
        )

    def beats_guessing(self, groups: int | None) -> bool | None:
        """Whether its AUC, accuracy or `lead` lies two standard errors above. None if unscored.

        Samples that share one of so many `groups` count as one.
        """
        if self.lead is not None:
            return self.lead * math.sqrt((groups or self.samples) / self.samples) > 2
        sizes = [sum(row.values()) for row in self.metrics.confusion.values()]
        ours = self.metrics
        guessed = self.baseline
        if not sizes or ours.accuracy is None or guessed.accuracy is None:
            return None
        total, worth = sum(sizes), (groups or sum(sizes)) / sum(sizes)
        of_accuracy = math.sqrt(guessed.accuracy * (1 - guessed.accuracy) / (total * worth))
        variances = [total / (12 * size * (total - size) * worth) for size in sizes if size < total]
        of_auc = math.sqrt(sum(variances) / (len(sizes) * max(len(sizes) - 1, 1)))
        return (
            ours.accuracy - guessed.accuracy > 2 * of_accuracy or (ours.auc or 0) - 0.5 > 2 * of_auc
        )


class _Kept(BaseModel):
    version: int = 1
    rounds: dict[int, Scores] = {}


def read_scores(folder: Path) -> dict[int, Scores]:
    path = folder / FILE_NAME
    return _Kept.model_validate_json(path.read_bytes()).rounds if path.exists() else {}


def keep_scores(folder: Path, round: int, scores: Scores) -> None:
    """Call it before `round` commits. The last committed round's stay, in case it never does."""
    earlier = sorted(each for each in read_scores(folder).items() if each[0] < round)[-1:]
    write_whole(
        folder / FILE_NAME, _Kept(rounds=dict([*earlier, (round, scores)])).model_dump_json()
    )


def in_a_word(entry: Round) -> str:
    """A round's score, or nothing if it was not tested."""
    if entry.accuracy is not None:
        return f"accuracy {entry.accuracy:.1%}"
    return "" if entry.loss is None else f"RMSE {shown_amount(entry.loss)}"
