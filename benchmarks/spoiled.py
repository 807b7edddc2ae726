"""What fpin-appraised and fedavg lose on those tables when two of eight sites are spoiled."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from benchmarks.boosting import SEEDS, TABLES, settings_of
from fpin.api.given import settled
from fpin.studies.study import Study
from fpin_cli.output import print_rows
from fpin_core.base.machine import cores

POLICIES = ("fpin-appraised", "fedavg")


def main(args: Namespace) -> None:
    if not args.tables:
        print("It needs --tables.")
        return
    rows = []
    for name, (*_, metric) in TABLES.items():
        base = settled(settings_of(args.tables, name), Path()) | {"clients": 8} | args.set
        cases = {
            (policy, noise): {**base, "policy": policy, "noise": noise}
            for policy in POLICIES
            for noise in ("none", "label")
        }
        results = Study(Path(name), list(SEEDS), cores()).run(cases)
        for measure in (metric, *["log_loss"] * (metric != "r2")):
            means = {
                case: np.mean([getattr(run.summary.metrics, measure) for run in runs])
                for case, runs in results.items()
            }
            ours, theirs = (means[policy, "label"] - means[policy, "none"] for policy in POLICIES)
            rows.append(
                [name, measure, *(f"{v:.4f}" for v in means.values()), f"{ours / theirs:.2f}"]
            )
            print(*rows[-1], sep=" | ", flush=True)
    header = [f"{policy}, {labels}" for policy in POLICIES for labels in ("clean", "spoiled")]
    print_rows(["table", "metric", *header, "ratio of losses"], rows)
