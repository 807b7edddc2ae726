"""The FPIN paper's table and figures on its prices."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from fpin.figures.plan import WINNERS, Plan
from fpin.studies.replay import pay_with
from fpin.studies.result import Result, spread
from fpin_core.base.money import UNIT
from fpin_core.base.seeds import generator
from fpin_core.ledger.auction import Auction
from mechanism import rank
from mechanism.ranks import rank_correlation
from mechanism.rivals import NO_RIVAL, find_rivals
from server_app.report.plots import BLUE, GREY, ORANGE

PUBLISHED = {10: 45.6, 100: 78.5, 1000: 92.6, 10_000: 97.4, 100_000: 99.2}
MARKETS = 1000


def table1(plan: Plan) -> None:
    """How often client j exists, with scores and bids uniform from 1 to 10."""
    rng, rows = generator(plan.study.seeds[0], "table 1"), []
    for size, published in PUBLISHED.items():
        draws = (rng.uniform(1, 10, (2, size)) for _ in range(MARKETS))
        markets = (rank(each[0], each[1], 8, 10) for each in draws)
        found = 100 * np.array([find_rivals(market) != NO_RIVAL for market in markets])
        rows.append([size, str(published), f"{found[:, 0].mean():.1f}", f"{found.mean():.1f}"])
    header = ["clients", "published (%)", "for the first winner", "for any of 8 winners"]
    plan.study.write_table("table1", header, rows)


def fig7(plan: Plan) -> None:
    """Payments against costs, by noise; and the distribution of profits."""
    counts, rows = WINNERS[plan.scale], []
    with plan.study.plot("fig7", 11, 3.7 * len(plan.datasets)) as drawing:
        grid = drawing.subplots(len(plan.datasets), 2, squeeze=False)
        for dataset, (left, right) in zip(plan.datasets, grid, strict=True):
            results = plan.study.run(
                {k: plan.case("fpin", dataset, "fpin", winners=k) for k in counts}
            )
            for count, runs in results.items():
                tables = [_auctioned(run) for run in runs]
                costs, pay, noise = np.concatenate(tables, axis=1)
                right.ecdf(pay - costs, label=f"K = {count}")
                link = spread((rank_correlation(p - c, n) for c, p, n in tables), 2)
                rows.append(
                    [dataset, count, float((pay - costs).min()), float(np.mean(pay - costs)), link]
                )
            dots = left.scatter(
                costs, pay, 9, noise, cmap="viridis_r", vmin=0, vmax=1, linewidths=0
            )
            drawing.colorbar(dots, label="True noise")
            left.axline((1, 1), slope=1, color=GREY, linestyle=":")
            left.set(title=f"{dataset}, K = {counts[-1]}", xlabel="Cost", ylabel="Payment")
            right.set(title=dataset, xlabel="A winner's profit", ylabel="Share of awards")
            right.legend()
    header = ["dataset", "winners", "least profit", "mean profit", "profit-noise correlation"]
    plan.study.write_table("fig7", header, rows)


def _auctioned(run: Result) -> np.ndarray:
    """Three rows: the cost, payment and true noise of each award after the trial round."""
    paid = [
        (run.truth[p.account], p.amount / UNIT) for p in run.payments if p.round > 1 and p.amount
    ]
    return np.array([(truth["cost"], pay, truth["noise"]) for truth, pay in paid]).T


def fig8(plan: Plan) -> None:
    """The pay of one round's best winner and best loser as their bids vary."""
    results = plan.study.run({name: plan.case("fpin", name, "fpin") for name in plan.datasets})
    rows = []
    with plan.study.plot("fig8", 11, 3.5 * len(plan.datasets)) as drawing:
        grid = drawing.subplots(len(plan.datasets), 2, squeeze=False)
        for (dataset, runs), panels in zip(results.items(), grid, strict=True):
            rows += [[dataset, *row] for row in _vary_bids(runs[0], list(panels), dataset)]
    header = ["dataset", "client", "pricing", "profit if honest", "best profit"]
    plan.study.write_table("fig8", header, rows)


def _vary_bids(run: Result, panels: list[Axes], dataset: str) -> Iterator[list[object]]:
    with run.ledger() as ledger:
        terms, bids = ledger.terms(run.summary.rounds), ledger.bids(run.summary.rounds)
    assert terms is not None
    noise = {
        payment.account: payment.noise_score for payment in run.payments if payment.noise_score
    }
    auction = Auction(terms, bids)
    places = {"winner": auction.ranking.winners[0], "loser": auction.ranking.runner_up}
    for axes, (role, place) in zip(panels, places.items(), strict=True):
        if place is None:
            continue
        entry = auction.entered[place]
        cost, tried = (
            entry.bid / UNIT,
            np.linspace(entry.bid / 4, min(3 * entry.bid, entry.ceiling), 400),
        )
        for pricing, colour in (("flexible", BLUE), ("critical", ORANGE)):
            priced = terms._replace(pricing=pricing)
            honest, *pay = (
                pay_with(entry._replace(bid=round(bid)), priced, bids, noise)
                for bid in [entry.bid, *tried]
            )
            axes.plot(tried / UNIT, [each or 0 for each in pay], color=colour, label=pricing)
            best = max(0.0 if each is None else each - cost for each in [honest, *pay])
            yield [role, pricing, 0.0 if honest is None else honest - cost, best]
        axes.axvline(cost, color=GREY, linestyle=":", label="true cost")
        axes.set(title=f"{dataset}: a {role}", xlabel="Its bid", ylabel="Its payment")
        axes.legend()
