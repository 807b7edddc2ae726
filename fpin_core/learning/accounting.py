"""What releases of Gaussian noise cost in ε, by Opacus's PRV accountant."""

import logging
import math
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

STEPS, SAMPLE_RATE = 20, 0.25  # of each job. No operator can change them


class Release(NamedTuple):
    """`steps` sums, each over a `rate` of the samples, with `noise` times what one sample adds."""

    noise: float
    rate: float
    steps: int


def count_release(epsilon: float, delta: float) -> Release:
    """The number of samples, which takes about a hundredth of the budget."""
    return Release(7 * math.sqrt(2 * math.log(1.25 / delta)) / min(epsilon, 10), 1.0, 1)


@lru_cache(maxsize=16)
def job_release(epsilon: float, delta: float, jobs: int) -> Release:
    """With the least noise under which the count and so many jobs stay within `epsilon`."""
    low, high, count = 0.4, 2.0**14, count_release(epsilon, delta)
    while high / low > 1.005:
        job = Release(math.sqrt(low * high), SAMPLE_RATE, STEPS)
        fits = epsilon_of([count, *[job] * jobs], delta) <= epsilon
        low, high = (low, job.noise) if fits else (job.noise, high)
    return Release(high, SAMPLE_RATE, STEPS)


def epsilon_of(releases: Iterable[Release], delta: float) -> float:
    """An upper bound, which is within 0.02 of the true value."""
    steps = Counter[tuple[float, float]]()
    for release in releases:
        steps[release.noise, release.rate] += release.steps
    return _epsilon(tuple((*kind, count) for kind, count in sorted(steps.items())), delta)


@lru_cache(maxsize=4096)
def _epsilon(history: tuple[tuple[float, float, int], ...], delta: float) -> float:
    if not history:
        return 0.0
    (accountant := _accountant()).history = list(history)
    with warnings.catch_warnings(action="ignore"):  # of log(0), and of its own first guess
        return float(accountant.get_epsilon(delta))


def _accountant() -> Any:
    """Opacus sets up the root logger as it is imported, unless that has a handler."""
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        from opacus.accountants import PRVAccountant
    finally:
        logging.root.removeHandler(placeholder)
    return PRVAccountant()
