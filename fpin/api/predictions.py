"""A model's answers for new samples, which are read as the training samples were."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.data.schema import Schema
from fpin_core.data.store import Samples
from fpin_core.data.unlabelled import NewData, model_inputs
from fpin_core.learning.learner import Learner
from mechanism.arrays import Floats
from server_app.report.diagnostics import Threshold

_CHUNK = 512
_FIRST = ("sample", "prediction", "probability")


@dataclass(frozen=True)
class Predictions:
    """`identifiers` are the user's own columns. `values` are amounts, or probabilities."""

    ids: list[str]
    identifiers: dict[str, list[str]]
    values: Floats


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
    values = []
    for start in range(0, count, _CHUNK):
        inputs = samples(range(start, min(start + _CHUNK, count)))
        if inputs.shape[1:] != schema.shape:
            raise FpinError(f"{path} has samples of shape {inputs.shape[1:]}, not {schema.shape}.")
        if inputs.dtype.kind not in "biuf" or not np.isfinite(inputs).all():
            raise FpinError(f"{path} holds something other than finite numbers.")
        inputs = inputs.astype(np.float32) if inputs.dtype.kind in "bf" else inputs
        values.append(learner.objective.published(learner.logits(Samples.of(inputs))))
    ids = [f"{path}, sample {n + 1}" for n in range(count)] if data.ids is None else list(data.ids)
    own = data.identifiers if isinstance(data, NewData) else {}
    renamed = {f"{name} (yours)" if name in _FIRST else name: own[name] for name in own}
    return Predictions(ids, renamed, np.concatenate(values))


def chosen_threshold(
    schema: Schema, own: Threshold | None, asked: float | None
) -> Threshold | None:
    """The run's `own`, unless another is `asked` for. That is for its rare class, or the second."""
    if asked is None:
        return own
    if len(schema.classes) != 2:
        raise FpinError("A threshold is for a model of two classes.")
    if not 0 < asked < 1:
        raise FpinError(f"A threshold is a probability between 0 and 1, not {asked:g}.")
    return Threshold(rare=own.rare if own else schema.classes[1], probability=asked)


def columns_of(
    parts: list[Predictions], schema: Schema, threshold: Threshold | None, classes: Sequence[object]
) -> dict[str, list[object]]:
    """Several files' answers as one table, but for each class's probability.

    `classes` are the schema's, as they are to be shown.
    """
    values = np.concatenate([part.values for part in parts])
    columns: dict[str, list[object]] = {"sample": [each for part in parts for each in part.ids]}
    if schema.amount:
        columns["prediction"] = values[:, 0].tolist()
    else:
        best = values.argmax(axis=1)
        if threshold:
            rare = schema.classes.index(threshold.rare)
            best = np.where(values[:, rare] >= threshold.probability, rare, 1 - rare)
        columns["prediction"] = [classes[place] for place in best]
        columns["probability"] = values[np.arange(len(best)), best].tolist()
    for name in dict.fromkeys(name for part in parts for name in part.identifiers):
        columns[name] = [c for p in parts for c in p.identifiers.get(name, [None] * len(p.ids))]
    return columns
