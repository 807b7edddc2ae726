"""fpin-plus beside its rivals, and what each of its parts contributes."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from fpin.figures.plan import PARTITIONS, Plan
from fpin.studies.result import Result, draw_curves, one_legend, spread
from fpin_core.learning.weights import Share, Weights
from strategies.policies.fpin_plus import FpinPlus
from strategies.values import Update

RIVALS = ("fedavg", "fpin", "fpin-plus")


class WithoutRepair(FpinPlus):
    def recipe(self, round: int, account: str) -> str:
        return "plain"


class SelectionOnly(WithoutRepair):
    def weigh(self, round: int, start: Weights, updates: Sequence[Update]) -> Sequence[Share]:
        return [update.samples for update in updates]

    def refine(self, start: Weights, average: Weights, updates: Sequence[Update]) -> Weights:
        return average


_PARTS = {"selection only": "SelectionOnly", "all but label repair": "WithoutRepair"}


def plus(plan: Plan) -> None:
    policies = {name: name for name in RIVALS} | {k: f"{__name__}:{v}" for k, v in _PARTS.items()}
    contests = [("symmetric", name) for name in policies]
    contests += product(("none", "pair"), ("fedavg", "fpin-plus"))
    results = plan.study.run(
        {
            (noise, partition, name): plan.case(
                "plus", plan.main_dataset, policies[name], partition=partition, noise=noise
            )
            for (noise, name), partition in product(contests, PARTITIONS)
        }
    )
    rows = [
        _row(case, results) for case in sorted(results, key=lambda case: case[:2], reverse=True)
    ]
    header = [
        "noise",
        "partition",
        "policy",
        "accuracy (%)",
        "spend",
        "at fpin's spend",
        "at fedavg's",
    ]
    header += ["noise correlation", "estimate's error", "pay-noise correlation"]
    plan.study.write_table("plus", header, rows)
    with plan.study.plot("plus", 11, 7) as drawing:
        panels = product(PARTITIONS, (False, True))
        for axes, (partition, by_spend) in zip(drawing.subplots(2, 2).flat, panels, strict=True):
            draw_curves(
                axes, {name: results["symmetric", partition, name] for name in RIVALS}, by_spend
            )
            axes.set_title(f"{plan.main_dataset}, {partition}")
        one_legend(drawing)


def _row(
    case: tuple[str, str, str], results: Mapping[tuple[str, str, str], list[Result]]
) -> list[str]:
    runs = results[case]
    stopped = [
        spread(run.accuracy_within(other.spend) for run, other in zip(runs, others, strict=False))
        for others in (results.get((*case[:2], rival), []) for rival in ("fpin", "fedavg"))
    ]
    estimates = [run.summary.against_truth("estimated_noise") for run in runs]
    return [
        *case,
        spread(run.accuracy for run in runs),
        spread((run.spend for run in runs), 0),
        *stopped,
        spread((run.summary.noise_correlation for run in runs), 2),
        spread((np.abs(true - seen).mean() for true, seen in estimates if true.size), 3),
        spread((run.summary.correlation("paid") for run in runs), 2),
    ]
