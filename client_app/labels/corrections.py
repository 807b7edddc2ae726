"""The owner's corrections in labels.csv. They override the labels in the data, which stay as is."""

from collections.abc import Sequence
from logging import WARNING
from pathlib import Path
from unicodedata import normalize

from flwr.common import log

from fpin_core.base.errors import FpinError, listed
from fpin_core.data.readers.sheets import read_sheet
from fpin_core.data.schema import Schema
from fpin_core.data.spelling import class_places
from fpin_core.data.store import Samples

FILE_NAME = "labels.csv"


def key_of(sample: str) -> str:
    """An editor may change a name's spaces or accents. Its case matters: it can be a file's."""
    return normalize("NFC", " ".join(sample.split()))


def read_corrections(folder: Path, schema: Schema) -> tuple[dict[str, float], list[FpinError]]:
    """Each corrected sample's class index or amount, and an error for each row that has neither."""
    if not (folder / FILE_NAME).exists():
        return {}, []
    sheet = read_sheet(folder / FILE_NAME, ["sample", "correction"])
    samples, names = (sheet.texts(name, required=False) for name in ("sample", "correction"))
    if schema.amount:
        labels, slips = sheet.numbers_and_slips("correction")
    else:
        labels, known = [*class_places(names, schema.classes)], listed(schema.classes, 30)
        slips = {n: f"{names[n]!r} is not one of {known}" for n, at in enumerate(labels) if at < 0}
    filled = [row for row, name in enumerate(names) if name]
    corrections = {key_of(samples[row]): labels[row] for row in filled if row not in slips}
    return corrections, [sheet.error(row, slips[row]) for row in filled if row in slips]


def corrected(samples: Samples, ids: Sequence[str], folder: Path, schema: Schema) -> Samples:
    """A slip in the file is logged and skipped: failing would cost the owner a round's pay."""
    try:
        corrections, errors = read_corrections(folder, schema)
    except FpinError as error:
        corrections, errors = {}, [error]
    for slip in errors:
        log(WARNING, "Correction not used: %s", slip)
    labels, keys = samples.labels.copy(), [key_of(sample) for sample in ids]
    for position, key in enumerate(keys):
        labels[position] = corrections.get(key, labels[position])
    if strangers := corrections.keys() - keys:
        log(WARNING, "Correction not used: no training sample is named %r.", min(strangers))
    return samples.relabelled(labels)
