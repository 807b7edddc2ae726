import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

from examples.sample_data import digits, write_table
from fpin_core.data.schema import Schema
from fpin_core.learning.learner import Learner
from fpin_core.learning.weights import average

from support import books, flags, run, small

TASK = """
from torch import nn
from fpin import Data, Task

class Words(Task):
    def load(self, source):
        lines = open(source).read().split()
        counts = [[line.count("a"), line.count("b")] for line in lines]
        return Data(counts, [line[0] for line in lines])

    def build_model(self, schema):
        return nn.Sequential(nn.Linear(2, 32), nn.Dropout(0.5), nn.ReLU(), nn.Linear(32, 2))
"""


def test_the_average_is_weighted_and_keeps_each_arrays_type():
    first, second = ({"w": np.float32([w]), "n": np.array(n)} for w, n in ((1, 1), (5, 4)))
    mean = average([(first, 3), (second, 1)])
    assert (mean["w"].tolist(), mean["w"].dtype, mean["n"], mean["n"].dtype) == (
        [2],
        "float32",
        2,
        "int64",
    )


def test_a_task_with_dropout_repeats_exactly_and_predicts(fpin):
    Path("words_task.py").write_text(TASK)
    Path("words.txt").write_text("aab aaa bba bbb " * 100)
    own = {"task": "words_task:Words", "dataset": "words.txt", "noise": "none", "rounds": 8}
    fpin("run", "--out", "first", *flags(**own))
    torch.manual_seed(123)
    fpin("run", "--out", "second", *flags(**own, workers=2))
    assert books("first") == books("second")
    Path("new.txt").write_text("aaa bbb")
    predicted = json.loads(fpin("predict", "first", "new.txt", "--format", "json"))
    assert [row["prediction"] for row in predicted] == ["a", "b"]


def test_a_torchvision_model_trains_by_name():
    run(
        model="shufflenet_v2_x0_5",
        clients=2,
        winners=1,
        rounds=1,
        local_epochs=1,
        samples_per_client=8,
    )
    assert torch.load("run/model.pt")["fc.weight"].shape == (10, 1024)


def test_starting_weights_come_from_a_file(fpin):
    first = run("first", noise="none", rounds=6)
    again = run(
        "again", weights=str(Path("first/model.pt").absolute()), rounds=1, learning_rate=1e-6
    )
    assert (
        again.accuracy
        == pytest.approx(first.accuracy, abs=0.1)
        != run("cold", rounds=1, learning_rate=1e-6).accuracy
    )
    message = fpin("run", "--out", "bad", *flags(weights="first/model.pt", model="mlp"), fails=True)
    assert "does not fit the model" in message


@pytest.mark.parametrize("shape", [(4, 4, 1), (28, 28, 1), (32, 32, 3), (75, 50, 3)])
def test_the_cnn_takes_images_of_any_size(shape):
    ones = (1.0,) * shape[2]
    learner = Learner(
        small(), Schema(classes=("a", "b"), shape=shape, features=(), mean=ones, scale=ones)
    )
    assert learner.model(learner.task.prepare(torch.zeros(3, *shape), learner.schema)).shape == (
        3,
        2,
    )


def test_predict_reads_images_and_arrays(fpin):
    from PIL import Image

    run(noise="none", samples_per_client=150)
    images, labels = (each[:40] for each in digits())
    np.savez("new.npz", x=images)
    Path("new").mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).convert("RGB").save(f"new/{number:02d}.png")
    rows = json.loads(fpin("predict", "run", "new", "new.npz", "--format", "json"))
    guesses = np.array([int(row["prediction"]) for row in rows])
    assert (guesses[:40] == guesses[40:]).all()
    assert (guesses[:40] == labels).mean() > 0.85
    np.savez("wide.npz", x=np.zeros((1, 5)))
    assert "shape (5,)" in fpin("predict", "run", "wide.npz", fails=True)


def test_init_writes_an_app_that_runs_on_a_table_and_predicts(fpin, monkeypatch):
    write_table(Path("t.csv"))
    options = ["--set=dataset=t.csv", "--set=label-column=diagnosis", "--set=client-column=clinic"]
    fpin("init", "my_app", *options)
    assert "already holds pyproject.toml" in fpin("init", "my_app", fails=True)
    [requirement] = tomllib.loads(Path("my_app/pyproject.toml").read_text())["project"][
        "dependencies"
    ]
    assert requirement.startswith("fpin @ ")
    monkeypatch.chdir("my_app")
    fpin("run", "--out", "run", "--set=rounds=5", "--set=workers=1", "--set=task=task:MyTask")
    summary = json.loads(Path("run/summary.json").read_text())
    assert (len(summary["clients"]), summary["accuracy"] > 0.9) == (6, True)
    rows = json.loads(fpin("predict", "run", "../t.csv", "--format", "json"))
    truth = [line.rpartition(",")[2] for line in Path("../t.csv").read_text().splitlines()[1:]]
    assert (
        np.mean([row["prediction"] == label for row, label in zip(rows, truth, strict=True)]) > 0.9
    )


def test_a_tasks_named_integers_reach_its_model_as_integers():
    Path("codes_task.py").write_text(
        "from torch import nn\nfrom fpin import Data, Task\n"
        "class Codes(Task):\n"
        "    def load(self, source):\n"
        "        return Data([[n % 4] for n in range(400)], [0, 1] * 200, features=['Code'])\n"
        "    def prepare(self, inputs, schema):\n"
        "        return inputs[:, schema.features.index('Code')]\n"
        "    def build_model(self, schema):\n"
        "        return nn.Embedding(4, 2)\n"
    )
    own = {"task": "codes_task:Codes", "app_dir": str(Path.cwd()), "learning_rate": 1}
    assert run(**own, noise="none").accuracy == 1
