"""All that depends on whether labels are classes or amounts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fpin_core.ledger.scores import Scores
from mechanism.amounts import Errors
from mechanism.arrays import Floats
from mechanism.metrics import Tally

if TYPE_CHECKING:
    from torch import Tensor


class Suspects(NamedTuple):
    """The share of labels that look wrong, each one's chance of that, and what it would then be."""

    noise_rate: float
    chances: Floats
    suggestions: np.ndarray


class Objective(ABC):
    """`outputs` have a row for each sample. `labels` are class indices, or amounts in their unit.

    A model is judged by the `headline` metric. One that knows nothing has about the `chance_loss`.
    """

    headline: str
    chance_loss: float
    longest_gradient: float | None = None  # of a batch, if a few labels could give a huge one

    # The loss and the outputs

    @abstractmethod
    def loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """A batch's mean."""

    @abstractmethod
    def losses(self, outputs: Floats, labels: np.ndarray) -> Floats:
        """Each sample's. None is negative."""

    @abstractmethod
    def answers(self, outputs: Floats) -> np.ndarray:
        """The labels that the model would give."""

    @abstractmethod
    def published(self, outputs: Any, arrays: Any = np) -> Any:
        """What a user gets: probabilities, or one column of amounts. `arrays` is numpy or torch."""

    @abstractmethod
    def made_up(self, count: int) -> np.ndarray:
        """Ordinary labels that come from no data."""

    # The metrics

    @abstractmethod
    def tally(self, outputs: Floats, labels: np.ndarray, coarse: bool = False) -> Tally | Errors:
        """A `coarse` one stays small, however many samples it has."""

    def tally_of_batches(self, batches: Iterable[tuple[Floats, np.ndarray]]) -> Tally | Errors:
        """A coarse one."""
        outputs, labels = map(np.concatenate, zip(*batches, strict=True))
        return self.tally(outputs, labels, coarse=True)

    @abstractmethod
    def scores(self, tallies: Sequence[Any]) -> Scores: ...

    @abstractmethod
    def standard_error(self, tally: Any) -> float:
        """Of the `headline` metric."""

    def score(self, outputs: Floats, labels: np.ndarray) -> float:
        """The `headline` metric, or NaN."""
        value = getattr(self.scores([self.tally(outputs, labels)]).metrics, self.headline)
        return np.nan if value is None else float(value)

    # Judging a model on the server's samples

    @abstractmethod
    def calibration(self, outputs: Floats, labels: np.ndarray) -> tuple[float, Floats]:
        """A factor, and a shift for each output, under which the outputs fit the labels best."""

    @abstractmethod
    def errors(self, outputs: Floats, labels: np.ndarray) -> Floats:
        """The way in which each output should move, once a mere timidity is put right."""

    @abstractmethod
    def agreement(self, change: Floats, labels: np.ndarray) -> float:
        """How well a change in outputs goes with the labels, from −1 to 1, at any scale."""

    @abstractmethod
    def strength(self, outputs: Floats, labels: np.ndarray) -> float:
        """How far the answers move with the labels. Noise lowers it, if not `agreement`."""

    # What noise means

    @abstractmethod
    def disagreements(self, outputs: Floats, labels: np.ndarray) -> np.ndarray:
        """Which labels the model would not have given."""

    @abstractmethod
    def suspects(self, outputs: Floats, labels: np.ndarray) -> Suspects: ...

    @abstractmethod
    def repaired(self, outputs: Floats, labels: np.ndarray) -> np.ndarray:
        """Targets to train on, given both the model and the stored labels."""

    @abstractmethod
    def scrambled(
        self, labels: np.ndarray, pool: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Wrong at random. The `pool` has the labels that the data holds."""

    @abstractmethod
    def shifted(self, labels: np.ndarray) -> np.ndarray:
        """Wrong, and always in the same way."""
