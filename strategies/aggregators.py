"""Ways to make one model of many. A policy names one as its `aggregator`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

import numpy as np

from fpin_core.base.errors import FpinError, unknown
from fpin_core.learning.weights import Share, Weights, average, squared_distance
from strategies.values import Update

Weighed = Sequence[tuple[Update, Share]]


class Aggregator(ABC):
    @abstractmethod
    def apply(self, start: Weights, models: Weighed, trainable: Collection[str]) -> Weights:
        """`models` are those with a share above zero, in account order. There is at least one."""


class WeightedMean(Aggregator):
    """FedAvg's. It holds one model in memory at a time."""

    def apply(self, start: Weights, models: Weighed, trainable: Collection[str]) -> Weights:
        return average((update.weights(), share) for update, share in models)


class Median(Aggregator):
    """Each number's median, whatever the shares. It holds all of a round's models in memory."""

    def apply(self, start: Weights, models: Weighed, trainable: Collection[str]) -> Weights:
        every = [update.weights() for update, _ in models]
        return {
            name: np.asarray(np.median([each[name] for each in every], axis=0), array.dtype)
            for name, array in start.items()
        }


class ClippedMean(Aggregator):
    """The weighted mean, after each change is shortened to at most `times` the median length."""

    def __init__(self, times: float = 1.0) -> None:
        self.times = times

    def apply(self, start: Weights, models: Weighed, trainable: Collection[str]) -> Weights:
        lengths = np.sqrt(
            [squared_distance(start, each.weights(), trainable) for each, _ in models]
        )
        longest = self.times * np.sort(lengths)[(len(lengths) - 1) // 2]  # of two, the shorter

        def clipped(weights: Weights, length: float) -> Weights:
            if length <= longest:
                return weights
            part = float(longest / length)
            floats = [name for name, array in start.items() if array.dtype.kind == "f"]
            return weights | {n: (1 - part) * start[n] + part * weights[n] for n in floats}

        pairs = zip(models, lengths, strict=True)
        return average((clipped(each.weights(), length), share) for (each, share), length in pairs)


def checked(given: object) -> Aggregator:
    """A policy's `aggregator`, which may also be the class."""
    given = given() if isinstance(given, type) and issubclass(given, Aggregator) else given
    if isinstance(given, Aggregator):
        return given
    known = [f"{each.__name__}()" for each in (WeightedMean, Median, ClippedMean)]
    error = unknown("aggregator", str(getattr(given, "__name__", given)), known)
    raise FpinError(f"{error} It must be an Aggregator, imported from strategies, and not a name.")


def combine(given: object, start: Weights, models: Weighed, trainable: Collection[str]) -> Weights:
    found = checked(given).apply(start, models, trainable)
    return {name: np.asarray(found[name], array.dtype) for name, array in start.items()}
