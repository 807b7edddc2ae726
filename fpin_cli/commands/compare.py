import math
from argparse import Namespace
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from fpin.errors import FpinError, printable
from fpin.scores import Metrics
from fpin.settings import canonical, names_in
from fpin_cli.given import assignments, given_values
from fpin_cli.studies.curves import draw_curves, one_legend
from fpin_cli.studies.result import Result, spread
from fpin_cli.studies.study import Study

MOST_RUNS = 10_000
_OTHERS = {"balanced_accuracy": "balanced accuracy", "auc": "AUC", "log_loss": "log loss"}
Case = tuple[str, ...]  # the varied settings' values, then the policy


def main(args: Namespace) -> None:
    if args.target is not None and not 0 < args.target <= 1:
        raise FpinError(f"--target is an accuracy from 0 to 1, such as 0.8, not {args.target:g}.")
    base, study = given_values(args), Study.of(args, assignments(args.set).get("seed"))
    varied = _varied(args.vary)
    named = [name for listing in args.policy or [] for name in names_in(listing)]
    policies = named + varied.pop("policy", [])
    varied["policy"] = policies or list(dict.fromkeys([base.get("policy", "fpin"), "fedavg"]))
    if (count := math.prod(map(len, [study.seeds, *varied.values()]))) > MOST_RUNS:
        raise FpinError(f"That is {count} runs; the limit is {MOST_RUNS}.")
    cases: dict[Case, dict[str, Any]] = {
        case: {
            **base,
            **assignments([f"{key}={value}" for key, value in zip(varied, case, strict=True)]),
        }
        for case in product(*varied.values())
    }
    results = study.run(cases)
    _write_tables(study, list(varied), results, args.target)
    _draw(study, list(varied), results)
    print(f"\nMean ± standard deviation over {len(study.seeds)} seeds. Each run is in runs.csv;")
    print(f"the curves are in {study.out / 'compare.png'}")


def _varied(items: Sequence[str]) -> dict[str, list[str]]:
    varied = {}
    for item in items:
        key, _, listing = item.partition("=")
        if not names_in(listing):
            raise FpinError(f"--vary {item!r} must have the form KEY=A,B,C.")
        if canonical(key) == "seed":
            raise FpinError("Give seeds with --seeds, not --vary.")
        varied[canonical(key)] = names_in(listing)
    return varied


def _write_tables(
    study: Study, keys: list[str], results: Mapping[Case, list[Result]], target: float | None
) -> None:
    if target is None:  # one that most runs reach, so that the column compares them
        finals = sorted(run.summary.accuracy or 0 for runs in results.values() for run in runs)
        target = math.floor(90 * finals[len(finals) // 2]) / 100
    every = [run.summary for runs in results.values() for run in runs]
    classes = list(dict.fromkeys(name for summary in every for name in summary.metrics.recall))
    rows, each = [], []
    for case, runs in results.items():
        costs = [run.spend_to_reach(target) for run in runs]
        reached = [cost for cost in costs if cost is not None]
        note = f" ({len(reached)} of {len(runs)} seeds)" * (len(reached) < len(runs))
        accuracy, spend = spread(run.accuracy for run in runs), spread(run.spend for run in runs)
        noise = spread((run.summary.noise_correlation for run in runs), 2)
        rows.append([*case, accuracy, spend, spread(reached) + note if reached else "never", noise])
        rows[-1] += _other_metrics([run.summary.metrics for run in runs])
        each += [
            [
                *case,
                run.settings.seed,
                run.summary.accuracy,
                run.spend,
                cost,
                f"runs/{run.folder.name}",
                *(getattr(run.summary.metrics, name) for name in _OTHERS),
                *(run.summary.metrics.recall.get(name) for name in classes),
            ]
            for run, cost in zip(runs, costs, strict=True)
        ]
    goal = f"spend to reach {100 * target:g}%"
    more = [*_OTHERS.values(), *(f"recall of {name}" for name in classes)]
    study.write_csv("runs", [*keys, "seed", "accuracy", "spend", goal, "folder", *more], each)
    header = [*keys, "accuracy (%)", "spend", goal, "noise correlation", *_OTHERS.values()]
    study.write_table("compare", [*header, "lowest recall"], rows)
    guessing = [summary.baseline for summary in every]
    accuracy = spread(100 * (baseline.accuracy or math.nan) for baseline in guessing)
    scores = zip([*_OTHERS.values()], _other_metrics(guessing), strict=False)
    others = ", ".join(f"{name} {value}" for name, value in scores)
    print(f"\nAlways guessing the commonest class: accuracy {accuracy}%, {others}.")
    for notice in dict.fromkeys(
        n for summary in every if summary.data for n in summary.data.notices
    ):
        print(printable(f"Notice: {notice}"))


def _other_metrics(runs: Sequence[Metrics]) -> list[str]:
    values = [[getattr(metrics, name) for metrics in runs] for name in _OTHERS]
    values.append([min(metrics.recall.values(), default=None) for metrics in runs])
    return [spread((math.nan if v is None else v for v in each), 3) for each in values]


def _draw(study: Study, keys: list[str], results: Mapping[Case, list[Result]]) -> None:
    panels = list(dict.fromkeys(case[:-1] for case in results))[:40]
    with study.plot("compare", 11, 3.4 * len(panels)) as drawing:
        grid = drawing.subplots(len(panels), 2, squeeze=False, sharey="row")
        for panel, row in zip(panels, grid, strict=True):
            curves = {case[-1]: runs for case, runs in results.items() if case[:-1] == panel}
            for axes, by_spend in zip(row, (False, True), strict=True):
                draw_curves(axes, curves, by_spend)
                axes.set_title(", ".join(f"{k} = {v}" for k, v in zip(keys, panel, strict=False)))
        one_legend(drawing)
