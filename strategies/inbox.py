"""A round's accepted models, kept until they have been averaged and scored."""

import io
import shutil
from functools import partial
from pathlib import Path

import numpy as np

from fpin.files import write_whole
from fpin.messages import TrainReply
from fpin.weights import Weights
from strategies.policy import Update

IN_MEMORY_BYTES = 2**26


class Inbox:
    """Models past 64 MiB go to disk. A `durable` inbox puts all there, and finds them again after
    a crash, so that a winner who has delivered is paid even if it is gone by then.
    """

    def __init__(self, folder: Path, round: int, accounts: list[str], *, durable: bool) -> None:
        self._folder, self._room = folder, 0 if durable else IN_MEMORY_BYTES
        self._files = {account: folder / f"{round}-{n}.npz" for n, account in enumerate(accounts)}
        self._updates: dict[str, Update] = {}
        for account, file in self._files.items() if durable else ():
            if file.exists():
                with np.load(file) as saved:
                    samples, loss_sum, importance = saved["sums"].tolist()
                weights = partial(_read, file)
                self._updates[account] = Update(
                    account, int(samples), loss_sum, importance, weights
                )

    def __contains__(self, account: str) -> bool:
        return account in self._updates

    def add(self, account: str, reply: TrainReply, weights: Weights) -> None:
        self._room -= sum(array.nbytes for array in weights.values())
        sums, file = (reply.samples, reply.loss_sum, reply.importance), self._files[account]
        if self._room >= 0:
            self._updates[account] = Update(account, *sums, lambda: weights)
            return
        buffer = io.BytesIO()
        np.savez(buffer, *weights.values(), names=[*weights], sums=sums)
        self._folder.mkdir(exist_ok=True)
        write_whole(file, buffer.getvalue())
        self._updates[account] = Update(account, *sums, partial(_read, file))

    def updates(self) -> list[Update]:
        """In account order, never in order of arrival."""
        return [self._updates[account] for account in sorted(self._updates)]

    def clear(self) -> None:
        self._updates.clear()
        shutil.rmtree(self._folder, ignore_errors=True)


def _read(file: Path) -> Weights:
    with np.load(file) as saved:
        return {name: saved[f"arr_{n}"] for n, name in enumerate(saved["names"].tolist())}
