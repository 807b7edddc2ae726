"""`fpin labels` beside cleanlab on data with a rare class: clean, and with a fifth flipped."""

from argparse import Namespace
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues
from sklearn.datasets import make_classification
from sklearn.metrics import f1_score

from benchmarks.labels import judged
from fpin.studies.result import Result, spread
from fpin.studies.study import Study
from fpin_cli.output import print_rows
from fpin_core.base.machine import cores


def main(args: Namespace) -> None:
    if "dataset" not in args.set:
        x, y = make_classification(8000, weights=[0.9], flip_y=0, random_state=0)
        np.savez("rare.npz", x=x, y=y)
    base = {"dataset": str(Path("rare.npz").absolute()), "clients": 6, "winners": 6, **args.set}
    cases = {
        (policy, share): {**base, "policy": policy, "noise-mean": share, "noise-std": 0}
        for policy in ("fedavg", "fpin-plus")
        for share in (0.0, 0.2)
    }
    rows = []
    for case, runs in Study(Path("results"), [0, 1, 2], cores()).run(cases).items():
        estimates = [c.estimated_noise for run in runs for c in run.summary.clients]
        estimate = None if None in estimates else spread(estimates, 3)
        for tool, scores in zip(
            ("fpin", "cleanlab"), zip(*map(_scores, runs), strict=True), strict=True
        ):
            flagged, f1 = zip(*scores, strict=True)
            by_class = ", ".join(spread(each, 3) for each in zip(*flagged, strict=True))
            rows.append(
                [*case, tool, by_class, spread(f1, 3), estimate if tool == "fpin" else None]
            )
    print_rows(["policy", "flipped", "tool", "flagged, by label", "F1", "policy's estimate"], rows)


def _scores(run: Result) -> list[tuple[list[float], float]]:
    """For each tool: the share of each label that it flags, and its F1."""
    parts = [
        (
            s.samples.labels,
            s.true_labels,
            ours > 0.5,
            find_label_issues(s.samples.labels, p, n_jobs=1),
        )
        for s, p, ours in judged(run)
    ]
    labels, truth, *tools = map(np.concatenate, zip(*parts, strict=True))
    wrong = labels != truth
    return [
        (
            [flags[labels == label].mean() for label in np.unique(labels)],
            f1_score(wrong, flags) if wrong.any() else np.nan,
        )
        for flags in tools
    ]
