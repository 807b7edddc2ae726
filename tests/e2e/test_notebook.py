"""The example notebook, in a real kernel."""

import json
import os
import sysconfig
from pathlib import Path

import nbformat
import pandas as pd
from nbclient import NotebookClient

from processes import shell
from support import PROJECT

TASK = """
from torch import nn

WIDTH = 5

class Narrow(fpin.Task):
    def build_model(self, schema):
        return nn.Sequential(nn.Linear(64, WIDTH), nn.Linear(WIDTH, 10))

run = fpin.run(policy=LowLoss, task=Narrow, out="own", **market | {"rounds": 3})
digits.to_csv("digits.csv", index=False)
run.predict(digits).to_csv("answers.csv")
"""


def test_the_notebook_races_its_own_policy_and_its_classes_outlive_it(monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]))
    notebook = nbformat.read(PROJECT / "examples/race.ipynb", 4)
    lines = [n for c in notebook.cells if c.cell_type == "code" for n in c.source.split("\n") if n]
    assert len(lines) <= 20
    notebook.cells.append(nbformat.v4.new_code_cell(TASK))
    NotebookClient(notebook, timeout=600).execute()
    *_, table, plot, _ = notebook.cells
    assert "LowLoss" in table.outputs[-1].data["text/plain"]
    assert "image/png" in plot.outputs[-1].data
    accuracy = pd.read_csv("runs/race/runs.csv").groupby("policy")["accuracy"].mean()
    assert accuracy["LowLoss"] > 0.7
    shell("fpin predict own digits.csv --format json > shell.json; fpin resume own --set rounds=4")
    later = [int(row["prediction"]) for row in json.loads(Path("shell.json").read_text())]
    assert later == pd.read_csv("answers.csv")["prediction"].tolist()
