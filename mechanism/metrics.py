"""How good a classifier is. A metric is a function of a `Tally`, and tallies add up."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mechanism.arrays import Floats, Indices
from mechanism.labels import losses, softmax

STEP, STEPS = 0.05, 300  # of a coarse tally's log-odds, each way from even


@dataclass(frozen=True)
class Tally:
    """All that the metrics need to know of some samples.

    `confusion` counts them by (true, predicted) class. `ranks` has three rows for each class: the
    scores that samples got for it, and how many of that class and of the others got each.
    """

    loss_sum: float
    confusion: Counter[tuple[int, int]]
    ranks: Sequence[Floats]

    @classmethod
    def of(cls, logits: Floats, labels: Indices, *, coarse: bool = False) -> Self:
        """A `coarse` one rounds the scores, so that it stays small however many samples it has."""
        scores = _steps(softmax(logits)) if coarse else softmax(logits)
        ranks = [_by_score(each, labels == n, labels != n) for n, each in enumerate(scores.T)]
        pairs = zip(labels.tolist(), logits.argmax(axis=1).tolist(), strict=True)
        return cls(float(losses(logits, labels).sum()), Counter(pairs), ranks)

    @classmethod
    def of_batches(cls, batches: Iterable[tuple[Floats, Indices]], classes: int) -> Self:
        """A coarse one, from logits and labels of which only one batch is held at a time."""
        steps, loss, confusion = 2 * STEPS + 1, 0.0, Counter[tuple[int, int]]()
        own, every = np.zeros((2, classes * steps), np.int32)
        for logits, labels in batches:
            cells = _steps(softmax(logits)).astype(np.intp) + np.arange(classes) * steps + STEPS
            every += np.bincount(cells.ravel(), minlength=len(every))
            np.add.at(own, cells[np.arange(len(labels)), labels], 1)
            loss += float(losses(logits, labels).sum())
            confusion.update(zip(labels.tolist(), logits.argmax(axis=1).tolist(), strict=True))
        ranks = [
            np.array([np.flatnonzero(seen) - STEPS, ours[seen > 0], (seen - ours)[seen > 0]], float)
            for ours, seen in zip(own.reshape(-1, steps), every.reshape(-1, steps), strict=True)
        ]
        return cls(loss, confusion, ranks)

    @classmethod
    def merged(cls, tallies: Sequence["Tally"]) -> "Tally":
        if len(tallies) == 1:
            return tallies[0]
        by_class = zip(*(tally.ranks for tally in tallies if tally.ranks), strict=True)
        return cls(
            sum(tally.loss_sum for tally in tallies),
            sum((tally.confusion for tally in tallies), Counter()),
            [_by_score(*np.hstack(parts)) for parts in by_class],
        )

    @property
    def samples(self) -> int:
        return self.confusion.total()

    @property
    def correct(self) -> int:
        return sum(count for (true, guess), count in self.confusion.items() if true == guess)

    def by_class(self) -> Counter[int]:
        counts: Counter[int] = Counter()
        for (true, _), count in sorted(self.confusion.items()):
            counts[true] += count
        return +counts

    def guessing(self) -> "Tally":
        """Of a model that ignores its input, and gives each class its share of these samples."""
        counts, total = self.by_class(), self.samples
        commonest = counts.most_common(1)[0][0]
        return Tally(
            float(sum(count * np.log(total / count) for count in counts.values())),
            Counter({(true, commonest): count for true, count in counts.items()}),
            [np.array([[0], [count], [total - count]]) for count in counts.values()],
        )


def _steps(chances: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        steps = np.rint(np.log(chances / (1 - chances)) / STEP)
    return np.asarray(np.nan_to_num(steps, copy=False).clip(-STEPS, STEPS))


def _by_score(scores: Floats, positives: np.ndarray, negatives: np.ndarray) -> Floats:
    distinct, places = np.unique(scores, return_inverse=True)
    return np.array([distinct, np.bincount(places, positives), np.bincount(places, negatives)])


def accuracy(tally: Tally) -> float:
    return tally.correct / tally.samples


def recalls(tally: Tally) -> dict[int, float]:
    """For each class that the samples hold."""
    return {true: tally.confusion[true, true] / count for true, count in tally.by_class().items()}


def balanced_accuracy(tally: Tally) -> float:
    return float(np.mean(list(recalls(tally).values())))


def auc(tally: Tally) -> float:
    """The mean over the classes, each against the rest. NaN with only one class."""
    areas = [
        (positives * (negatives.cumsum() - negatives / 2)).sum() / pairs
        for _, positives, negatives in tally.ranks
        if (pairs := positives.sum() * negatives.sum())
    ]
    return float(np.mean(areas)) if areas else np.nan


def auc_error(tally: Tally) -> float:
    """The mean of the classes' standard errors, by DeLong's method with one more pair at even."""
    errors = []
    for _, positives, negatives in tally.ranks:
        if positives.sum() and negatives.sum():
            variance = 0.0
            for own, other in ((positives, negatives), (negatives, positives)):
                beaten = (other.cumsum() - other / 2) / other.sum()
                scatter = own @ (beaten - own @ beaten / own.sum()) ** 2
                variance += (scatter + 1 / 4) / (own.sum() * (own.sum() + 1))
            errors.append(np.sqrt(variance))
    return float(np.mean(errors)) if errors else np.nan


def accuracy_error(tally: Tally) -> float:
    """Agresti and Coull's standard error, which is not 0 for a few samples without a mistake."""
    share = (tally.correct + 2) / (tally.samples + 4)
    return float(np.sqrt(share * (1 - share) / (tally.samples + 4)))


def log_loss(tally: Tally) -> float:
    return tally.loss_sum / tally.samples


METRICS: dict[str, Callable[[Tally], float]] = {
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "auc": auc,
    "log_loss": log_loss,
}
