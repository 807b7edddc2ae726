from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from client_app.node.folders import places_of
from client_app.node.last_model import load_model, node_model
from client_app.own_site import LAST_RUN
from client_app.receipts import FILE_NAME as RECEIPTS
from fpin.api.predictions import chosen_threshold, columns_of, predictions_for
from fpin.engines.trained import trained_model
from fpin_cli.output import print_rows, warn
from fpin_core.base.errors import printable
from fpin_core.learning.learner import Learner
from fpin_core.ledger.ledger import FILE_NAME as LEDGER
from server_app.report.diagnostics import Threshold

_MOST_SHOWN = 10  # classes, on the terminal


def predict(args: Namespace) -> None:
    learner, own = _model(args.folder, args.model)
    schema, classes = learner.schema, learner.schema.classes
    threshold = chosen_threshold(schema, own, args.threshold)
    parts = [
        predictions_for(learner, path, lambda text: warn(f"Notice: {text}")) for path in args.inputs
    ]
    columns: dict[str, list[Any]] = columns_of(parts, schema, threshold, classes)
    if schema.amount:
        columns["prediction"] = [float(f"{amount:.7g}") for amount in columns["prediction"]]
    else:
        columns["probability"] = [round(chance, 4) for chance in columns["probability"]]
    shown = classes if args.format != "table" or len(classes) <= _MOST_SHOWN else ()
    rounded = np.concatenate([p.values for p in parts]).round(3 if args.format == "table" else 6)
    columns |= {f"p({name})": rounded[:, place].tolist() for place, name in enumerate(shown)}
    print_rows(list(columns), list(zip(*columns.values(), strict=True)), args.format)
    if threshold:
        rule = f"{threshold.rare} is named from a probability of {threshold.probability:g}."
        warn(printable(f"{rule} --threshold 0.5 names the likeliest class."))
    if classes and not shown:
        warn("--format csv and json give every class's probability.")


def _model(folder: Path, model: Path | None) -> tuple[Learner, Threshold | None]:
    """Only a run's own model has a threshold."""
    is_node = folder.suffix.lower() == ".toml" or any(
        (place / name).exists() for place in places_of(folder) for name in (LAST_RUN, RECEIPTS)
    )
    if is_node and not (folder / LEDGER).exists():
        return node_model(folder, model, "predict")[1], None
    trained = trained_model(folder)
    if model:
        load_model(trained.learner, model)
    return trained.learner, None if model else trained.threshold
