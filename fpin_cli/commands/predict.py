from argparse import Namespace
from pathlib import Path

import numpy as np

from client_app.node.folders import places_of
from client_app.node.last_model import load_model, node_model
from client_app.own_site import LAST_RUN
from client_app.receipts import FILE_NAME as RECEIPTS
from fpin.api.predictions import columns_of, predictions_for
from fpin.engines.trained import trained_model
from fpin_cli.output import print_rows, warn
from fpin_core.learning.learner import Learner
from fpin_core.ledger.ledger import FILE_NAME as LEDGER

_MOST_SHOWN = 10  # classes, on the terminal


def predict(args: Namespace) -> None:
    learner = _learner(args.folder, args.model)
    classes = learner.schema.classes
    parts = [
        predictions_for(learner, path, lambda text: warn(f"Notice: {text}")) for path in args.inputs
    ]
    chances = np.concatenate([part.chances for part in parts])
    columns = columns_of(parts, [*classes])
    columns["probability"] = [round(best, 4) for best in chances.max(axis=1).tolist()]
    shown = classes if args.format != "table" or len(classes) <= _MOST_SHOWN else ()
    rounded = chances.round(3 if args.format == "table" else 6)
    columns |= {f"p({name})": rounded[:, place].tolist() for place, name in enumerate(shown)}
    print_rows(list(columns), list(zip(*columns.values(), strict=True)), args.format)
    if not shown:
        warn("--format csv and json give every class's probability.")


def _learner(folder: Path, model: Path | None) -> Learner:
    is_node = folder.suffix.lower() == ".toml" or any(
        (place / name).exists() for place in places_of(folder) for name in (LAST_RUN, RECEIPTS)
    )
    if is_node and not (folder / LEDGER).exists():
        return node_model(folder, model, "predict")[1]
    learner = trained_model(folder).learner
    if model:
        load_model(learner, model)
    return learner
