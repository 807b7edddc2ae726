"""Policies side by side, over seeds and over any varied settings."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fpin.api.given import Place, plain, settled
from fpin.studies.result import Result, draw_curves, one_legend, spread
from fpin.studies.study import Study
from fpin_core.base.errors import FpinError
from fpin_core.base.extras import require
from fpin_core.base.money import UNIT
from fpin_core.config.settings import Settings, known_settings
from fpin_core.ledger.scores import Metrics

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_RUNS = 10_000
OTHERS = {  # by the metric that comes first
    "accuracy": {"balanced_accuracy": "balanced accuracy", "auc": "AUC", "log_loss": "log loss"},
    "r2": {"rmse": "RMSE", "mae": "MAE"},
}
Case = tuple[Any, ...]  # the varied settings' values, then the policy


@dataclass(frozen=True, repr=False)
class Comparison:
    """`keys` are the varied settings, the policy last. `target` is an accuracy or an R², to 1."""

    study: Study
    keys: list[str]
    results: Mapping[Case, list[Result]]
    target: float

    @property
    def runs(self) -> "DataFrame":
        """One row for each run. `fpin.open_run` takes its `folder`."""
        return self._frame(
            {
                run.measure: run.score,
                "spend": run.spend,
                **{name: getattr(run.summary.metrics, name) for name in OTHERS[run.measure]},
                "noise_correlation": run.summary.noise_correlation,
                "spend_to_target": run.spend_to_reach(self.target),
                "folder": str(run.folder.absolute()),
                **names,
            }
            for names, run in self._each()
        )

    @property
    def rounds(self) -> "DataFrame":
        """One row for each run and each round that was evaluated."""
        return self._frame(
            {**names, "round": each.round, "spent": each.spent / UNIT}
            | {run.measure: each.accuracy, "rmse" if run.measure == "r2" else "log_loss": each.loss}
            for names, run in self._each()
            for each in run.scored
        )

    @property
    def table(self) -> "DataFrame":
        """Means over the seeds, then their standard deviations. NaN if any seed lacks a value."""
        numbers = self.runs.drop(columns=["seed", "folder"]).set_index(self.keys).astype(float)
        cases = numbers.groupby(level=self.keys, sort=False)
        whole = cases.count() == len(self.study.seeds)
        return (
            cases.mean()
            .where(whole)
            .join(cases.std().where(whole).add_suffix("_std"))
            .reset_index()
        )

    def _each(self) -> Iterable[tuple[dict[str, Any], Result]]:
        for case, runs in self.results.items():
            names = dict(zip(self.keys, case, strict=True))
            yield from (({**names, "seed": run.settings.seed}, run) for run in runs)

    def _frame(self, rows: Iterable[dict[str, Any]]) -> "DataFrame":
        require("frames")
        import pandas as pd

        frame, first = pd.DataFrame(rows), [*self.keys, "seed"]
        return frame.reindex(columns=[*first, *(name for name in frame if name not in first)])


def compare(
    policies: Iterable[str | type] | None = None,
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    seeds: Iterable[int] | None = None,
    target: float | None = None,
    jobs: int | None = None,
    out: Place | None = None,
    **settings: Any,
) -> Comparison:
    """Run each policy, for each seed and each combination of the values in `vary`.

    The settings are as for `fpin.run`. Runs that `out` holds already are not made again.
    """
    if target is not None and not 0 < target <= 1:
        raise FpinError(f"The target is an accuracy from 0 to 1, such as 0.8, not {target:g}.")
    study = Study.of(out, seeds, jobs, settings.get("seed"))
    base = plain(settings, study.out)
    listed = {key: _listed(values) for key, values in known_settings(vary or {}).items()}
    if "seed" in listed:
        raise FpinError("Give seeds as seeds, not as a setting to vary.")
    named = [*_listed(() if policies is None else policies), *listed.pop("policy", [])]
    listed["policy"] = named or [settings.get("policy") or Settings().policy, "fedavg"]
    varied = {key: _labelled(key, values, study.out) for key, values in listed.items()}
    if (count := math.prod(map(len, [study.seeds, *varied.values()]))) > MOST_RUNS:
        raise FpinError(f"That is {count} runs; the limit is {MOST_RUNS}.")
    cases = {}
    for case in product(*varied.values()):
        own = {key: varied[key][label] for key, label in zip(varied, case, strict=True)}
        cases[case] = settled({**base, **own}, study.out)
    results = study.run(cases)
    if target is None:  # one that most runs reach, so that the column compares them
        finals = sorted(run.score or 0 for runs in results.values() for run in runs)
        target = math.floor(90 * finals[len(finals) // 2]) / 100
    _write_tables(study, list(varied), results, target)
    _draw(study, list(varied), results)
    return Comparison(study, [key.replace("-", "_") for key in varied], results, target)


def _listed(values: Any) -> list[Any]:
    return (
        [values]
        if isinstance(values, str | type) or not isinstance(values, Iterable)
        else [*values]
    )


def _labelled(key: str, values: Sequence[Any], out: Path) -> dict[Any, Any]:
    """Each value under what the table calls it."""
    if not values:
        raise FpinError(f"There is no value of {key} to try.")
    labelled: dict[Any, Any] = {}
    for value in values:
        label = plain({key: value}, out).get(key, "default")
        label = label.rpartition(":")[2] if isinstance(value, type) else label
        if isinstance(value, type) and labelled.get(label, value) not in (value, label):
            raise FpinError(f"Two of the classes are called {label}. Give each its own name.")
        labelled[label] = value
    return labelled


def _write_tables(
    study: Study, keys: list[str], results: Mapping[Case, list[Result]], target: float
) -> None:
    every = [run.summary for runs in results.values() for run in runs]
    classes = list(dict.fromkeys(name for summary in every for name in summary.metrics.recall))
    measure = next(iter(results.values()))[0].measure
    others, rows, each = OTHERS[measure], [], []
    for case, runs in results.items():
        costs = [run.spend_to_reach(target) for run in runs]
        reached = [cost for cost in costs if cost is not None]
        note = f" ({len(reached)} of {len(runs)} seeds)" * (len(reached) < len(runs))
        accuracy, spend = spread(run.accuracy for run in runs), spread(run.spend for run in runs)
        noise = spread((run.summary.noise_correlation for run in runs), 2)
        rows.append([*case, accuracy, spend, spread(reached) + note if reached else "never", noise])
        rows[-1] += other_metrics([run.summary.metrics for run in runs], measure)
        each += [
            [
                *case,
                run.settings.seed,
                run.score,
                run.spend,
                cost,
                f"runs/{run.folder.name}",
                *(getattr(run.summary.metrics, name) for name in others),
                *(run.summary.metrics.recall.get(name) for name in classes),
            ]
            for run, cost in zip(runs, costs, strict=True)
        ]
    goal = f"spend to reach {100 * target:g}%"
    more = [*others.values(), *(f"recall of {name}" for name in classes)]
    study.write_csv("runs", [*keys, "seed", measure, "spend", goal, "folder", *more], each)
    first = "R² (%)" if measure == "r2" else "accuracy (%)"
    header = [*keys, first, "spend", goal, "noise correlation", *others.values()]
    study.write_table("compare", header + ["lowest recall"] * (measure != "r2"), rows)


def other_metrics(runs: Sequence[Metrics], measure: str) -> list[str]:
    values = [[getattr(metrics, name) for metrics in runs] for name in OTHERS[measure]]
    if measure != "r2":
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
