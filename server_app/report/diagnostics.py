"""What the server's own samples show of a run's model: diagnostics.json."""

import math
from pathlib import Path

from pydantic import BaseModel

from fpin_core.base.files import write_whole
from fpin_core.ledger.run_folder import DIAGNOSTICS


class Threshold(BaseModel):
    """The `rare` class is named from this `probability` on. The shares are of the test samples."""

    rare: str
    probability: float
    recall: float | None = None
    precision: float | None = None
    accuracy: float | None = None


class Diagnostics(BaseModel):
    """They are of the model of one `round`.

    `reliability` has (mean probability, share that came true, samples) for each bin. `amounts` are
    some pairs of (true, predicted). `importance` is what `metric` loses without each column.
    """

    version: int = 1
    round: int
    metric: str
    threshold: Threshold | None = None
    reliability: list[tuple[float, float, int]] = []
    amounts: list[tuple[float, float]] = []
    importance: dict[str, float] = {}

    @property
    def calibration_error(self) -> float:
        gaps = sum(abs(said - true) * count for said, true, count in self.reliability)
        return gaps / sum(count for *_, count in self.reliability)

    @property
    def chance_error(self) -> float:
        """The same for a perfect model, since a bin holds only so many samples."""
        gaps = sum(math.sqrt(2 / math.pi * p * (1 - p) * count) for p, _, count in self.reliability)
        return gaps / sum(count for *_, count in self.reliability)

    def write(self, folder: Path) -> None:
        write_whole(folder / DIAGNOSTICS, self.model_dump_json())


def read_diagnostics(folder: Path, round: int) -> Diagnostics | None:
    """None if the run has gone on since."""
    if not (folder / DIAGNOSTICS).exists():
        return None
    found = Diagnostics.model_validate_json((folder / DIAGNOSTICS).read_bytes())
    return found if found.round == round else None
