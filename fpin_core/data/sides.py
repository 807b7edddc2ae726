"""Which side of a split each sample was on, so that it stays there when rows are added."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.base.files import write_whole
from fpin_core.base.seeds import generator
from fpin_core.data.store import Samples

VERSION, _CHUNK_VALUES = 1, 2**21


def keep_sides(file: Path, train: Samples, test: Samples) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, version=VERSION, train=fingerprints(train), test=fingerprints(test))
    write_whole(file, buffer.getvalue())


def on_former_sides(file: Path, train: Samples, test: Samples) -> tuple[Samples, Samples]:
    """New samples stay where they are, unless they are of a group that has had a side."""
    with np.load(file) as kept:
        if kept["version"] > VERSION:
            raise FpinError(f"{file} is from a newer fpin. Upgrade to read it.")
        rows, labels = np.r_[train.rows, test.rows], np.r_[train.labels, test.labels]
        keys = fingerprints(every := replace(train, rows=rows, labels=labels))
        trained, tested = np.isin(keys, kept["train"]), np.isin(keys, kept["test"])
    if every.groups is not None:
        groups = every.groups[rows]
        trained, tested = np.isin(groups, groups[trained]), np.isin(groups, groups[tested])
    held = np.where(trained == tested, np.arange(len(rows)) >= len(train), tested)
    return every.take(~held), every.take(held)


def fingerprints(samples: Samples) -> np.ndarray:
    """A hash of each sample's bytes."""
    if not len(samples):
        return np.zeros(0, np.uint64)
    first = samples.read(slice(1))
    word = np.dtype(np.uint32 if first.nbytes % 4 == 0 else np.uint8)
    factors = generator(0, "fingerprint").integers(
        0, 2**64, first.nbytes // word.itemsize, np.uint64
    )
    step = max(_CHUNK_VALUES // first.size, 1)
    batches = (samples.read(slice(start, start + step)) for start in range(0, len(samples), step))
    return np.concatenate([each.reshape(len(each), -1).view(word) @ factors for each in batches])
