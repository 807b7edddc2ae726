"""Whole runs on tables, of amounts and of a rare class, up to their exported models."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import metrics

import fpin as api
from server_app.report.alternatives import read_alternatives
from server_app.report.diagnostics import read_diagnostics
from tests.e2e.models import TEXT

from nodes import Node, deploy
from support import costs, csv_rows, ledger, write

HEADER = "x,y,kind,label"
RNG = np.random.default_rng
QUICK = {"clients": 3, "workers": 1, "alternatives": "none"}


def frame(count, seed=0, skew=0.0):
    return pd.DataFrame(costs(count, seed, skew), columns=HEADER.split(","))


def claims(count, seed=0):
    """One in nine is a fraud. Some amounts are codes, and age counts only within a narrow band."""
    rng = RNG(seed)
    amount, age = rng.choice(1000 + 13 * np.arange(40), count), rng.uniform(18, 90, count).round(1)
    odds = -4 + 3 * (amount % 5 == 0) + 3 * (np.abs(age - 40) < 4)
    fraud = np.where(rng.random(count) < 1 / (1 + np.exp(-odds)), "fraud", "fine")
    others = {"shoe": rng.normal(42, 2, count).round(1), "site": rng.choice([*"aaaaabbbc"], count)}
    return pd.DataFrame({"amount": amount, "age": age, **others, "label": fraud})


def exported(run, rows):
    ports = run.export("model.onnx")["inputs"]
    types = {"string": object, "float32": np.float32}
    given = {port["name"]: rows[port["name"]].to_numpy(types[port["type"]]) for port in ports}
    return onnxruntime.InferenceSession("model.onnx").run(None, given)


@pytest.mark.parametrize("skew", [0.0, 1.5])
def test_the_export_gives_the_amounts_that_predict_does(skew):
    run, new = api.run(dataset=frame(1500, 0, skew), rounds=4, **QUICK), frame(300, 1, skew)
    new.loc[0, "x"], new.loc[1, "y"] = np.nan, 1e6
    with pytest.warns(UserWarning, match="far outside"):
        ours = run.predict(new)["prediction"]
    assert np.allclose(exported(run, new)[0], ours, rtol=1e-4, atol=0)


def test_the_export_meets_the_same_codes_and_names_a_rare_class_at_the_same_threshold():
    run, new = api.run(dataset=claims(6000), rounds=3, **QUICK), claims(500, 1)
    (names, chances), ours = exported(run, new), run.predict(new)
    assert names.tolist() == ours["prediction"].tolist()
    assert ((names == "fraud") & (chances[:, 1] < 0.5)).any()
    assert np.allclose(chances[:, 1], ours["p(fraud)"], rtol=0, atol=1e-4)


def test_prices_are_learnt_from_text():
    prices = {"pencil": 2, "notebook": 6, "lamp": 45, "bicycle": 600, "piano": 9000}
    frames = ["A used {} in room {}", "Selling my {} from {}", "Cheap {}, offer {}"]
    rng, things = np.random.default_rng(0), [*prices] * 120
    texts = [frames[n % 3].format(thing, n) for n, thing in enumerate(things)]
    amounts = [round(prices[thing] * rng.lognormal(0, 0.2), 2) for thing in things]
    data = pd.DataFrame({"text": texts, "label": amounts})
    run = api.run(dataset=data, encoder=TEXT, text_columns="text", **QUICK)
    assert run.metrics["r2"] > 0.8
    assert run.payments["failure"].isna().all()


def test_private_clients_learn_amounts_and_are_paid():
    run = api.run(dataset=frame(6000), epsilon=3, private_jobs=4, on_data=id, **QUICK)
    assert run.metrics["r2"] > 0.6
    assert run.payments["failure"].isna().all()


def test_a_private_node_trains_the_table_model_beside_others_and_one_odd_label_does_not_show():
    rows = costs(2000, 2)
    rows[7][3] = "unknown yet"
    tables = [
        write(f"{n}.csv", HEADER, each) for n, each in enumerate([costs(1100), costs(600, 1), rows])
    ]
    private = Node(1, data=tables[2], epsilon=8, **{"private-jobs": 3})
    deploy(
        [Node(0, data=tables[0]), private], policy="fpin-appraised", test_data=tables[1], rounds=3
    )
    assert ledger().facts()["schema"]["plan"]
    assert private.failures() == [None] * 3
    assert api.open_run("run").metrics["r2"] > 0.7


def test_a_study_compares_amounts_by_their_r2(fpin):
    table = write("t.csv", HEADER, costs(900))
    race = api.compare(["fpin", "fedavg"], seeds=[0], dataset=table, out="race", rounds=4, **QUICK)
    last = race.rounds.groupby("policy", sort=False)["r2"].last()
    assert np.allclose(race.runs["r2"], last)
    assert (last > 0.5).all()
    assert "R² (%)" in Path("race/compare.csv").read_text()
    options = [f"--set=dataset={table}", "--set=clients=4", "--set=rounds=3", "--seeds", "0"]
    assert "guessing the mean: RMSE" in fpin("compare", "--out=again", *options)
    assert "poison" in fpin("audit", "--out=audit", "--behaviour", "poison,launder", *options)


def test_a_run_on_amounts_from_the_table_to_the_corrected_label(fpin):
    rows = costs(1400)
    for row in rows[:8]:
        row[3] += 400
    table = write("t.csv", HEADER, rows)
    printed = fpin(
        "run", "--out=run", f"--set=dataset={table}", "--set=clients=2", "--set=workers=1"
    )
    summary = json.loads(Path("run/summary.json").read_text())
    assert "The label label is an amount" in printed
    assert (summary["accuracy"], summary["beats_guessing"]) == (None, True)
    assert summary["metrics"]["rmse"] < 0.7 * summary["baseline"]["rmse"]
    assert not any(client["failures"] for client in summary["clients"])
    page = Path("run/report.html").read_text()
    assert all(part in page for part in ("guessing the mean", 'alt="errors"', 'id="sites"'))
    fpin("ledger", "run", "--verify")

    new = costs(500, seed=1)
    answers = json.loads(fpin("predict", "run", write("new.csv", HEADER, new), "--format=json"))
    assert [*answers[0]] == ["sample", "prediction"]
    assert metrics.r2_score([r[3] for r in new], [each["prediction"] for each in answers]) > 0.83
    assert "two classes" in fpin("predict", "run", "new.csv", "--threshold=0.2", fails=True)

    fpin("labels", "run", "--account=client-00")
    first = csv_rows(file := Path("run/nodes/_client-00/labels.csv"))[0]
    sample = first["\ufeffsample"]
    assert int(sample.removeprefix("row ")) <= 8
    assert float(first["label"]) - float(first["suggested"]) == pytest.approx(400, abs=70)
    write(file, "Sample;Correction", [[sample, first["suggested"].replace(".", ",")]], ";")
    fpin("labels", "run", "--account=client-00")
    [fixed] = [row for row in csv_rows(file) if row["correction"]]
    assert (fixed["correction"], float(fixed["chance_wrong"]) < 0.1) == (first["suggested"], True)
    write(file, "sample,correction", [[sample, "lots"]])
    assert "line 2: correction is 'lots'" in fpin(
        "labels", "run", "--account=client-00", fails=True
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda amounts: amounts,
        lambda amounts: -amounts,
        lambda amounts: amounts * (RNG(len(amounts)).random(len(amounts)) < 0.4),
        lambda amounts: np.where(np.arange(len(amounts)) == 5, 1e12, amounts),
    ],
    ids=["costs", "negative", "mostly zero", "one slip"],
)
def test_skewed_amounts_are_predicted_in_their_own_unit_and_add_up(change):
    frame, new = (pd.DataFrame(costs(n, n, 1.5), columns=HEADER.split(",")) for n in (3000, 900))
    own = {"clients": 2, "rounds": 6, "workers": 1, "alternatives": "none"}
    made = api.run(dataset=frame.assign(label=change(frame["label"])), on_data=id, **own)
    answers, usual = made.predict(new)["prediction"], change(np.full(9999, 1.0))[9:].mean()
    assert (answers * usual > 0).all()
    assert np.corrcoef(np.log(answers.abs()), np.log(new["label"]))[0, 1] > 0.88
    assert answers.sum() == pytest.approx(usual * new["label"].sum(), 0.3)


def test_a_rare_class_from_the_table_to_the_owners_statement(fpin):
    made = api.run(dataset=claims(9000), client_column="site", rounds=6, workers=1)
    trees = made.alternatives.set_index("kind")["auc"]
    assert made.metrics["auc"] > max(trees["pooled"] - 0.01, 0.85)

    found = read_diagnostics(made.folder, 6)
    assert found.calibration_error < 2 * found.chance_error < 0.05
    assert [*found.importance][:2] == ["amount", "age"]
    assert abs(found.importance["shoe"]) < 0.02
    assert found.threshold.rare == "fraud"

    new = claims(4000, seed=1)
    usual, even = made.predict(new), made.predict(new, threshold=0.5)
    assert (
        (usual["prediction"] == "fraud") == (usual["p(fraud)"] >= found.threshold.probability)
    ).all()
    assert ((even["prediction"] == "fraud") == (even["p(fraud)"] >= 0.5)).all()
    recalls = [
        (each["prediction"][new["label"] == "fraud"] == "fraud").mean() for each in (usual, even)
    ]
    assert recalls[0] == pytest.approx(found.threshold.recall, abs=0.1)
    assert recalls[0] > recalls[1] + 0.3

    sites = read_alternatives(made.folder, 6).sites
    assert [site.name for site in sites] == [*"abc"]
    assert sum(site.samples for site in sites) == made.summary.data.test
    assert sites[0].federation.standard_error < sites[2].federation.standard_error
    fpin("owed", made.folder, "--statements", "out")
    own, other = (f"{site.federation.value:.3f} (" for site in (sites[2], sites[0]))
    assert own in Path("out/c.html").read_text()
    assert other not in Path("out/c.html").read_text()
