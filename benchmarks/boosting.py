"""The default run on six public tables, beside scikit-learn's boosted trees on the pooled rows."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

import fpin
from fpin.engines.local import LocalGrid
from fpin.studies.result import spread
from fpin_cli.output import print_rows
from server_app.gather import examine
from server_app.simulation.environment import Simulation

SEEDS = (1, 2, 3)
TABLES = {  # the label, the natural sites, the columns to ignore, and the metric
    "census_train": ("Y", "workclass", "", "auc"),
    "bank_marketing_test": ("y", "job", "duration", "auc"),
    "heart_disease_uci": ("heart_disease_status", "dataset_location", "", "auc"),
    "california_housing": ("median_house_value", "ocean_proximity", "", "r2"),
    "bike_hires": ("cnt", "season", "casual,registered,dteday", "r2"),
    "covertype": ("cover", "wilderness", "", "accuracy"),
}


def main(args: Namespace) -> None:
    if not args.tables:
        print("It needs --tables.")
        return
    rows = []
    for name, (_, site, _, metric) in TABLES.items():
        for sites in ({"clients": 8}, {"client_column": site}):
            own = settings_of(args.tables, name) | sites | args.set
            *scores, seconds, export, refused = np.array(
                [_measured(own, metric, s) for s in SEEDS]
            ).T
            gaps = " ".join(f"{gap:+.4f}" for gap in scores[0] - scores[1])
            rows.append(
                [name, *sites.values(), metric, *(spread(each, 4) for each in scores), gaps]
            )
            rows[-1] += [round(seconds.max()), f"{export.max():.0e}", f"{refused.mean():.1%}"]
            print(*rows[-1], sep=" | ", flush=True)
    header = ["table", "sites", "metric", "fpin", "pooled trees", "largest site's", "gaps"]
    print_rows([*header, "most seconds", "export's gap", "refused"], rows)


def settings_of(folder: Path, name: str) -> dict[str, Any]:
    label, _, ignored, _ = TABLES[name]
    return {"dataset": folder / f"{name}.csv", "label_column": label, "ignore_columns": ignored}


def _measured(settings: dict[str, Any], metric: str, seed: int) -> list[float]:
    began = time.perf_counter()
    run = fpin.run(**settings, seed=seed, on_data=id)
    seconds = time.perf_counter() - began
    holders = Simulation(run.settings, Path())
    federation = examine(LocalGrid(), holders)[1]
    assert federation
    largest = holders.world.train.take(max(holders.world.positions, key=len))
    trees = [_trees(each, federation.test, metric, seed) for each in (holders.train, largest)]
    refused = run.payments["failure"].notna().mean()
    return [run.metrics[metric], *trees, seconds, _export_gap(run), refused]


def _trees(train: Any, test: Any, metric: str, seed: int) -> float:
    """On the columns as they are in the file, with scikit-learn's own blanks and categories."""
    kinds = {n: each.kind for n, each in enumerate(train.layout.held)}
    used = [n for n, kind in kinds.items() if kind in ("number", "true/false", "category")]
    x, new = (each.inputs[each.rows][:, used] for each in (train, test))
    known = ~np.isnan(x).all(axis=0)
    x, new, words = (
        x[:, known],
        new[:, known],
        np.array([kinds[n] == "category" for n in used])[known],
    )
    kind = HistGradientBoostingRegressor if metric == "r2" else HistGradientBoostingClassifier
    model = kind(categorical_features=words, random_state=seed).fit(x, train.labels)
    if metric != "auc":
        return float(
            (r2_score if metric == "r2" else accuracy_score)(test.labels, model.predict(new))
        )
    chances = zip(model.classes_, model.predict_proba(new).T, strict=True)
    return float(np.mean([roc_auc_score(test.labels == label, each) for label, each in chances]))


def _export_gap(run: fpin.Run) -> float:
    """The largest in a probability, or in an amount as a share of the mean."""
    rows = pd.read_csv(run.settings.dataset, skipinitialspace=True).sample(900, random_state=0)
    given = {}
    for port in run.export("model.onnx")["inputs"]:
        column, is_text = rows[port["name"]], port["type"] == "string"
        if is_text:
            given[port["name"]] = column.fillna("").to_numpy(object)
        else:
            given[port["name"]] = column.replace({"yes": 1, "no": 0}).astype("float32").to_numpy()
    theirs, ours = onnxruntime.InferenceSession("model.onnx").run(None, given), run.predict(rows)
    if len(theirs) == 1:
        return float(np.abs(theirs[0] - ours["prediction"]).max() / ours["prediction"].mean())
    return float(np.abs(theirs[1] - ours.filter(like="p(").to_numpy()).max())
