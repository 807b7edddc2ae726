"""What the server knows of a federation before its first round."""

from collections.abc import Sequence
from dataclasses import dataclass

from fpin.data.overview import DataSummary
from fpin.data.store import Samples
from fpin.learning.learner import Learner
from fpin.weights import Weights


@dataclass(frozen=True)
class Federation:
    """`simulated` lists a simulation's accounts. With no `test` set, the nodes evaluate.

    `labels` is a SHA-256 of those that the server can see, which a resumed run must find again.
    """

    learner: Learner
    start: Weights
    simulated: Sequence[str] | None
    test: Samples | None
    validation: Samples | None
    data: DataSummary
    labels: str
