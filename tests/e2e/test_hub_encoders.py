"""Real encoders with default settings. `make models` has put them in Hugging Face's cache."""

import json
import re
import shutil
import tomllib
from itertools import product
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from sentence_transformers import SentenceTransformer
from sklearn.datasets import load_sample_images
from transformers import AutoImageProcessor, AutoModel

from fpin_core.data.agreement import agree
from fpin_core.data.encoding.hub import locate
from fpin_core.data.sources import open_store, pinned
from tests.e2e.models import PICTURES, TEXT

from processes import environment, shell
from support import OWN_DATA, books, flags, small, write

TOPICS = {
    "animal": ["dog", "cat", "horse", "sheep", "rabbit", "tiger", "goat", "wolf", "cow", "zebra"],
    "food": ["bread", "soup", "cheese", "pasta", "cake", "salad", "rice", "pie", "stew", "toast"],
    "vehicle": ["car", "bus", "truck", "train", "tram", "van", "bike", "taxi", "ferry", "jeep"],
}
FRAMES = ["I saw the {} today", "Where is my {}?", "That {} was great", "We want a new {}"]


def sentences(path, words):
    rows = [
        (f.format(w), topic) for topic in TOPICS for f, w in product(FRAMES, TOPICS[topic][words])
    ]
    write(path, "text,label", rows)


def test_a_text_model_classes_words_that_it_was_never_trained_on(fpin):
    sentences("d/train.csv", slice(7))
    sentences("d/test.csv", slice(7, None))
    options = flags(**OWN_DATA, dataset="d", encoder=TEXT, text_columns="text", policy="fedavg")
    fpin("run", "--out", "run", *options)
    assert json.loads(Path("run/summary.json").read_text())["accuracy"] > 0.9
    revision = tomllib.loads(Path("run/settings.toml").read_text())["encoder-revision"]
    assert re.fullmatch("[0-9a-f]{40}", revision)
    write("new.csv", "text", [["A donkey stood in the field"], ["We had pancakes for lunch"]])
    predicted = json.loads(fpin("predict", "run", "new.csv", "--format", "json"))
    assert [row["prediction"] for row in predicted] == ["animal", "food"]
    printed = shell(f"fpin run --link local --out flower {' '.join(options)}")
    assert "Features: text." in printed
    assert books("flower") == books("run")


def test_a_picture_model_tells_shapes_apart_wherever_they_lie():
    rng = np.random.default_rng(0)
    for number in range(96):
        shape, (x, y) = ("ellipse", "rectangle")[number % 2], rng.integers(2, 30, 2).tolist()
        image = Image.new("RGB", (64, 64), tuple(rng.integers(160, 256, 3).tolist()))
        colour = tuple(rng.integers(0, 120, 3).tolist())
        getattr(ImageDraw.Draw(image), shape)([x, y, x + 30, y + 30], colour)
        Path("shapes", shape).mkdir(parents=True, exist_ok=True)
        image.save(f"shapes/{shape}/{number}.png")
    options = " ".join(flags(**OWN_DATA, dataset="shapes", encoder=PICTURES))
    shell(f"fpin run --out run {options}", environment())
    assert json.loads(Path("run/summary.json").read_text())["accuracy"] > 0.9
    assert Path("run/model.pt").stat().st_size < 10_000


def test_vectors_are_those_of_each_models_own_library_and_a_copy_of_its_files_will_do():
    def agreement(theirs, source, **settings):
        store = open_store(str(Path(source).absolute()), pinned(small(**settings)))
        ours = (samples := store.everything(agree([store.manifest]))).read()
        return torch.cosine_similarity(torch.tensor(ours), torch.as_tensor(theirs)[samples.rows])

    texts = [FRAMES[n % 4].format(word) for n, word in enumerate(TOPICS["food"])]
    write("t.csv", "text,label", [(text, n % 2) for n, text in enumerate(texts)])
    theirs = SentenceTransformer(TEXT).encode(texts)
    assert agreement(theirs, "t.csv", encoder=TEXT, text_columns="text").min() > 0.999
    recorded = pinned(small(encoder=TEXT))
    shutil.copytree(locate(recorded), "copy")
    assert locate(recorded.changed({"encoder": "copy"})).name == "copy"

    pictures = [Image.fromarray(each) for each in load_sample_images().images]
    for number, picture in enumerate(pictures):
        Path("photos", str(number)).mkdir(parents=True)
        picture.save(f"photos/{number}/photo.png")
    prepared = AutoImageProcessor.from_pretrained(PICTURES)(pictures, return_tensors="pt")
    theirs = AutoModel.from_pretrained(PICTURES)(**prepared).pooler_output.detach()
    assert agreement(theirs, "photos", encoder=PICTURES).min() > 0.999
