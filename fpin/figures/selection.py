"""The FPIN paper's figures on selection: accuracy, the number of winners, and regret."""

from itertools import product

import numpy as np

from fpin.figures.plan import PAPER_POLICIES, PARTITIONS, WINNERS, Plan
from fpin.studies.result import Result, draw_curves, one_legend, spread
from fpin_core.base.seeds import generator
from mechanism import bandit_scores, rank, regret
from mechanism.arrays import Floats

HORIZONS = (10, 100, 1000, 10_000)


def fig4(plan: Plan) -> None:
    """Accuracy by round under each policy."""
    panels, policies = list(product(plan.datasets, PARTITIONS)), PAPER_POLICIES
    results = plan.study.run(
        {
            (dataset, partition, policy): plan.case("fpin", dataset, policy, partition=partition)
            for (dataset, partition), policy in product(panels, policies)
        }
    )
    with plan.study.plot("fig4", 11, 3.6 * len(plan.datasets)) as drawing:
        for axes, panel in zip(drawing.subplots(len(plan.datasets), 2).flat, panels, strict=True):
            draw_curves(axes, {policy: results[*panel, policy] for policy in policies})
            axes.set_title(", ".join(panel))
        one_legend(drawing)
    rows = [
        [
            policy,
            *(spread(run.accuracy for run in results[*panel, policy]) for panel in panels),
            spread((run.spend for run in results[*panels[-1], policy]), 0),
        ]
        for policy in policies
    ]
    plan.study.write_table("fig4", ["policy", *map(" ".join, panels), "spend (last column)"], rows)


def fig5(plan: Plan) -> None:
    """Final accuracy against the number of winners."""
    counts = WINNERS[plan.scale]
    policies = PAPER_POLICIES if plan.scale == "paper" else PAPER_POLICIES[:3]
    results = plan.study.run(
        {
            (dataset, policy, count): plan.case("fpin", dataset, policy, winners=count)
            for dataset, policy, count in product(plan.datasets, policies, counts)
        }
    )
    rows = []
    with plan.study.plot("fig5", 5.5 * len(plan.datasets), 3.8) as drawing:
        panels = drawing.subplots(1, len(plan.datasets), squeeze=False)[0]
        for (axes, dataset), policy in product(zip(panels, plan.datasets, strict=True), policies):
            finals = [[run.accuracy for run in results[dataset, policy, count]] for count in counts]
            axes.errorbar(counts, np.mean(finals, 1), np.std(finals, 1), marker="o", label=policy)
            axes.set(
                title=f"{dataset}, iid", xlabel="Winners", ylabel="Accuracy (%)", xticks=counts
            )
            rows.append([dataset, policy, *map(spread, finals)])
        one_legend(drawing)
    plan.study.write_table("fig5", ["dataset", "policy", *(f"K = {k}" for k in counts)], rows)


