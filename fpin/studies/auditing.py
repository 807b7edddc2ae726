"""What each dishonest behaviour earns, against the same clients being honest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from client_app.simulation.behaviours import BEHAVIOURS
from client_app.simulation.honest import Honest
from fpin.api.given import Place, settled
from fpin.studies.replay import one_round_profits
from fpin.studies.result import Result, spread
from fpin.studies.study import Study
from fpin_core.base.errors import FpinError, look_up
from fpin_core.base.extras import require
from fpin_core.config.settings import Settings
from server_app.report.plots import BLUE, GREY, ORANGE
from strategies.policies import policy_class

if TYPE_CHECKING:
    from pandas import DataFrame

MARKUPS = (0.8, 1.1, 1.5, 2, 3)


class Profits(NamedTuple):
    """A deviating client's mean profit, pay less true costs, summed over the run's rounds."""

    honest: float
    one_round: float
    whole_run: float


class Findings(NamedTuple):
    """The whole run's `gain` is a share of the market's mean honest profit, or NaN if it has none.

    `refused` is the share of the deviators' deliveries that went unpaid, and `honest_refused` that
    of the honest clients with up to half of their labels wrong.
    """

    gain: float
    refused: float
    honest_refused: float


@dataclass(frozen=True, repr=False)
class Audit:
    study: Study
    results: Mapping[str, list[Result]]
    profits: Mapping[str, Profits]
    findings: Mapping[str, Findings]

    @property
    def table(self) -> "DataFrame":
        """A row for each behaviour: a deviating client's profits, and the model's accuracy."""
        require("frames")
        import pandas as pd

        rows = [
            [name, *profits, np.mean([run.accuracy / 100 for run in self.results[name]])]
            for name, profits in self.profits.items()
        ]
        names = [f"profit_{name}" for name in Profits._fields]
        more = pd.DataFrame([self.findings[name] for name in self.profits])
        return pd.DataFrame(
            rows, columns=["behaviour", *names, self.results["honest"][0].measure]
        ).join(more)


def audit(
    behaviours: Iterable[str] | None = None,
    *,
    seeds: Iterable[int] | None = None,
    jobs: int | None = None,
    out: Place | None = None,
    **settings: Any,
) -> Audit:
    """Try `behaviours` such as "forge" or "markup=1.5", or all. Settings are as for `fpin.run`."""
    study = Study.of(out, seeds, jobs, settings.get("seed"))
    base = {"deviators": "spread", **settled(settings, study.out)}
    if not Settings.parse(base).behaviour_share:
        raise FpinError("behaviour-share is 0, so nobody would deviate.")
    names = [behaviours] if isinstance(behaviours, str) else [*(behaviours or ())]
    names = names or [*(f"markup={each}" for each in MARKUPS), *list(BEHAVIOURS)[2:]]
    deviations = {name: _deviation(name) for name in names if name != "honest"}
    plain = {key: value for key, value in base.items() if key not in ("behaviour-share", "markup")}
    cases = {"honest": {**plain, "behaviour": "honest"}}
    results = study.run(cases | {name: {**base, **values} for name, values in deviations.items()})
    found = {name: _profits(results["honest"], results[name]) for name in deviations}
    seen = {name: _findings(results["honest"], results[name], found.get(name)) for name in results}
    rows = [
        [
            name,
            *_cells(found.get(name)),
            spread(run.accuracy for run in runs),
            _market_noise(runs),
            *(None if np.isnan(each) else Decimal(f"{100 * each:.1f}") for each in seen[name]),
        ]
        for name, runs in results.items()
    ]
    header = ["behaviour", "profit if honest", "one round", "one round (%)", "whole run"]
    score = "R² (%)" if results["honest"][0].measure == "r2" else "accuracy (%)"
    header += ["whole run (%)", score, "noise (%)"]
    header += ["gain (% of mean)", "refused (%)", "honest refused (%)"]
    study.write_table("audit", header, rows)
    ran = results["honest"][0].settings
    name = ran.policy.rpartition(":")[2]
    _draw(study, found, f"{name}, {ran.pricing or policy_class(ran).pricing} pricing")
    return Audit(study, results, found, seen)


def _deviation(name: str) -> dict[str, Any]:
    behaviour, _, markup = name.partition("=")
    look_up("behaviour", behaviour, BEHAVIOURS)
    if markup and behaviour != "markup":
        raise FpinError(f"Only markup takes a value, not {behaviour}.")
    return {"behaviour": behaviour, **({"markup": markup} if markup else {})}


def _profits(honest: Sequence[Result], deviating: Sequence[Result]) -> Profits:
    bid_only = BEHAVIOURS[deviating[0].settings.behaviour].bid is not Honest.bid
    rows = [
        (*one_round_profits(a, b, account, bid_only=bid_only), a.profit(account), b.profit(account))
        for a, b in zip(honest, deviating, strict=True)
        for account, truth in b.truth.items()
        if truth["behaviour"] != "honest" and truth["owner"] == account
    ]
    straight, crooked, before, after = np.mean(rows, axis=0).tolist()
    return Profits(before, before + crooked - straight, after)


def _findings(honest: Sequence[Result], runs: Sequence[Result], own: Profits | None) -> Findings:
    mean = np.mean([run.profit(account) for run in honest for account in run.truth])
    jobs = [(run.truth[each.account], bool(each.failure)) for run in runs for each in run.payments]
    crooked = [failed for truth, failed in jobs if truth["behaviour"] != "honest"]
    fair = [failed for t, failed in jobs if t["behaviour"] == "honest" and t["noise"] <= 0.5]
    gain = (own.whole_run - own.honest) / mean if own and mean > 1e-6 else np.nan
    return Findings(
        float(gain), *(sum(each) / len(each) if each else np.nan for each in (crooked, fair))
    )


def _cells(profits: Profits | None) -> list[Decimal | None]:
    if profits is None:
        return [None] * 5
    cells: list[Decimal | None] = [Decimal(f"{profits.honest:.2f}")]
    for profit in profits[1:]:
        # Where honesty earns next to nothing, as under pay-the-bid, a percentage says nothing.
        telling = abs(profit) < 11 * profits.honest
        change = Decimal(f"{100 * (profit / profits.honest - 1):.1f}") if telling else None
        cells += [Decimal(f"{profit:.2f}"), change]
    return cells


def _market_noise(runs: Sequence[Result]) -> str:
    return spread(
        100 * float(np.mean([each["noise"] for each in run.truth.values()])) for run in runs
    )


def _draw(study: Study, found: Mapping[str, Profits], title: str) -> None:
    labels = ("Honest", "Deviating, one round at a time", "Deviating over the whole run")
    with study.plot("audit", 9, 1.7 + 0.45 * len(found)) as drawing:
        drawing.suptitle(f"What deviating earns under {title}")
        axes, places = drawing.subplots(), np.arange(len(found))
        for n, (label, colour) in enumerate(zip(labels, (GREY, BLUE, ORANGE), strict=True)):
            profits = [each[n] for each in found.values()]
            axes.barh(places + 0.27 * (n - 1), profits, 0.26, label=label, color=colour)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
        axes.set(xlabel="A client's profit over the run", yticks=places, yticklabels=list(found))
        axes.invert_yaxis()
