"""The memory of a default run on a table of 10,000 classes, beside one of 10 classes."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import environment, measure
from fpin_cli.output import print_rows
from server_app.report.summary import summary_of

ROWS, ROUNDS = 90_000, 5


def main(args: Namespace) -> None:
    found = {classes: _run(classes) for classes in (10, 10_000)}
    rows = [(classes, *each, each[1] / found[10][1]) for classes, each in found.items()]
    print_rows(["classes", "seconds", "peak MiB", "AUC", "× 10 classes"], rows)


def _run(classes: int) -> tuple[float, int, float | None]:
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(ROWS) % classes)
    inputs = rng.normal(0, 1, (classes, 4))[labels] + rng.normal(0, classes**-0.25 / 2, (ROWS, 4))
    table = pl.DataFrame(inputs.round(3), [*"abcd"]).with_columns(label=pl.Series(labels))
    table.with_columns(pl.format("k{}", "label").alias("label")).write_csv(f"{classes}.csv")
    options = [
        f"--set=dataset={classes}.csv",
        f"--set=rounds={ROUNDS}",
    ]
    took = measure(["fpin", "run", *options, "--out", classes], environment())
    return *took, summary_of(Path(str(classes))).metrics.auc