def regret_figure(plan: Plan) -> None:
    """Eq 11. A loser's utility is never seen, so each client's mean under `fedavg` stands in."""
    policies = ("fpin", "fedavg", "mcp")
    results = plan.study.run(
        {key: plan.case("fpin", *key) for key in product(plan.datasets, policies)}
    )
    rows = []
    with plan.study.plot("regret", 5.5 * len(plan.datasets), 3.8) as drawing:
        panels = drawing.subplots(1, len(plan.datasets), squeeze=False)[0]
        for (axes, dataset), policy in product(zip(panels, plan.datasets, strict=True), policies):
            pairs = zip(results[dataset, policy], results[dataset, "fedavg"], strict=True)
            curves = [_regret(run, yardstick) for run, yardstick in pairs]
            lost = np.array([curve[: min(map(len, curves))] for curve in curves])
            axes.plot(np.arange(lost.shape[1]) + 1, lost.mean(axis=0), label=policy)
            axes.set(
                title=f"{dataset}, iid", xlabel="Round", ylabel="Regret, in best rounds' utility"
            )
            half = lost[:, (lost.shape[1] - 1) // 2]
            rows.append([dataset, policy, spread(half), spread(lost[:, -1] - half)])
        one_legend(drawing)
    plan.study.write_table("regret", ["dataset", "policy", "first half", "second half"], rows)


def _regret(run: Result, yardstick: Result) -> np.ndarray:
    """From round 2, in units of what the best fixed set brings in a round."""
    places = {account: place for place, account in enumerate(run.truth)}
    seen = np.full((yardstick.summary.rounds, len(places)), np.nan)
    for payment in yardstick.payments:
        seen[payment.round - 1, places[payment.account]] = payment.utility
    seen /= np.nanmean(seen, axis=1, keepdims=True)  # everyone's utility rises as training settles
    means = np.nansum(seen, axis=0) / np.maximum(np.isfinite(seen).sum(axis=0), 1)
    chosen = np.zeros((run.summary.rounds, len(places)))
    for payment in run.payments:
        chosen[payment.round - 1, places[payment.account]] = payment.round > 1
    winners = run.settings.winners
    table = np.tile(means / np.sort(means)[-winners:].sum(), (len(chosen), 1))
    table[0] = 0
    return regret(table, chosen, winners)


def horizon(plan: Plan) -> None:
    """The share of utility that the bandit loses if utilities are steady, as its bound assumes."""
    rows = []
    for weight in (1, 0.01):
        lost = [100 * _steady_losses(seed, weight) for seed in plan.study.seeds]
        cells = (spread(each[end // 10 : end].mean() for each in lost) for end in HORIZONS)
        rows.append([str(weight), *cells])
    header = [f"lost in rounds {end // 10 + 1} to {end} (%)" for end in HORIZONS]
    plan.study.write_table("horizon", ["exploration", *header], rows)


def _steady_losses(seed: int, exploration: float, clients: int = 40, winners: int = 8) -> Floats:
    """Each round's, among clients of equal cost whose utility stays within 20% of its mean."""
    rng, bids = generator(seed, "horizon"), np.full(clients, 3.0)
    means = rng.uniform(0.5, 1.5, clients)
    utilities = means * rng.uniform(0.8, 1.2, (HORIZONS[-1], clients))
    sums, times, brought = utilities[0].copy(), np.ones(clients), np.zeros(len(utilities))
    for place in range(1, len(utilities)):
        scores = bandit_scores(
            sums / times,
            times,
            round=place + 1,
            winners=winners,
            smallest_bid=bids[0],
            largest_utility=utilities[0].max(),
            exploration=exploration,
        )
        won = rank(scores, bids, winners, bids[0]).winners
        sums[won] += utilities[place, won]
        times[won] += 1
        brought[place] = means[won].sum()
    return np.asarray(1 - brought / np.sort(means)[-winners:].sum())


def variations(plan: Plan) -> None:
    """What the weight of exploration, and clients of uneven size, change for FPIN."""
    rivals = [("fedavg", 1), ("fpin", 1), ("fpin", 0.1)]
    results = plan.study.run(
        {
            (partition, policy, weight): plan.case(
                "fpin", plan.main_dataset, policy, partition=partition, exploration=weight
            )
            for partition, (policy, weight) in product(("iid", "dirichlet-uneven"), rivals)
        }
    )
    rows = [
        [
            partition,
            policy,
            str(weight) if policy == "fpin" else None,
            spread(run.accuracy for run in runs),
            spread((run.spend for run in runs), 0),
            spread((run.summary.correlation("noise_score") for run in runs), 2),
            spread(run.winners_noise() for run in runs),
        ]
        for (partition, policy, weight), runs in results.items()
    ]
    header = ["partition", "policy", "exploration", "accuracy (%)", "spend"]
    plan.study.write_table(
        "variations", [*header, "score-noise correlation", "winners' noise (%)"], rows
    )
