"""How good a model of amounts is, and which amounts look wrong."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from mechanism.arrays import Floats
from mechanism.labels import HIGHEST_NOISE_RATE

_STEPS, _DEGREES = 40, 4  # of expectation-maximisation, and of the errors' t distribution
_T_PEAK = 3 / 8  # that distribution's density at 0
_LEAST_SCATTER = 0.05  # of the amounts' spread, or a model's exact hits would make the rest wrong
_LEAST_SLOPE = 0.7  # a flatter line would explain any labels
_SLIPS = 0.02  # a rate too low to flatten the line


class Errors(NamedTuple):
    """All that the metrics need to know of some samples, as sums that add up.

    The first three are powers of the model's errors. The next three are of the errors of guessing
    the federation's mean. A gain is by how much the model's loss lies below that guess's.
    """

    samples: int
    absolute: float
    squared: float
    fourth: float
    guess_signed: float
    guess_absolute: float
    guess_squared: float
    gain: float
    gain_squared: float

    @classmethod
    def of(cls, errors: Floats, guess_errors: Floats, gains: Floats) -> Self:
        parts = (np.abs(errors), errors**2, errors**4)
        guessed = (guess_errors, np.abs(guess_errors), guess_errors**2)
        return cls(len(errors), *(float(np.sum(p)) for p in (*parts, *guessed, gains, gains**2)))

    @classmethod
    def merged(cls, parts: Sequence["Errors"]) -> "Errors":
        return cls(*map(sum, zip(*parts, strict=True)))

    def guessing(self) -> "Errors":
        return self._replace(absolute=self.guess_absolute, squared=self.guess_squared)

    @property
    def variation(self) -> float:
        """The sum of squares around the samples' own mean. NaN if they are all alike."""
        total = self.guess_squared - self.guess_signed * self.guess_signed / self.samples
        return total if total > 1e-12 * self.guess_squared else np.nan

    @property
    def lead(self) -> float:
        """Over guessing, in standard errors: by the loss, or by R² if that shows more.

        One huge amount can hide a real R², and a few large gains make their mean look unsure.
        """
        scatter = self.gain_squared - self.gain * self.gain / self.samples
        by_r2 = np.sqrt(self.samples * np.fmax(1 - self.squared / self.variation, 0))
        return float(max(self.gain / np.sqrt(scatter) if scatter > 0 else 0, by_r2))

    @property
    def r2_error(self) -> float:
        """The standard error that the model's errors give R²."""
        scatter = max(self.fourth - self.squared * self.squared / self.samples, 0)
        return float(np.sqrt(scatter) / self.variation)


METRICS: dict[str, Callable[[Errors], float]] = {
    "rmse": lambda errors: float(np.sqrt(errors.squared / errors.samples)),
    "mae": lambda errors: errors.absolute / errors.samples,
    "r2": lambda errors: 1 - errors.squared / errors.variation,
}


def correlation(first: Floats, second: Floats) -> float:
    """Pearson's, or 0 if either does not vary."""
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-30))


def chances_wrong(predicted: Floats, stored: Floats) -> Floats:
    """P(an amount is wrong | the model's), with both on a scale that has a spread of about 1.

    A right amount scatters with heavy tails around a line through the predictions, which absorbs
    a site's own level and a timid model. A wrong one has nothing to do with its row, so it flattens
    the line through all. Large errors that do not are hard cases, and the rate leaves them out.
    """
    unrelated = _density(stored - np.median(stored), max(float(stored.std()), _LEAST_SCATTER))
    residuals = stored - predicted - np.median(stored - predicted)
    scatter = max(float(np.quantile(np.abs(residuals), 0.4)), _LEAST_SCATTER)
    rate, of_all = 0.2, _slope(predicted, stored, np.ones(len(stored)))
    for _ in range(_STEPS):
        wrong = rate * unrelated / (rate * unrelated + (1 - rate) * _density(residuals, scatter))
        weights = (1 - wrong) * (_DEGREES + 1) / (_DEGREES + (residuals / scatter) ** 2) + 1e-30
        slope = max(_slope(predicted, stored, weights), _LEAST_SLOPE)
        residuals = stored - slope * predicted
        residuals -= np.average(residuals, weights=weights)
        variance = weights @ residuals**2 / max((1 - wrong).sum(), 1)
        scatter = max(float(np.sqrt(variance)), _LEAST_SCATTER)
        flattened = max(1 - of_all / slope, 0) + _SLIPS
        rate = min((wrong.sum() + 0.1) / (len(wrong) + 10), flattened, HIGHEST_NOISE_RATE)
    return np.asarray(wrong)


def _slope(predicted: Floats, stored: Floats, weights: Floats) -> float:
    """Drawn towards 1, as by one more sample."""
    centred = predicted - np.average(predicted, weights=weights)
    return float((weights * centred @ stored + 1) / (weights @ centred**2 + 1))


def _density(values: Floats, scale: float) -> Floats:
    return _T_PEAK / scale * (1 + (values / scale) ** 2 / _DEGREES) ** (-(_DEGREES + 1) / 2)
