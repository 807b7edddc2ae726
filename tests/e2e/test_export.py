"""ONNX Runtime, in a Python that has neither fpin nor torch, against `fpin predict`."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import OWN_DATA, PROJECT, blobs, points, run, striped, write

# It knows the inputs only from the description in the file.
CLIENT = """
import csv, datetime, importlib.util, json, sys
sys.path.append("borrowed")
import numpy as np, onnxruntime
from PIL import Image
assert not any(map(importlib.util.find_spec, ["fpin", "torch", "onnx"]))
session = onnxruntime.InferenceSession("model.onnx")
about = json.loads(session.get_modelmeta().custom_metadata_map["fpin"])
rows = list(csv.DictReader(open("new.csv")))

def cell(text, port):
    if port["type"] == "string":
        return text
    if len(port["shape"]) == 4:
        picture, side = Image.open(text).convert("RGB"), port["shape"][1]
        if "cropped" not in port["meaning"]:
            return np.asarray(picture.resize((side, side)))
        return np.load(text + ".npy")
    if text and "Days since" in port["meaning"]:
        return (datetime.date.fromisoformat(text) - datetime.date(1970, 1, 1)).days
    return json.loads({"": "NaN", "yes": "1", "no": "0"}.get(text, text))

def column(port):
    cells = [cell(row[port["name"].removesuffix(" (yours)")], port) for row in rows]
    return np.array(cells, object if port["type"] == "string" else port["type"])

names, chances = session.run(None, {port["name"]: column(port) for port in about["inputs"]})
print(json.dumps([about["classes"], names.tolist(), chances.tolist()]))
"""
TASKS = """
import torch
from torch import nn
from fpin import Task

class Tokens(Task):
    def build_model(self, schema):
        return nn.Sequential(nn.Embedding(9, 3), nn.Flatten(), nn.Linear(12, 2))

    def prepare(self, inputs, schema):
        return inputs

class Branching(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs if inputs.sum() > 0 else -inputs)

class Untraceable(Task):
    def build_model(self, schema):
        return Branching(4, 2)
"""


def agree(fpin, *inputs, within=1e-5):
    Path("borrowed").mkdir()
    for name in ("numpy", "numpy.libs", "onnxruntime", "PIL", "pillow.libs"):
        Path("borrowed", name).symlink_to(Path(sysconfig.get_path("purelib"), name))
    fpin("export", "run", "--out", "model.onnx")
    assert str(PROJECT).encode() not in Path("model.onnx").read_bytes()
    printed = subprocess.check_output([sys.executable, "-I", "-S", "-c", CLIENT])
    classes, names, chances = json.loads(printed)
    ours = json.loads(fpin("predict", "run", *inputs, "--format", "json"))
    assert names == [row["prediction"] for row in ours]
    assert len(set(names)) > 1
    assert np.allclose(chances, [[row[f"p({c})"] for c in classes] for row in ours], atol=within)


def pictures(count):
    files = [f"pictures/{'ab'[n % 2]}/{n}.png" for n in range(count)]
    for number, file in enumerate(files):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * striped(number))).save(file)
    return files


def test_a_table_with_every_kind_of_column(fpin):
    rows = [
        [
            n,
            x,
            "" if n % 7 else y,
            ["Red", "blue", "dark green", ""][n % 4],
            ["yes", "no", ""][n % 3],
        ]
        + [f"2024-0{1 + n % 9}-15", 7, [1, 2, "3+"][n % 3], ["süß", "名前"][label]]
        for n, (x, y, label) in enumerate(points(300, gap=1.5))
    ]
    header = "id,prediction,Size (cm),colour,smokes,seen,constant,rooms,label"
    run(**OWN_DATA, dataset=write("t.csv", header, rows), trust_columns="colour")
    odd = [
        [1, 0.5, "", "RED", "", "", 99, "2.0", ""],
        [2, "", 3, "mauve", "no", "1999-01-01", "", 1, ""],
    ]
    agree(fpin, write("new.csv", header, rows[:40] + odd))


@pytest.mark.parametrize("more", [{}, {"encoder": "facebook/dinov2-small", "image_size": 70}])
def test_pictures(fpin, more):
    files = pictures(60)
    run(**OWN_DATA | {"image_size": 12} | more, dataset=str(Path("pictures").absolute()))
    write("new.csv", "picture", [[file] for file in files[:5]])
    if more:
        from transformers import AutoImageProcessor

        sizes = {"size": {"shortest_edge": 80}, "crop_size": {"height": 70, "width": 70}}
        cut = AutoImageProcessor.from_pretrained(
            more["encoder"], **sizes, do_rescale=False, do_normalize=False
        )
        for file in files[:5]:
            np.save(file, cut(Image.open(file)).pixel_values[0].permute(1, 2, 0))
    agree(fpin, *files[:5], within=1e-4)


def test_text_beside_a_number(fpin):
    from transformers import AutoTokenizer

    encoder, texts = "sentence-transformers/all-MiniLM-L6-v2", ["Lovely", "It broke in a day"]
    rows = [[f"{texts[n % 2]} {n % 5}", n % 3, n % 2] for n in range(60)]
    data = write("t.csv", "review,price,label", rows)
    run(**OWN_DATA, dataset=data, encoder=encoder, text_columns="review")
    tokens = AutoTokenizer.from_pretrained(encoder)([row[0] for row in rows[:3]], padding=True)
    cells = zip(tokens["input_ids"], tokens["attention_mask"], rows, strict=False)
    new = [[f'"{ids}"', f'"{mask}"', *row[:2]] for ids, mask, row in cells]
    agree(fpin, write("new.csv", "review input_ids,review attention_mask,review,price", new))


def test_a_tasks_own_model_of_whole_numbers(fpin):
    Path("exported_tasks.py").write_text(TASKS)
    x, y = blobs()
    np.savez("t.npz", x=(x := x.clip(0).astype(int)), y=y)
    own = {"task": "exported_tasks:Tokens", "app_dir": str(Path.cwd())}
    run(**OWN_DATA, **own, dataset=str(Path("t.npz").absolute()))
    write("new.csv", "x", [[f'"{row}"'] for row in x.tolist()])
    agree(fpin, "t.npz")
    run("odd", **OWN_DATA | own | {"task": "exported_tasks:Untraceable"}, dataset="t.npz")
    assert "cannot export this model" in fpin("export", "odd", "--out", "odd.onnx", status=2)
    assert "must end in .onnx" in fpin("export", "run", "--out", "run/model.pt", fails=True)


def test_workers_can_train_after_an_export():
    run(rounds=1)
    script = """import fpin
fpin.open_run("run").export("model.onnx")
for workers in (1, 2):
    fpin.run(rounds=1, clients=8, workers=workers, alternatives="none")"""
    subprocess.run([sys.executable, "-c", script], check=True)
