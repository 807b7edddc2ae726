"""`fpin labels` beside cleanlab, on each client's predictions from fpin-plus's final model."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.metrics import average_precision_score, precision_score, recall_score

from client_app.simulation.world import Shard, World
from fpin.engines.trained import trained_model
from fpin.figures.plan import PARTITIONS, Plan
from fpin.studies.result import Result, spread
from fpin.studies.study import Study
from fpin_cli.output import print_rows
from fpin_core.base.machine import cores
from mechanism.arrays import Floats
from mechanism.labels import softmax


def main(args: Namespace) -> None:
    study = Study(args.results or Path("results"), [0, 1, 2], cores())
    plan = Plan(study, "laptop", ["cifar10"], {"data-dir": args.data_dir or ""})
    case = plan.case("plus", "cifar10", "fpin-plus", noise="symmetric")
    rows = []
    for partition, runs in study.run(
        {each: {**case, "partition": each} for each in PARTITIONS}
    ).items():
        scores = np.array([_scores(run) for run in runs])
        for place, tool in enumerate(("fpin labels", "cleanlab")):
            rows.append([partition, tool, *(spread(column, 3) for column in scores[:, place].T)])
    print_rows(["partition", "tool", "precision", "recall", "a client's average precision"], rows)


def judged(run: Result) -> Iterator[tuple[Shard, Floats, Floats]]:
    """Each client's samples, the final model's probabilities, and each label's chance wrong."""
    world, learner = World(run.settings), trained_model(run.folder).learner
    for shard in map(world.shard, range(len(world.accounts))):
        logits = learner.logits(shard.samples)
        found = learner.objective.suspects(logits, shard.samples.labels)
        yield shard, softmax(logits), found.chances


def _scores(run: Result) -> list[list[float]]:
    """A label counts as flagged by fpin when it is more likely wrong than right."""
    wrong, flags, orders = [], ([], []), ([], [])
    for shard, chances, ours in judged(run):
        labels = shard.samples.labels
        wrong.append(labels != shard.true_labels)
        flags[0].append(ours > 0.5)
        flags[1].append(find_label_issues(labels, chances, n_jobs=1))
        for order, doubt in zip(
            orders, (ours, -get_label_quality_scores(labels, chances)), strict=True
        ):
            order += [average_precision_score(wrong[-1], doubt)] if wrong[-1].any() else []
    truth = np.concatenate(wrong)
    return [
        [precision_score(truth, flagged), recall_score(truth, flagged), np.mean(order)]
        for flagged, order in zip(map(np.concatenate, flags), orders, strict=True)
    ]
