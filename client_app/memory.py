"""What a recipe keeps on its node between rounds. None of it is sent anywhere."""

import hashlib
import io
from pathlib import Path

import numpy as np

from fpin_core.base.files import write_whole
from fpin_core.data.store import Samples
from fpin_core.learning.weights import Weights

FOLDER = "memory"


class Memory:
    """One file per round, so that a round that is trained again starts where it did before.

    A run has a folder for each state of the node's labels: once the owner changes them, what was
    remembered of the old ones no longer applies.
    """

    def __init__(self, node_folder: Path, run: str, samples: Samples) -> None:
        key = hashlib.sha256(run.encode() + samples.labels.tobytes()).hexdigest()[:16]
        self._folder = node_folder / FOLDER / key

    def recall(self, round: int) -> Weights:
        earlier = self._before(round)
        return dict(np.load(io.BytesIO(earlier[-1].read_bytes()))) if earlier else {}

    def keep(self, round: int, arrays: Weights) -> None:
        if not arrays:
            return
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
        self._folder.mkdir(parents=True, exist_ok=True)
        write_whole(self._file(round), buffer.getvalue())
        for old in self._before(round)[:-1]:
            old.unlink(missing_ok=True)

    def _file(self, round: int) -> Path:
        return self._folder / f"{round:08d}.v1.npz"

    def _before(self, round: int) -> list[Path]:
        return sorted(file for file in self._folder.glob("*.v1.npz") if file < self._file(round))
