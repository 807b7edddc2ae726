"""The FedTrans poster's table and its plot of overheads."""

import json
from collections.abc import Sequence
from io import BytesIO
from itertools import product

import numpy as np

from fpin.report.plots import BLUE
from fpin_cli.studies.plan import Plan
from fpin_cli.studies.result import Result, spread

NOISES = ("hybrid", "label", "image")
POLICIES = ("fedavg", "fedtrans")


def poster(plan: Plan) -> None:
    """Accuracy with 30% of the clients noisy."""
    results, rows = _runs(plan, plan.datasets, POLICIES, NOISES), []
    for dataset, policy in product(plan.datasets, POLICIES):
        cells = [
            spread(run.accuracy for run in results[dataset, policy, noise]) for noise in NOISES
        ]
        runs = [run for noise in NOISES for run in results[dataset, policy, noise]]
        rows.append([dataset, policy, *cells, *_left_out(runs)])
    header = ["dataset", "policy", *NOISES, "noisy models left out (%)", "clean ones (%)"]
    plan.study.write_table("poster", header, rows)


def overhead(plan: Plan) -> None:
    """The discriminator's steps, and the time of a whole round, as training goes on."""
    results, rows = _runs(plan, plan.datasets, ("fedavg", "fedtrans"), NOISES[:1]), []
    with plan.study.plot("overhead", 11, 3.4 * len(plan.datasets)) as drawing:
        grid = drawing.subplots(len(plan.datasets), 2, squeeze=False)
        for dataset, (left, right) in zip(plan.datasets, grid, strict=True):
            steps = _mean([_steps(run) for run in results[dataset, "fedtrans", NOISES[0]]])
            left.plot(steps.keys(), steps.values(), color=BLUE)
            left.set(title=dataset, xlabel="Round", ylabel="The discriminator's steps", ylim=0)
            quarter, medians = max(len(steps) // 4, 1), []
            for policy in ("fedtrans", "fedavg"):
                seconds = _mean([run.seconds() for run in results[dataset, policy, NOISES[0]]])
                right.plot(list(seconds)[1:], list(seconds.values())[1:], label=policy)
                medians.append(float(np.median(list(seconds.values()))))
            right.set(
                title=dataset, xlabel="Round", ylabel="Processor seconds, clients included", ylim=0
            )
            right.legend()
            ends = list(steps.values())[:quarter], list(steps.values())[-quarter:]
            rows.append([dataset, *(round(np.mean(end)) for end in ends), medians[0] / medians[1]])
    header = ["dataset", "steps, first quarter", "last quarter", "a round's time against fedavg"]
    plan.study.write_table("overhead", header, rows)


def _runs(
    plan: Plan, datasets: Sequence[str], policies: Sequence[str], noises: Sequence[str]
) -> dict[tuple[str, str, str], list[Result]]:
    cases = {}
    for dataset, policy, noise in product(datasets, policies, noises):
        case = plan.case("poster", dataset, policy, noise=noise, partition="dirichlet")
        outside = "fashion-mnist" if dataset in ("mnist", "cifar10") else ""
        cases[dataset, policy, noise] = {"outside-data": outside, **case}
    return plan.study.run(cases)


def _left_out(runs: Sequence[Result]) -> list[str]:
    models = [
        (run.truth[p.account]["noise"] > 0, not p.weight) for run in runs for p in run.payments
    ]
    kinds = ([out for noisy, out in models if noisy == kind] for kind in (True, False))
    return [f"{100 * np.mean(kind):.0f}" if kind else "-" for kind in kinds]


def _steps(run: Result) -> dict[int, float]:
    with run.ledger() as ledger:
        state = np.load(BytesIO(ledger.policy_state() or b""))["arr_0"]
    return {int(round): steps for round, steps in json.loads(state.tobytes())["steps"].items()}


def _mean(series: Sequence[dict[int, float]]) -> dict[int, float]:
    common = sorted(set.intersection(*map(set, series)))
    return {round: float(np.mean([each[round] for each in series])) for round in common}
