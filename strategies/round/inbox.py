"""A round's accepted models, kept until they have been averaged and scored."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from fpin_core.base.files import write_whole
from fpin_core.learning.weights import Weights
from fpin_core.protocol.messages import TrainReply
from strategies.values import Update

IN_MEMORY_BYTES = 2**26
_SUMS = {"samples": np.dtype("<i8"), "loss_sum": np.dtype("<f8"), "importance": np.dtype("<f8")}


class Inbox:
    """Models past 64 MiB go to disk. A `durable` inbox puts all there, and finds them again after
    a crash, so that a winner who has delivered is paid even if it is gone by then.

    `notes` has every winner, with the notes that it is sent.
    """

    def __init__(
        self,
        folder: Path,
        round: int,
        notes: Mapping[str, Weights],
        like: Weights,
        *,
        durable: bool,
    ) -> None:
        self.notes, self._folder, self._like, self._durable = notes, folder, like, durable
        self._room = 0 if durable else IN_MEMORY_BYTES
        self._files = {account: folder / f"{round}-{n}.v2" for n, account in enumerate(notes)}
        for account in notes if durable else ():
            self._migrate(account)
        stored = [account for account, file in self._files.items() if durable and file.exists()]
        self._updates = {account: self._stored(account) for account in stored}

    def __contains__(self, account: str) -> bool:
        return account in self._updates

    def add(self, account: str, reply: TrainReply, weights: Weights, notes: Weights) -> None:
        self._room -= sum(array.nbytes for array in weights.values())
        sums = {name: getattr(reply, name) for name in _SUMS}
        if self._room >= 0:
            self._updates[account] = Update(account, **sums, weights=lambda: weights, notes=notes)
            return
        self._write(account, sums=sums, model=weights, notes=notes)
        self._updates[account] = self._stored(account)

    def updates(self) -> list[Update]:
        """In account order, never in order of arrival."""
        return [self._updates[account] for account in sorted(self._updates)]

    def clear(self) -> None:
        self._updates.clear()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _write(self, account: str, **parts: Weights) -> None:
        """A safetensors file, with names such as `model/0.weight`."""
        arrays = {f"{p}/{n}": np.array(a, order="C") for p in parts for n, a in parts[p].items()}
        self._folder.mkdir(exist_ok=True)
        (write_whole if self._durable else Path.write_bytes)(self._files[account], save(arrays))

    def _stored(self, account: str) -> Update:
        def read(part: str, names: Iterable[str]) -> Weights:
            with safe_open(self._files[account], "numpy") as file:
                return {name: file.get_tensor(f"{part}/{name}") for name in names}

        sums = {name: value.item() for name, value in read("sums", _SUMS).items()}
        notes = read("notes", self.notes[account])
        return Update(account, **sums, weights=lambda: read("model", self._like), notes=notes)

    def _migrate(self, account: str) -> None:
        """Version 1 has the bare bytes of the sums, the model and the notes, in turn."""
        if (old := self._files[account].with_suffix(".v1")).exists():
            sums = {name: np.zeros((), dtype) for name, dtype in _SUMS.items()}
            parts = {"sums": sums, "model": self._like, "notes": self.notes[account]}
            with old.open("rb") as file:
                for part, like in parts.items():
                    parts[part] = {
                        name: np.frombuffer(file.read(each.nbytes), each.dtype).reshape(each.shape)
                        for name, each in like.items()
                    }
            self._write(account, **parts)
