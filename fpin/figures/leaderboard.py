"""Every method in every market, beside two references that know the simulated truth."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from logging import WARNING

import numpy as np
from flwr.common import log
from matplotlib.axes import Axes

from fpin.figures.entrants import OURS, REFERENCES, YARDSTICK, methods, tune
from fpin.figures.markets import markets_of
from fpin.figures.plan import Plan
from fpin.studies.result import Result, spread
from server_app.report.plots import BLUE, GREY, ORANGE
from strategies.policies.baselines.fedavg import FedAvg
from strategies.policies.baselines.robust_fl import RobustFl
from strategies.policies.momentum import WithMomentum

LEAST_ROOM = 5  # points that a reference must gain, for a market to rank methods

Results = Mapping[tuple[str, str], Sequence[Result]]  # by method and market
Figures = Mapping[tuple[str, str], Sequence[float]]


# Stored runs of the first release's leaderboard name these two.
class WarmingUpThroughout(RobustFl):
    warm_up = 1.0


class FedAvgWithMomentum(WithMomentum, FedAvg):
    pass


def leaderboard(plan: Plan) -> None:
    study, markets = plan.study, markets_of(plan)
    chosen, titles = tune(study, markets), [market.title for market in markets]
    results = study.run(
        {
            (name, market.title): market.settings(name in REFERENCES) | chosen[market.group, name]
            for market, name in product(markets, methods())
        }
    )
    accuracy = {case: [run.accuracy for run in runs] for case, runs in results.items()}
    at_equal_spend = {case: _at_equal_spend(results, *case) for case in results}
    ranked = sorted(methods(), key=lambda name: -np.mean([accuracy[name, m] for m in titles]))
    rows = []
    for name in ranked:
        spend, compute = np.mean([_costs(results, name, market) for market in titles], axis=0)
        cells = [spread(accuracy[name, market]) for market in titles]
        rows.append([name, *cells, f"{spend:.0f}", f"{compute:.2f}"])
    study.write_table("leaderboard", ["method", *titles, "spend", "client compute"], rows)
    rows = [[name, *(spread(at_equal_spend[name, m]) for m in titles)] for name in ranked]
    study.write_table("leaderboard-equal-spend", ["method", *titles], rows)
    header = ["method", "market", "seed", "accuracy (%)", "spend", "client passes", "folder"]
    each = [
        [*case, r.settings.seed, r.accuracy, r.spend, r.client_passes, r.folder.name, within]
        for case, runs in results.items()
        for r, within in zip(runs, at_equal_spend[case], strict=True)
    ]
    study.write_csv("leaderboard-runs", [*header, "accuracy at equal spend (%)"], each)
    lines = math.ceil(len(titles) / 3)
    with study.plot("leaderboard", 11, 3.9 * lines) as drawing:
        panels = list(drawing.subplots(lines, 3, sharey=True).flat)
        for market in titles:
            _check_room(accuracy, market)
            _draw(panels.pop(0), market, {name: accuracy[name, market] for name in ranked[::-1]})
        for unused in panels:
            unused.remove()


def _at_equal_spend(results: Results, method: str, market: str) -> list[float]:
    """By the time that it had spent what the yardstick does in all, with the same seed."""
    pairs = zip(results[method, market], results[YARDSTICK, market], strict=True)
    return [run.accuracy_within(yardstick.spend) for run, yardstick in pairs]


def _costs(results: Results, method: str, market: str) -> tuple[float, float]:
    """The mean spend, and the clients' computing as a multiple of the yardstick's."""
    passes = [sum(run.client_passes for run in results[m, market]) for m in (method, YARDSTICK)]
    return float(np.mean([run.spend for run in results[method, market]])), passes[0] / passes[1]


def _check_room(accuracy: Figures, market: str) -> None:
    best = max(float(np.mean(accuracy[name, market])) for name in REFERENCES)
    if (room := best - np.mean(accuracy[YARDSTICK, market])) < LEAST_ROOM:
        notice = "%s cannot rank methods: knowing the truth gains only %.1f points there."
        log(WARNING, notice, market, room)


def _draw(axes: Axes, market: str, accuracy: Mapping[str, Sequence[float]]) -> None:
    """A small dot for each seed, and a large one for their mean."""
    for place, (name, values) in enumerate(accuracy.items()):
        colour = BLUE if name.startswith(OURS) else ORANGE if name in REFERENCES else GREY
        axes.plot(values, [place] * len(values), ".-", color=colour, alpha=0.5, lw=1)
        axes.plot(np.mean(values), place, "o", color=colour)
    axes.set_yticks(range(len(accuracy)), list(accuracy))
    axes.set(title=market, xlabel="Accuracy (%)")
