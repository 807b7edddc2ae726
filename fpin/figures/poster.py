"""The FedTrans poster's table and its plot of overheads."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from fpin.figures.plan import POSTER_NOISES, Plan
from fpin.studies.result import Result, spread
from server_app.report.plots import BLUE
from strategies.policies.baselines.fedtrans import FedTrans

POLICIES = ("fedavg", "fedtrans")
CLEANEST = "fedavg, with the clean clients alone"
_LEFT_OUT = ("noisy models left out (%)", "clean ones (%)")


def poster(plan: Plan) -> None:
    """Accuracy with 30% of the clients noisy, and whose models FedTrans leaves out."""
    results, rows = _runs(plan, POSTER_NOISES, (*POLICIES, CLEANEST)), []
    for dataset, policy in product(plan.datasets, (*POLICIES, CLEANEST)):
        cells = [
            spread(run.accuracy for run in results[dataset, policy, noise])
            for noise in POSTER_NOISES
        ]
        runs = [run for noise in POSTER_NOISES for run in results[dataset, policy, noise]]
        rows.append([dataset, policy, *cells, *_left_out(runs)])
    plan.study.write_table("poster", ["dataset", "policy", *POSTER_NOISES, *_LEFT_OUT], rows)
    rows = [
        [dataset, noise, *_left_out(results[dataset, "fedtrans", noise])]
        for dataset, noise in product(plan.datasets, POSTER_NOISES)
    ]
    plan.study.write_table("poster-left-out", ["dataset", "noise", *_LEFT_OUT], rows)


def overhead(plan: Plan) -> None:
    """The discriminator's steps, and the time of a whole round, as training goes on."""
    results, rows = _runs(plan, POSTER_NOISES[:1], POLICIES), []
    with plan.study.plot("overhead", 11, 3.4 * len(plan.datasets)) as drawing:
        grid = drawing.subplots(len(plan.datasets), 2, squeeze=False)
        for dataset, (left, right) in zip(plan.datasets, grid, strict=True):
            steps = _mean([_steps(run) for run in results[dataset, "fedtrans", POSTER_NOISES[0]]])
            left.plot(steps.keys(), steps.values(), color=BLUE)
            left.set(title=dataset, xlabel="Round", ylabel="The discriminator's steps", ylim=0)
            quarter, medians = max(len(steps) // 4, 1), []
            for policy in ("fedtrans", "fedavg"):
                seconds = _mean(
                    [run.seconds() for run in results[dataset, policy, POSTER_NOISES[0]]]
                )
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
    plan: Plan, noises: Sequence[str], rows: Sequence[str]
) -> dict[tuple[str, str, str], list[Result]]:
    """All set the auxiliary samples aside, so that they share one test set."""
    own = {CLEANEST: {"policy": "fedavg", "reference": "cleanest"}}
    aside = {"validation-samples": FedTrans.validation_samples}
    cases = product(plan.datasets, rows, noises)
    return plan.study.run({c: aside | plan.poster_case(*c) | own.get(c[1], {}) for c in cases})


def _left_out(runs: Sequence[Result]) -> list[str]:
    models = [
        (run.truth[p.account]["noise"] > 0, not p.weight) for run in runs for p in run.payments
    ]
    kinds = ([out for noisy, out in models if noisy == kind] for kind in (True, False))
    return [f"{100 * np.mean(kind):.0f}" if kind else "-" for kind in kinds]


def _steps(run: Result) -> dict[int, float]:
    with run.ledger() as ledger:
        return dict(FedTrans.read(ledger.policy_state() or b"")[0].steps)


def _mean(series: Sequence[dict[int, float]]) -> dict[int, float]:
    common = sorted(set.intersection(*map(set, series)))
    return {round: float(np.mean([each[round] for each in series])) for round in common}
