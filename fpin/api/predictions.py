"""A model's answers for new samples, which are read as the training samples were."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.data.store import Samples
from fpin_core.data.unlabelled import NewData, model_inputs
from fpin_core.learning.learner import Learner
from mechanism.arrays import Floats
from mechanism.labels import softmax

_CHUNK = 512
_FIRST = ("sample", "prediction", "probability")


@dataclass(frozen=True)
class Predictions:
    """`identifiers` are the user's own columns. `chances` has a column for each class."""

    ids: list[str]
    identifiers: dict[str, list[str]]
    chances: Floats


def predictions_for(learner: Learner, path: Path, notify: Callable[[str], None]) -> Predictions:
    schema, settings = learner.schema, learner.settings
    data = learner.task.load_unlabelled(str(path), schema)
    if not (count := len(data.inputs)):
        raise FpinError(f"{path} holds no samples.")
    if settings.encoder_precision == "auto":  # the same answers on any machine, and from an export
        settings = settings.model_copy(update={"encoder_precision": "float32"})
    samples, notices = model_inputs(data, schema, settings, str(path))
    for finding in notices:
        notify(finding.text)
    chances = []
    for start in range(0, count, _CHUNK):
        inputs = samples(range(start, min(start + _CHUNK, count)))
        if inputs.shape[1:] != schema.shape:
            raise FpinError(f"{path} has samples of shape {inputs.shape[1:]}, not {schema.shape}.")
        if inputs.dtype.kind not in "biuf" or not np.isfinite(inputs).all():
            raise FpinError(f"{path} holds something other than finite numbers.")
        inputs = inputs.astype(np.float32) if inputs.dtype.kind in "bf" else inputs
        chances.append(softmax(learner.logits(Samples.of(inputs))))
    ids = [f"{path}, sample {n + 1}" for n in range(count)] if data.ids is None else list(data.ids)
    own = data.identifiers if isinstance(data, NewData) else {}
    renamed = {f"{name} (yours)" if name in _FIRST else name: own[name] for name in own}
    return Predictions(ids, renamed, np.concatenate(chances))


def columns_of(parts: list[Predictions], classes: list[object]) -> dict[str, list[object]]:
    """Several files' answers as one table, but for each class's probability."""
    chances = np.concatenate([part.chances for part in parts])
    first = (
        [sample for part in parts for sample in part.ids],
        [classes[place] for place in chances.argmax(axis=1)],
        chances.max(axis=1).tolist(),
    )
    columns: dict[str, list[object]] = dict(zip(_FIRST, map(list, first), strict=True))
    for name in dict.fromkeys(name for part in parts for name in part.identifiers):
        columns[name] = [c for p in parts for c in p.identifiers.get(name, [None] * len(p.ids))]
    return columns
