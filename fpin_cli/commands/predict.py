from argparse import Namespace

import numpy as np

from fpin_cli.output import print_rows, warn
from fpin_lab.api.predictions import columns_of, predict
from fpin_lab.engines.trained import trained_model

_MOST_SHOWN = 10  # classes, on the terminal


def main(args: Namespace) -> None:
    learner = trained_model(args.folder).learner
    classes = learner.schema.classes
    parts = [predict(learner, path, lambda text: warn(f"Notice: {text}")) for path in args.inputs]
    chances = np.concatenate([part.chances for part in parts])
    columns = columns_of(parts, [*classes])
    columns["probability"] = [round(best, 4) for best in chances.max(axis=1).tolist()]
    shown = classes if args.format != "table" or len(classes) <= _MOST_SHOWN else ()
    rounded = chances.round(3 if args.format == "table" else 6)
    columns |= {f"p({name})": rounded[:, place].tolist() for place, name in enumerate(shown)}
    print_rows(list(columns), list(zip(*columns.values(), strict=True)), args.format)
    if not shown:
        warn("--format csv and json give every class's probability.")
