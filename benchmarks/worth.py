"""Whether pay follows worth among twelve sites of 1 to 20 times the size, and what cheats gain."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fpin
from benchmarks.boosting import SEEDS
from fpin.api.given import settled
from fpin.studies.result import Result
from fpin.studies.study import Study
from fpin_cli.output import print_rows
from fpin_core.base.machine import cores

TEXT = {"text_columns": "text", "encoder": "sentence-transformers/all-MiniLM-L6-v2"}
MARKETS: dict[str, dict[str, Any]] = {  # of two classes, half wrong would be no labels at all
    "banking77/train": {"label_column": "category", **TEXT},
    "census_train": {"label_column": "Y", "noise_mean": 0.15, "noise_std": 0.2},
    "california_housing": {"label_column": "median_house_value"},
}
CHEATS = "split", "disguise", "no-data", "slack", "make-up", "inflate", "markup=1.5", "hold-out"
SIZES, ROUND_COST = np.geomspace(1, 20, 12), 36  # of all sites together, as with the usual costs


def main(args: Namespace) -> None:
    if not args.tables:
        print("It needs --tables.")
        return
    for name, market in MARKETS.items():
        place = Path(name.partition("/")[0])
        test = {"test_data": args.tables / place / "test.csv"} if "/" in name else {}
        sites = {
            "dataset": _with_sites(args.tables / f"{name}.csv", place),
            "client_column": "site",
        }
        base = {**market, **test, **sites, "noise": "symmetric", **args.set}
        print(f"\n{place}", flush=True)
        print_rows(["measure", *(f"seed {seed}" for seed in SEEDS)], _pay(base, place))
        more = {"patience": 0, "rounds": 12, "behaviour_share": 0.25}
        found = fpin.audit(CHEATS, seeds=SEEDS, out=place / "audit", **base | more)
        rows = [[cheat, f"{found.findings[cheat].gain:+.0%}"] for cheat in CHEATS]
        runs = found.results["no-data"]
        empty = [
            c.paid
            for r in runs
            for c in r.summary.clients
            if r.truth[c.account]["behaviour"] != "honest"
        ]
        mean = np.mean([c.paid for r in found.results["honest"] for c in r.summary.clients])
        rows.append(["no-data's pay, of the mean", f"{np.mean(empty) / mean:.1%}"])
        print_rows(["behaviour", "gain"], rows)


def _with_sites(file: Path, place: Path) -> Path:
    """It also writes costs that follow the sites' rows."""
    table, names = pd.read_csv(file), [f"s{number:02d}" for number in range(len(SIZES))]
    ends = (SIZES.cumsum() / SIZES.sum() * len(table)).round().astype(int)
    table["site"] = np.random.default_rng(0).permutation(np.repeat(names, np.diff(ends, prepend=0)))
    place.mkdir(exist_ok=True)
    costs = pd.DataFrame({"client": names, "cost": ROUND_COST * SIZES / SIZES.sum()})
    costs.round(2).to_csv(place / "costs.csv", index=False)
    table.to_csv(place / "sites.csv", index=False)
    return place / "sites.csv"


def _pay(base: dict[str, Any], place: Path) -> list[list[str]]:
    equal = {"client_column": "", "ignore_columns": "site", "cost_min": 2, "cost_max": 2}
    cases = {
        "noisy": {},
        "fedavg": {"policy": "fedavg"},
        "clean": {"noise": "none", "costs": place / "costs.csv"},
        "equal": {"noise": "none", **equal},
    }
    found = Study(place, list(SEEDS), cores()).run(
        {k: settled(base | v, Path()) for k, v in cases.items()}
    )
    paid = {
        name: [[c.paid for c in r.summary.clients] for r in runs] for name, runs in found.items()
    }
    pairs = list(zip(found["noisy"], found["fedavg"], strict=True))
    rows = {
        "largest clean site's pay over the smallest's": [
            f"{p[-1] / p[0]:.1f}" for p in paid["clean"]
        ],
        "misplaced pay": [f"{_misplaced(run):.1%}" for run in found["noisy"]],
        "gap between equal sites": [f"{1 - min(p) / max(p):.1%}" for p in paid["equal"]],
        "score, and fedavg's": [f"{a.accuracy:.1f}, {b.accuracy:.1f}" for a, b in pairs],
        "spend to match fedavg, and its own": [
            f"{a.spend_to_reach(b.score or 0) or np.nan:.0f}, {b.spend:.0f}" for a, b in pairs
        ],
        "spend in all": [f"{run.spend:.0f}" for run in found["noisy"]],
    }
    return [[name, *cells] for name, cells in rows.items()]


def _misplaced(run: Result) -> float:
    clients = run.summary.clients
    fair = np.array([(each.rows or 0) * (1 - (each.true_noise or 0)) ** 2 for each in clients])
    paid = np.array([each.paid for each in clients])
    return float(np.abs(fair / fair.sum() - paid / paid.sum()).sum() / 2)
