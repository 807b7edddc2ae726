"""Every method in every market."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fpin.config.settings import Settings
from fpin.report.plots import BLUE, GREY
from fpin_lab.figures.plan import PARTITIONS, POSTER_NOISES, Plan
from fpin_lab.studies.result import Result, spread
from strategies.policies import POLICIES
from strategies.policies.fedavg import FedAvg
from strategies.policies.momentum import WithMomentum
from strategies.policies.robust_fl import RobustFl


class WarmingUpThroughout(RobustFl):
    """In a short run the model is too poor to pseudo-label, so this variant never does."""

    warm_up = 1.0


class FedAvgWithMomentum(WithMomentum, FedAvg):
    """How much of fpin-plus's lead has nothing to do with noise."""


HALF_WRONG = "half wrong"
MARKETS = (*PARTITIONS, *POSTER_NOISES, HALF_WRONG)
OURS, YARDSTICK = "fpin-plus", "fedavg"
THRIFTY = {f"{OURS}, half the winners": 2, f"{OURS}, a quarter": 4}  # divisors of `winners`
METHODS: dict[str, dict[str, Any]] = {
    **{name: {"policy": name} for name in POLICIES},
    "robust-fl, no pseudo-labels": {"policy": f"{__name__}:WarmingUpThroughout"},
    "fedavg, with momentum": {"policy": f"{__name__}:FedAvgWithMomentum"},
    **{name: {"policy": OURS} for name in THRIFTY},
    **{
        f"{name}, fine-tuned": {"policy": name, "fine-tune-epochs": 1}
        for name in ("divfl", "fedcorr", OURS)
    },
}

Results = Mapping[tuple[str, str], Sequence[Result]]


def leaderboard(plan: Plan) -> None:
    results = plan.study.run({case: _settings(plan, *case) for case in product(METHODS, MARKETS)})
    accuracy = {case: [run.accuracy for run in runs] for case, runs in results.items()}
    ranked = sorted(METHODS, key=lambda name: -np.mean([accuracy[name, m] for m in MARKETS]))
    rows = []
    for name in ranked:
        costs = np.mean([_costs(results, name, market) for market in MARKETS], axis=0)
        cells = [spread(accuracy[name, market]) for market in MARKETS]
        rows.append([name, *cells, f"{costs[0]:.0f}", f"{costs[1]:.2f}"])
    plan.study.write_table("leaderboard", ["method", *MARKETS, "spend", "client compute"], rows)
    plan.study.write_csv(
        "leaderboard-runs",
        ["method", "market", "seed", "accuracy (%)", "spend", "client passes", "folder"],
        [
            [*case, run.settings.seed, run.accuracy, run.spend, run.client_passes, run.folder.name]
            for case, runs in results.items()
            for run in runs
        ],
    )
    with plan.study.plot("leaderboard", 11, 7.5) as drawing:
        for axes, market in zip(drawing.subplots(2, 3, sharey=True).flat, MARKETS, strict=True):
            _draw(axes, {name: accuracy[name, market] for name in reversed(ranked)})
            axes.set(title=f"{plan.main_dataset}, {market}", xlabel="Accuracy (%)")


def _settings(plan: Plan, method: str, market: str) -> dict[str, Any]:
    if market in POSTER_NOISES:
        case = plan.poster_case(plan.main_dataset, method, market)
    else:
        case = plan.case("fpin", plan.main_dataset, method)
        case |= {"noise-min": 0.5} if market == HALF_WRONG else {"partition": market}
    if method in THRIFTY:
        case["winners"] = max(Settings.parse(case).winners // THRIFTY[method], 1)
    return case | METHODS[method]


def _costs(results: Results, method: str, market: str) -> tuple[float, float]:
    """The mean spend, and the clients' computing as a multiple of the yardstick's."""
    passes = [sum(run.client_passes for run in results[m, market]) for m in (method, YARDSTICK)]
    return float(np.mean([run.spend for run in results[method, market]])), passes[0] / passes[1]


def _draw(axes: Axes, accuracy: Mapping[str, Sequence[float]]) -> None:
    """A small dot for each seed, and a large one for their mean."""
    for place, (name, values) in enumerate(accuracy.items()):
        colour = BLUE if name.startswith(OURS) else GREY
        axes.plot(values, [place] * len(values), ".-", color=colour, alpha=0.5, lw=1)
        axes.plot(np.mean(values), place, "o", color=colour)
    axes.set_yticks(range(len(accuracy)), list(accuracy))
