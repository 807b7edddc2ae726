"""Amounts with an encoder, under privacy and in a study, and the export of a table model."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import fpin as api
from tests.e2e.models import TEXT
from tests.fpin_core.learning.test_table_model import claims

from nodes import Node, deploy
from support import costs, ledger, write

HEADER = "x,y,kind,label"
QUICK = {"clients": 3, "workers": 1, "alternatives": "none"}


def frame(count, seed=0, skew=0.0):
    return pd.DataFrame(costs(count, seed, skew), columns=HEADER.split(","))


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
