"""Labels that are amounts. A model gives one number, from which their expected value follows.

The loss is half the squared error. For skewed amounts the output is a logarithm, and the loss is
Tweedie's deviance with power 1.5. Unlike the squared error of logarithms, that aims at the mean, so
predicted costs add up to the real ones, and it takes zeros.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fpin_core.data.schema import Amount
from fpin_core.learning.objectives.objective import Objective, Suspects
from fpin_core.ledger.scores import Scores
from mechanism import worth
from mechanism.amounts import Errors, chances_wrong, correlation
from mechanism.arrays import Floats
from mechanism.calibration import is_worth

if TYPE_CHECKING:
    from torch import Tensor

_WIDEST = 12.0  # a skewed output, each way: 160,000 times the mean
_KNEE = 0.05  # of the mean. Skewed amounts are compared by their logarithms, down to about here
_FAR_OFF = 0.25  # in levels, for a disagreement
_REAL_NOISE = 0.15  # clean amounts have surprises too, so a rate well below this is not repaired
_SHIFT = 4.0  # times, for skewed amounts. Others are shifted by one standard deviation


class Amounts(Objective):
    headline, chance_loss, longest_gradient = "r2", 0.5, 5.0

    def __init__(self, amount: Amount) -> None:
        self.amount = amount

    def loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        import torch

        losses: Tensor = self._losses(outputs[:, 0].float(), targets, torch)
        return losses.mean()

    def losses(self, outputs: Floats, labels: Floats) -> Floats:
        return np.asarray(self._losses(outputs[:, 0], labels, np))

    def answers(self, outputs: Floats) -> Floats:
        return np.asarray(self.published(outputs)[:, 0])

    def published(self, outputs: Any, arrays: Any = np) -> Any:
        mean, scale, limits = self.amount.mean, self.amount.scale, self.amount.limits
        if self.amount.skewed:
            return (mean * arrays.exp(outputs.clip(-_WIDEST, _WIDEST))).clip(*limits)
        return (mean + scale * outputs).clip(*limits)

    def outputs_for(self, amounts: Floats) -> Floats:
        """Those of a model that gives these answers."""
        units = self._units(amounts)[:, None]
        return np.asarray(np.log(units.clip(np.exp(-_WIDEST))) if self.amount.skewed else units)

    def made_up(self, count: int) -> Floats:
        return self.answers(np.resize([[-1.0], [1.0]], (count, 1)))

    def tally(self, outputs: Floats, labels: Floats, coarse: bool = False) -> Errors:
        gains = self.losses(0 * outputs, labels) - self.losses(outputs, labels)
        return Errors.of(self.answers(outputs) - labels, self.amount.mean - labels, gains)

    def scores(self, tallies: Sequence[Errors]) -> Scores:
        return Scores.of(Errors.merged(tallies), ())

    def standard_error(self, tally: Errors) -> float:
        return tally.r2_error

    def calibration(self, outputs: Floats, labels: Floats) -> tuple[float, Floats]:
        factor, shift = self._line(outputs, labels)
        after = self.losses(factor * outputs + shift, labels)
        gains = (self.losses(outputs, labels) - after) / max(2 * after.mean(), 1e-12)
        return (factor, np.array([shift])) if is_worth(gains, 2) else (1.0, np.zeros(1))

    def errors(self, outputs: Floats, labels: Floats) -> Floats:
        factor, shift = self._line(outputs, labels)
        return self._slopes(factor * outputs[:, 0] + shift, labels)[0][:, None]

    def agreement(self, change: Floats, labels: Floats) -> float:
        return correlation(change[:, 0], self._levels(labels))

    def strength(self, outputs: Floats, labels: Floats) -> float:
        """Unlike chances, amounts can be stretched at will, so any stretch is first undone."""
        answers, truth = self._levels(self.answers(outputs)), self._levels(labels)
        level, fitting = float(answers.mean() - truth.mean()), abs(correlation(answers, truth))
        answers *= min(fitting * truth.std() / max(answers.std(), 1e-30), 1)
        return worth.strength(answers[:, None], truth[:, None], np.ones(len(truth)), level)

    def disagreements(self, outputs: Floats, labels: Floats) -> np.ndarray:
        return np.asarray(
            np.abs(self._levels(self.answers(outputs)) - self._levels(labels)) > _FAR_OFF
        )

    def suspects(self, outputs: Floats, labels: Floats) -> Suspects:
        answers = self.answers(np.nan_to_num(outputs))
        chances = chances_wrong(self._levels(answers), self._levels(labels))
        return Suspects(float(chances.mean()), chances, answers)

    def repaired(self, outputs: Floats, labels: Floats) -> Floats:
        rate, chances, answers = self.suspects(outputs, labels)
        part = chances * rate**4 / (rate**4 + _REAL_NOISE**4)
        return np.asarray(part * answers + (1 - part) * labels.clip(*self.amount.limits))

    def scrambled(self, labels: Floats, pool: Floats, rng: np.random.Generator) -> Floats:
        return rng.choice(pool, len(labels))

    def shifted(self, labels: Floats) -> Floats:
        return labels * _SHIFT if self.amount.skewed else labels + self.amount.scale

    def _units(self, amounts: Any) -> Any:
        """In means if they are skewed, and else in standard deviations from the mean."""
        amounts, mean = amounts.clip(*self.amount.limits), self.amount.mean
        return amounts / mean if self.amount.skewed else (amounts - mean) / self.amount.scale

    def _levels(self, amounts: Floats) -> Floats:
        """On a scale on which they scatter about evenly."""
        units = self._units(amounts)
        return np.asarray(np.log(units + _KNEE) if self.amount.skewed else units)

    def _losses(self, outputs: Any, amounts: Any, arrays: Any) -> Any:
        units = self._units(amounts)
        if not self.amount.skewed:
            return (outputs - units) ** 2 / 2
        root = arrays.exp(outputs.clip(-_WIDEST, _WIDEST) / 2)
        return 2 * (arrays.sqrt(units) - root) ** 2 / root

    def _slopes(self, outputs: Floats, labels: Floats) -> tuple[Floats, Floats]:
        """How steeply each loss falls as its output grows, and how sharply it bends."""
        units = self._units(labels)
        if not self.amount.skewed:
            return units - outputs, np.ones(len(units))
        root = np.exp(outputs.clip(-_WIDEST, _WIDEST) / 2)
        return units / root - root, (units / root + root) / 2

    def _line(self, outputs: Floats, labels: Floats) -> tuple[float, float]:
        """The factor above zero and the shift with the lowest loss, by Newton's method."""
        inputs, line = np.c_[outputs[:, 0], np.ones(len(labels))], np.array([1.0, 0.0])
        for _ in range(10 if self.amount.skewed else 1):
            slopes, bends = self._slopes(inputs @ line, labels)
            line += np.linalg.lstsq(inputs.T * bends @ inputs, inputs.T @ slopes)[0]
        return (float(line[0]), float(line[1])) if line[0] > 0 else (1.0, 0.0)
