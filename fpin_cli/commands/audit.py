from argparse import Namespace
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from fpin.errors import FpinError, look_up
from fpin.report.plots import BLUE, GREY, ORANGE
from fpin.settings import Settings, names_in
from fpin.simulation.behaviours import BEHAVIOURS, Honest
from fpin_cli.given import assignments, given_values
from fpin_cli.studies.replay import one_round_profits
from fpin_cli.studies.result import Result, spread
from fpin_cli.studies.study import Study
from strategies.policies import policy_class

MARKUPS = (0.8, 1.1, 1.5, 2, 3)


class Finding(NamedTuple):
    """A deviating client's mean profit, pay less true costs, summed over the run's rounds."""

    honest: float
    one_round: float
    whole_run: float


def main(args: Namespace) -> None:
    base, study = given_values(args), Study.of(args, assignments(args.set).get("seed"))
    if not Settings.parse(base).behaviour_share:
        raise FpinError("behaviour-share is 0, so nobody would deviate.")
    names = [name for listing in args.behaviour or [] for name in names_in(listing)]
    names = names or [*(f"markup={each}" for each in MARKUPS), *list(BEHAVIOURS)[2:]]
    conduct = {name: _conduct(name) for name in names if name != "honest"}
    plain = {key: value for key, value in base.items() if key not in ("behaviour-share", "markup")}
    cases = {"honest": {**plain, "behaviour": "honest"}}
    results = study.run(cases | {name: {**base, **values} for name, values in conduct.items()})
    findings = {name: _finding(results["honest"], results[name]) for name in conduct}
    rows = [
        [
            name,
            *_cells(findings.get(name)),
            spread(run.accuracy for run in runs),
            _market_noise(runs),
        ]
        for name, runs in results.items()
    ]
    header = ["behaviour", "profit if honest", "one round", "one round (%)", "whole run"]
    header += ["whole run (%)", "accuracy (%)", "noise (%)"]
    study.write_table("audit", header, rows)
    settings = results["honest"][0].settings
    _draw(
        study,
        findings,
        f"{settings.policy}, {settings.pricing or policy_class(settings).pricing} pricing",
    )
    print(f"\nA client's profit, and its change on honesty. Plot: {study.out / 'audit.png'}")


def _conduct(name: str) -> dict[str, Any]:
    behaviour, _, markup = name.partition("=")
    look_up("behaviour", behaviour, BEHAVIOURS)
    if markup and behaviour != "markup":
        raise FpinError(f"Only markup takes a value, not {behaviour}.")
    return {"behaviour": behaviour, **({"markup": markup} if markup else {})}


def _finding(honest: Sequence[Result], deviating: Sequence[Result]) -> Finding:
    bid_only = BEHAVIOURS[deviating[0].settings.behaviour].bid is not Honest.bid
    rows = [
        (*one_round_profits(a, b, account, bid_only=bid_only), a.profit(account), b.profit(account))
        for a, b in zip(honest, deviating, strict=True)
        for account, truth in b.truth.items()
        if truth["behaviour"] != "honest"
    ]
    straight, crooked, before, after = np.mean(rows, axis=0).tolist()
    return Finding(before, before + crooked - straight, after)


def _cells(finding: Finding | None) -> list[Decimal | None]:
    if finding is None:
        return [None] * 5
    cells: list[Decimal | None] = [Decimal(f"{finding.honest:.2f}")]
    for profit in finding[1:]:
        # Where honesty earns next to nothing, as under pay-the-bid, a percentage says nothing.
        telling = abs(profit) < 11 * finding.honest
        change = Decimal(f"{100 * (profit / finding.honest - 1):.1f}") if telling else None
        cells += [Decimal(f"{profit:.2f}"), change]
    return cells


def _market_noise(runs: Sequence[Result]) -> str:
    return spread(
        100 * float(np.mean([each["noise"] for each in run.truth.values()])) for run in runs
    )


def _draw(study: Study, findings: Mapping[str, Finding], title: str) -> None:
    labels = ("Honest", "Deviating, one round at a time", "Deviating over the whole run")
    with study.plot("audit", 9, 1.7 + 0.45 * len(findings)) as drawing:
        drawing.suptitle(f"What deviating earns under {title}")
        axes, places = drawing.subplots(), np.arange(len(findings))
        for n, (label, colour) in enumerate(zip(labels, (GREY, BLUE, ORANGE), strict=True)):
            profits = [finding[n] for finding in findings.values()]
            axes.barh(places + 0.27 * (n - 1), profits, 0.26, label=label, color=colour)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
        axes.set(xlabel="A client's profit over the run", yticks=places, yticklabels=list(findings))
        axes.invert_yaxis()
