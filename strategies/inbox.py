"""A round's accepted models, kept until they have been averaged and scored."""

import shutil
import struct
from functools import partial
from pathlib import Path

import numpy as np

from fpin.files import write_whole
from fpin.messages import TrainReply
from fpin.weights import Weights
from strategies.policy import Update

IN_MEMORY_BYTES = 2**26
_SUMS = struct.Struct("<qdd")  # a file is these, then the bytes of each array in the model's order


class Inbox:
    """Models past 64 MiB go to disk. A `durable` inbox puts all there, and finds them again after
    a crash, so that a winner who has delivered is paid even if it is gone by then.
    """

    def __init__(
        self, folder: Path, round: int, accounts: list[str], like: Weights, *, durable: bool
    ) -> None:
        self._folder, self._like, self._durable = folder, like, durable
        self._room = 0 if durable else IN_MEMORY_BYTES
        self._files = {account: folder / f"{round}-{n}.v1" for n, account in enumerate(accounts)}
        self._updates: dict[str, Update] = {}
        for account, file in self._files.items() if durable else ():
            if file.exists():
                samples, loss_sum, importance = _SUMS.unpack_from(file.read_bytes())
                weights = partial(_read, file, like)
                self._updates[account] = Update(account, samples, loss_sum, importance, weights)

    def __contains__(self, account: str) -> bool:
        return account in self._updates

    def add(self, account: str, reply: TrainReply, weights: Weights) -> None:
        self._room -= sum(array.nbytes for array in weights.values())
        sums, file = (reply.samples, reply.loss_sum, reply.importance), self._files[account]
        if self._room >= 0:
            self._updates[account] = Update(account, *sums, lambda: weights)
            return
        self._folder.mkdir(exist_ok=True)
        content = b"".join([_SUMS.pack(*sums), *(weights[name].tobytes() for name in self._like)])
        (write_whole if self._durable else Path.write_bytes)(file, content)
        self._updates[account] = Update(account, *sums, partial(_read, file, self._like))

    def updates(self) -> list[Update]:
        """In account order, never in order of arrival."""
        return [self._updates[account] for account in sorted(self._updates)]

    def clear(self) -> None:
        self._updates.clear()
        shutil.rmtree(self._folder, ignore_errors=True)


def _read(file: Path, like: Weights) -> Weights:
    content, offset, weights = file.read_bytes(), _SUMS.size, {}
    for name, array in like.items():
        values = np.frombuffer(content, array.dtype, array.size, offset)
        weights[name], offset = values.reshape(array.shape).copy(), offset + array.nbytes
    return weights
