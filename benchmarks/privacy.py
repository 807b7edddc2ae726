"""What a privacy budget costs under `fpin-appraised`, and whether private clients are paid."""

import math
from argparse import Namespace
from pathlib import Path

from fpin.studies.result import spread
from fpin.studies.study import Study
from fpin_cli.output import print_rows
from fpin_core.base.machine import cores


def main(args: Namespace) -> None:
    base = {"policy": "fpin-appraised", "noise": "none", "clients": 8, "winners": 4, **args.set}
    cases = {epsilon: {**base, "epsilon": epsilon} for epsilon in (math.inf, 8, 3, 1)}
    rows = []
    for epsilon, runs in Study(Path("results"), [0, 1, 2], cores()).run(cases).items():
        jobs = [payment for run in runs for payment in run.payments]
        clients = [client for run in runs for client in run.summary.clients]
        rows.append(
            [
                f"{epsilon:g}",
                spread(run.accuracy for run in runs),
                spread((run.summary.metrics.auc or math.nan for run in runs), 3),
                f"{sum(not job.failure for job in jobs)} of {len(jobs)}",
                f"{sum(client.paid > 0 for client in clients)} of {len(clients)}",
            ]
        )
    print_rows(["ε", "accuracy", "AUC", "jobs paid", "clients paid"], rows)
