from argparse import Namespace
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from fpin.errors import FpinError, look_up
from fpin.report.plots import BLUE, ORANGE
from fpin.settings import Settings, names_in
from fpin.simulation.behaviours import BEHAVIOURS, Honest
from fpin_cli.given import assignments, given_values
from fpin_cli.studies.replay import one_round_profits
from fpin_cli.studies.result import Result, spread
from fpin_cli.studies.study import Study

MARKUPS = (0.8, 1.1, 1.5, 2, 3)


class Finding(NamedTuple):
    """Profits are payments less true costs: means per deviating client, beside their own honest."""

    one_round: float
    whole_run: float
    profit: float
    honest_profit: float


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
    header = [
        "behaviour",
        "one round (%)",
        "whole run (%)",
        "profit",
        "if honest",
        "accuracy (%)",
        "noise (%)",
    ]
    study.write_table("audit", header, rows)
    settings = results["honest"][0].settings
    _draw(study, findings, f"{settings.policy}, {settings.pricing or 'its own'} pricing")
    print(f"\nThe change in a client's profit if it deviates. Plot: {study.out / 'audit.png'}")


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
    return Finding(_gain(straight, crooked), _gain(before, after), after, before)


def _gain(honest: float, deviating: float) -> float:
    """In percent. Under pay-the-bid honesty earns nothing, and no percentage exists."""
    return 100 * (deviating - honest) / honest if honest > 1e-6 else np.nan


def _cells(finding: Finding | None) -> list[object]:
    if finding is None:
        return [None] * 4
    gains = [None if np.isnan(gain) else Decimal(f"{gain:.1f}") for gain in finding[:2]]
    return [*gains, *(Decimal(f"{profit:.2f}") for profit in finding[2:])]


def _market_noise(runs: Sequence[Result]) -> str:
    return spread(
        100 * float(np.mean([each["noise"] for each in run.truth.values()])) for run in runs
    )


def _draw(study: Study, findings: Mapping[str, Finding], title: str) -> None:
    with study.plot("audit", 11, 1.6 + 0.36 * len(findings)) as drawing:
        drawing.suptitle(f"What deviating earns under {title}")
        gains, profits = drawing.subplots(1, 2, sharey=True)
        places, values = np.arange(len(findings)), np.reshape(list(findings.values()), (-1, 4))
        for axes, columns, labels in (
            (gains, (0, 1), ("Within one round", "Over a whole run")),
            (profits, (3, 2), ("If honest", "Deviating")),
        ):
            for shift, column, label, colour in zip(
                (-0.2, 0.2), columns, labels, (BLUE, ORANGE), strict=True
            ):
                axes.barh(places + shift, values[:, column], 0.38, label=label, color=colour)
            axes.axvline(0, color="black", linewidth=0.8)
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
        gains.set(xlabel="Change in profit (%)", yticks=places, yticklabels=list(findings))
        gains.invert_yaxis()
        profits.set_xlabel("A client's profit over the run")
