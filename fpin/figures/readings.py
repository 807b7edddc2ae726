"""FPIN under each reading of what its paper leaves unsaid, at the paper's data and epochs."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

from fpin.figures.plan import EQUAL_COSTS, LITTLE_EXPLORATION, Plan
from fpin.studies.result import Result, draw_curves, one_legend, spread
from mechanism.ranks import rank_correlation

MOMENTA = (0.9, 0)
FIRST_AUCTION = 2  # FPIN tries everyone in round 1
READINGS: dict[str, dict[str, Any]] = {
    "fedavg": {"policy": "fedavg"},
    "the cleanest half": {"policy": "fedavg", "reference": "cleanest"},
    "fpin": {},
    "fpin, little exploration": LITTLE_EXPLORATION,
    "fpin, equal costs": EQUAL_COSTS,
    "fpin, both": EQUAL_COSTS | LITTLE_EXPLORATION,
}


def readings(plan: Plan) -> None:
    """Accuracy under each reading, and the figures that explain it."""
    base = plan.case("readings", plan.main_dataset, "fpin")
    results = plan.study.run(
        {
            (momentum, name): base | READINGS[name] | {"momentum": momentum}
            for momentum, name in product(MOMENTA, READINGS)
        }
    )
    with plan.study.plot("readings", 11, 4.2) as drawing:
        for axes, momentum in zip(drawing.subplots(1, 2, sharey=True), MOMENTA, strict=True):
            draw_curves(axes, {name: results[momentum, name] for name in READINGS})
            axes.set_title(f"{plan.main_dataset}, momentum {momentum}")
        one_legend(drawing)
    rows = [
        [
            str(momentum),
            name,
            *(spread(map(share, runs)) for share in _PERCENTAGES.values()),
            *(spread(map(link, runs), 2) for link in _CORRELATIONS.values()),
        ]
        for (momentum, name), runs in results.items()
    ]
    header = ["momentum", "reading", *_PERCENTAGES, *_CORRELATIONS]
    plan.study.write_table("readings", header, rows)


def _wins(run: Result) -> Counter[str]:
    return Counter(payment.account for payment in run.payments if payment.round >= FIRST_AUCTION)


def _favourites_share(run: Result) -> float:
    """The awards that went to the K clients who won most."""
    wins = _wins(run)
    return 100 * sum(count for _, count in wins.most_common(run.settings.winners)) / wins.total()


def _against(run: Result, truth: str, values: Mapping[str, float]) -> float:
    return rank_correlation([run.truth[each][truth] for each in values], list(values.values()))


def _first_utility(run: Result) -> float:
    first = {p.account: p.utility for p in run.payments if p.round == 1 and p.utility}
    return _against(run, "noise", first)


def _wins_by_cost(run: Result) -> float:
    wins = _wins(run)
    return _against(run, "cost", {account: wins[account] for account in run.truth})


def _profit(run: Result) -> float:
    winners = [client.account for client in run.summary.clients if client.times_selected]
    return _against(run, "noise", {account: run.profit(account) for account in winners})


_PERCENTAGES: dict[str, Callable[[Result], float]] = {
    "accuracy (%)": lambda run: run.accuracy,
    "best (%)": lambda run: 100 * max(entry.accuracy or 0 for entry in run.scored),
    "winners' noise (%)": lambda run: run.winners_noise(FIRST_AUCTION),
    "favourites' share (%)": _favourites_share,
}
_CORRELATIONS: dict[str, Callable[[Result], float]] = {
    "score by noise": lambda run: run.summary.correlation("noise_score"),
    "first utility by noise": _first_utility,
    "wins by cost": _wins_by_cost,
    "profit by noise": _profit,
}
