"""The FPIN paper's figures on its noise score."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from fpin.figures.plan import PARTITIONS, Plan
from fpin.studies.result import Result, one_legend, spread
from mechanism import flag_noisy
from mechanism.arrays import Floats
from mechanism.ranks import rank_correlation
from server_app.report.plots import BLUE, GREY

BETAS = (-0.5, 0, 0.25, 0.5, 1, 1.5, 2)
NOISY = 0.5  # the true rate above which a client should be flagged


def fig2(plan: Plan) -> None:
    """The noise score against the true noise."""
    results, rows = _runs(plan), []
    with plan.study.plot("fig2", 10, 3.3 * len(plan.datasets)) as drawing:
        panels = drawing.subplots(len(plan.datasets), 2).flat
        for axes, (case, runs) in zip(panels, results.items(), strict=True):
            for run in runs:
                axes.scatter(
                    *run.summary.against_truth("noise_score"), 14, BLUE, alpha=0.6, linewidths=0
                )
            axes.set(title=", ".join(case), xlabel="True noise", ylabel="Latest noise score")
            first = spread((rank_correlation(*_first_round(run)) for run in runs), 2)
            rows.append(
                [*case, first, spread((run.summary.correlation("noise_score") for run in runs), 2)]
            )
    header = ["dataset", "partition", "correlation in round 1", "of the latest scores"]
    plan.study.write_table("fig2", header, rows)


def fig6(plan: Plan) -> None:
    """How many clients are rightly flagged or passed, as β varies."""
    rows, truths = [], []
    with plan.study.plot("fig6", 8, 3.8) as drawing:
        axes = drawing.subplots()
        for case, runs in _runs(plan).items():
            pairs = [run.summary.against_truth("noise_score") for run in runs]
            truths += [true for true, _ in pairs]
            right = _judged_rightly(pairs)
            axes.plot(BETAS, right, marker="o", label=", ".join(case))
            rows.append([*case, *(f"{share:.0f}" for share in right)])
        right = _judged_rightly([np.array([true, true]) for true in truths])
        axes.plot(BETAS, right, color=GREY, linestyle=":", label="a perfect score")
        rows.append(["a perfect score", "all", *(f"{share:.0f}" for share in right)])
        axes.set(xlabel="β", ylabel="Clients judged rightly (%)")
        axes.set_title("Flagging clients with over half of their labels wrong")
        one_legend(drawing)
    plan.study.write_table("fig6", ["dataset", "partition", *(f"β = {b}" for b in BETAS)], rows)


def _judged_rightly(pairs: Sequence[Floats]) -> list[float]:
    """For each β, in percent, from each run's true noise and scores."""
    return [
        100 * float(np.mean([(flag_noisy(s, beta) == (true > NOISY)).mean() for true, s in pairs]))
        for beta in BETAS
    ]


def _runs(plan: Plan) -> dict[tuple[str, str], list[Result]]:
    return plan.study.run(
        {
            (dataset, partition): plan.case("fpin", dataset, "fpin", partition=partition)
            for dataset, partition in product(plan.datasets, PARTITIONS)
        }
    )


def _first_round(run: Result) -> np.ndarray:
    scored = [each for each in run.payments if each.round == 1 and not each.failure]
    return np.array([(run.truth[each.account]["noise"], each.noise_score) for each in scored]).T
