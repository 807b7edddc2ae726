from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fpin.data.store import Samples
from fpin.data.unlabelled import NewData, model_inputs
from fpin.errors import FpinError
from fpin.learning.learner import Learner
from fpin_cli.output import print_rows, warn
from fpin_cli.trained import trained_model
from mechanism.labels import softmax

_CHUNK = 512
_FIRST = ["sample", "prediction", "probability"]
_MOST_SHOWN = 10  # classes, on the terminal


def main(args: Namespace) -> None:
    learner = trained_model(args.folder).learner
    classes = learner.schema.classes
    rows = [row for path in args.inputs for row in _predictions(learner, path)]
    own = list(dict.fromkeys(name for _, identifiers, _ in rows for name in identifiers))
    shown = classes if args.format != "table" or len(classes) <= _MOST_SHOWN else ()
    header = [*_FIRST, *(f"{n} (yours)" if n in _FIRST else n for n in own)]
    cells = [
        [sample, classes[chances.argmax()], round(float(chances.max()), 4)]
        + [identifiers.get(name) for name in own]
        + chances[: len(shown)].round(3 if args.format == "table" else 6).tolist()
        for sample, identifiers, chances in rows
    ]
    print_rows([*header, *(f"p({name})" for name in shown)], cells, args.format)
    if not shown:
        warn("--format csv and json give every class's probability.")


def _predictions(learner: Learner, path: Path) -> Iterator[tuple[str, dict[str, str], np.ndarray]]:
    schema = learner.schema
    data = learner.task.load_unlabelled(str(path), schema)
    if not (count := len(data.inputs)):
        raise FpinError(f"{path} holds no samples.")
    samples, notices = model_inputs(data, schema, learner.settings, str(path))
    for finding in notices:
        warn(f"Notice: {finding.text}")
    ids = [f"{path}, sample {n + 1}" for n in range(count)] if data.ids is None else list(data.ids)
    own = data.identifiers if isinstance(data, NewData) else {}
    for start in range(0, count, _CHUNK):
        rows = range(start, min(start + _CHUNK, count))
        inputs = samples(rows)
        if inputs.shape[1:] != schema.shape:
            raise FpinError(f"{path} has samples of shape {inputs.shape[1:]}, not {schema.shape}.")
        if inputs.dtype.kind not in "biuf" or not np.isfinite(inputs).all():
            raise FpinError(f"{path} holds something other than finite numbers.")
        inputs = inputs.astype(np.float32) if inputs.dtype.kind in "bf" else inputs
        chances = softmax(learner.logits(Samples.of(inputs)))
        for row, chance in zip(rows, chances, strict=True):
            yield ids[row], {name: cells[row] for name, cells in own.items()}, chance
