"""A row's inputs are the same wherever it is read, and whatever stands beside it."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import torch

import fpin as api
from client_app.simulation.world import World
from fpin.engines.trained import trained_model
from fpin_core.data.sources import open_as_it_is
from fpin_core.data.unlabelled import model_inputs, read_unlabelled

from support import OWN_DATA, run


def table(rng, count=240):
    def gaps(values):
        return [None if rng.random() < 0.1 else each for each in values]

    label = rng.integers(2, size=count)
    minutes = rng.integers(10**6, size=count).tolist()
    return pl.DataFrame(
        {
            "dose": gaps(rng.normal(3 + label, 1).round(rng.choice([1, 3], 1)[0]).tolist()),
            "cost": gaps(np.exp(rng.normal(7, 2.5, count)).round(2).tolist()),
            "share": gaps((rng.integers(100, size=count) / 100).tolist()),
            "code": gaps(rng.choice(["007", "7", "042", "12"], count).tolist()),
            "gene": gaps(rng.choice(["aa", "Aa", "AA"], count).tolist()),
            "smokes": gaps((rng.random(count) < 0.3).tolist()),
            "seen": gaps([datetime(2023, 1, 1) + timedelta(minutes=n) for n in minutes]),
            "label": label,
        }
    )


def saved(rows, kind, style):
    """Each file has its own name, as a new file would."""
    path = Path(f"{len([*Path().iterdir()])}.{kind}").absolute()
    if kind == "csv":
        rows.write_csv(path, **style)
    else:
        (rows.write_excel if kind == "xlsx" else rows.write_parquet)(path)
    return path


@pytest.mark.parametrize("seed", range(4))
def test_a_row_has_one_meaning(seed):
    rng = np.random.default_rng(seed)
    style = {"separator": ";", "decimal_comma": True} if seed % 2 else {}
    style["datetime_format"] = ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p"][seed // 2]
    rows = table(rng)
    run(**OWN_DATA, dataset=str(saved(rows, "csv", style)))
    learner, made = trained_model(Path("run")).learner, api.open_run("run")
    schema, settings = learner.schema, learner.settings
    assert [each.name for each in schema.used] == rows.columns[:-1]

    def by_row(*parts):
        order = np.argsort(np.concatenate([part.rows for part in parts]))
        return np.concatenate([part.read() for part in parts])[order]

    world = World(settings)
    inputs = by_row(world.train, world.test)
    with torch.no_grad():
        logits = learner.model.eval()(learner.task.prepare(torch.tensor(inputs), schema))
    chances = logits.softmax(1).numpy()
    made.export("model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    ports = json.loads(session.get_modelmeta().custom_metadata_map["fpin"])["inputs"]
    for size in (1, 1, 1, 2, 3, 30, 240):
        some = rows[chosen := rng.permutation(len(rows))[:size]]
        some = some.select(rng.permutation(some.columns).tolist())
        for kind in ("csv", "xlsx", "parquet"):
            new = read_unlabelled(saved(some, kind, style), schema, settings)
            read, _ = model_inputs(new, schema, settings, "new")
            np.testing.assert_array_equal(read(range(size)), inputs[chosen])
            on_a_node = open_as_it_is(str(saved(some, kind, style)), settings)
            np.testing.assert_array_equal(by_row(on_a_node.everything(schema)), inputs[chosen])
        frame = made.predict(pd.DataFrame(some.to_dicts()))
        np.testing.assert_allclose(frame[["p(0)", "p(1)"]], chances[chosen], atol=1e-5)
        plain = some.with_columns(pl.col("seen").dt.epoch("s") / 86400)
        feed = {
            port["name"]: np.array(plain[port["name"]].fill_null("").to_list(), object)
            if port["type"] == "string"
            else plain[port["name"]].cast(pl.Float32).to_numpy()
            for port in ports
        }
        np.testing.assert_allclose(session.run(None, feed)[1], chances[chosen], atol=1e-4)
