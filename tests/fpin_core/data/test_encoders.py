"""Frozen encoders and frozen parameters, with tiny random models in local folders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

from client_app.simulation.world import World
from fpin_core.base.errors import FpinError
from fpin_core.data.encoding.encoder import Encoder
from fpin_core.data.sources import pinned
from fpin_core.learning.learner import _latest

from nodes import Node, deploy, on
from support import (
    OWN_DATA,
    books,
    examined,
    flags,
    ledger,
    notices,
    points,
    problems,
    run,
    small,
    striped,
    write,
)

WORDS = ["good", "fine", "bad", "poor", "film", "book", "day", "the", "a"]
TINY = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
FROZEN = """
from torch import nn
from fpin import Task

class Frozen(Task):
    def build_model(self, schema):
        body = nn.Linear(2, 16).requires_grad_(False)
        return nn.Sequential(body, nn.ReLU(), nn.Linear(16, 2))
"""


@pytest.fixture
def bert(monkeypatch, tmp_path):
    """Its first dimension is constant but for rounding, as some of MiniLM's are."""
    monkeypatch.setenv("FPIN_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(0)
    model = transformers.BertModel(transformers.BertConfig(vocab_size=14, **TINY))
    model.encoder.layer[0].output.LayerNorm.weight.data[0] = 1e-30
    model.save_pretrained("bert")
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    transformers.BertTokenizer({w: n for n, w in enumerate(vocabulary)}).save_pretrained("bert")
    return {"encoder": str(Path("bert").absolute()), "text_columns": "review"}


@pytest.fixture
def encoded(monkeypatch):
    """Every text that reaches an encoder."""
    seen, real = [], Encoder.texts
    monkeypatch.setattr(Encoder, "texts", lambda e, texts: seen.extend(texts) or real(e, texts))
    return seen


def reviews(path="t.csv", count=160, seed=0, flip=0):
    """The text says whether the label is odd, and the price whether it is 2 or more."""
    rng = np.random.default_rng(seed)
    rows = [
        (
            n,
            " ".join([WORDS[n % 2 * 2 + rng.integers(2)], *rng.choice(WORDS[4:], 2)]),
            n % 4 // 2,
            (n + flip) % 4,
        )
        for n in range(count)
    ]
    return write(path, "Review ID,review,price,label", rows)


def test_a_head_learns_from_text_beside_other_columns(fpin, bert):
    summary = run(**OWN_DATA, **bert, learning_rate=0.2, dataset=reviews())
    assert (summary.accuracy > 0.9, summary.data.features) == (True, ["review", "price"])
    assert [tuple(each.shape) for each in torch.load("run/model.pt").values()] == [(4, 33), (4,)]
    assert min(ledger().facts()["schema"]["scale"]) > 1e-3
    write("new.csv", "price,review,review id", [(1, "bad the book", "007")])
    [row] = json.loads(fpin("predict", "run", "new.csv", "--format", "json"))
    assert (row["review id"], row["prediction"]) == ("007", "3")
    fpin("labels", "run", "--account", "client-00")
    assert " film" in Path("run/nodes/_client-00/labels.html").read_text()


def test_nothing_is_encoded_twice(bert, encoded):
    examined(**bert, dataset=reviews())
    assert len(encoded) == len(set(encoded)) > 50
    encoded.clear()
    examined(**bert, dataset=reviews("relabelled.csv", flip=1))
    assert encoded == []
    with open("t.csv", "a") as file:
        file.write("999,good good good good,0,0\n")
    examined(**bert, dataset=str(Path("t.csv").absolute()))
    assert encoded == ["good good good good"]


def test_the_revision_is_recorded_and_another_encoder_is_refused(fpin, bert):
    fpin("run", "--out", "run", *flags(**OWN_DATA, **bert | {"encoder": "bert"}, dataset=reviews()))
    assert len(ledger().settings().encoder_revision) == 64
    Path("bert").rename("moved")
    fpin("resume", "run", "--set=rounds=9", "--set=encoder=moved")
    Path("moved/config.json").write_text(Path("moved/config.json").read_text() + " ")
    assert "another encoder" in fpin("resume", "run", "--set=rounds=10", fails=True)


def test_real_nodes_encode_with_their_own_copy_and_send_only_the_head(bert):
    shutil.copytree("bert", "owners-copy")
    nodes = [Node(n, data=reviews(f"{n}.csv", seed=n), encoder="owners-copy") for n in range(2)]
    sizes = []
    nodes[0].tamper = on(
        "train", lambda _, r: sizes.append(r.content["model"].count_bytes()) or [r]
    )
    deploy(nodes, **bert, rounds=8, learning_rate=0.2)
    assert (ledger().last_round().accuracy > 0.9, max(sizes) < 1000) == (True, True)
    assert "owners-copy" in (nodes[0].folder / "last-run.json").read_text()


def test_neither_a_pickle_nor_a_models_own_code_is_run(bert):
    config = json.loads(Path("bert/config.json").read_text())
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    Path("bert/config.json").write_text(json.dumps(config | own))
    Path("bert/own.py").write_text(f"open({str(Path('ran').absolute())!r}, 'w')")
    assert "fpin runs none" in problems(examined(**bert, dataset=reviews())[0])
    assert not Path("ran").exists()
    Path("bert/model.safetensors").rename("bert/pytorch_model.bin")
    assert "no .safetensors file" in problems(examined(**bert, dataset=reviews())[0])


def test_an_encoder_that_does_not_suit_the_data_gets_a_message(bert):
    unsaid = examined(encoder=bert["encoder"], dataset=reviews())
    assert "Set text-columns or picture-column" in problems(unsaid[0])
    assert "does not read pictures" in problems(examined(encoder=bert["encoder"])[0])
    absent = examined(**bert | {"encoder": "nobody/nothing"}, dataset=reviews())
    assert "could not be had from Hugging Face" in problems(absent[0])


@pytest.fixture
def vit():
    torch.manual_seed(0)
    config = transformers.ViTConfig(image_size=32, patch_size=8, **TINY)
    transformers.ViTModel(config, add_pooling_layer=False).save_pretrained("vit")
    return {"encoder": "vit", "image_size": 16}


def test_the_posters_damage_is_done_to_the_pictures_before_they_are_encoded(vit):
    market = {"noise": "hybrid", "noisy_share": 0.5, "encoder_precision": "float32"}
    bare, world = World(small(**market)), World(small(**market, **vit))
    encoder = Encoder(small(**market, **vit), "picture", torch.device("cpu"))
    assert sum(world.shard(client).spoiled_inputs.sum() for client in range(8)) > 20
    for client in range(8):
        pixels, vectors = bare.shard(client).samples, world.shard(client).samples
        assert np.array_equal(vectors.labels, pixels.labels)
        assert vectors.read() == pytest.approx(encoder.pictures([*pixels.read()]), abs=1e-4)


def test_pictures_are_encoded_from_folders_and_from_tables(fpin, vit):
    names = [f"pics/{'ab'[n % 2]}/{n}.png" for n in range(48)]
    for number, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(striped(number) * (100 + number % 2 * 150))).save(name)
    Path("pics/a/broken.png").write_text("")
    own = OWN_DATA | vit | {"bad_files": "skip"}
    summary = run(**own, dataset=str(Path("pics").absolute()))
    assert (summary.accuracy, summary.data.train + summary.data.test) == (1, 48)
    [row] = json.loads(fpin("predict", "run", names[1], "--format", "json"))
    assert row["prediction"] == "b"
    listing = write("t.csv", "file,age,label", [(f, n % 5, f[5]) for n, f in enumerate(names)])
    summary = run("table", **own, dataset=listing, picture_column="file")
    assert (summary.accuracy, summary.data.features) == (1, ["file", "age"])


def frozen_nodes(**changes):
    Path("frozen_task.py").write_text(FROZEN)
    nodes, sent = (
        [Node(n, data=write(f"{n}.csv", "x,y,label", points(80, n))) for n in (0, 1)],
        set(),
    )
    nodes[0].tamper = on(
        "train", lambda m, r: sent.update(m.content["model"], r.content["model"]) or [r]
    )
    deploy(nodes, task="frozen_task:Frozen", app_dir=str(Path.cwd()), **changes)
    return sorted(sent)


def test_frozen_parameters_do_not_travel_yet_the_saved_model_is_whole(fpin):
    assert frozen_nodes(rounds=2) == ["2.bias", "2.weight"]
    frozen_nodes(rounds=8, resume=True)
    assert sorted(torch.load("run/model.pt")) == ["0.bias", "0.weight", "2.bias", "2.weight"]
    rows = json.loads(fpin("predict", "run", "0.csv", "--format", "json"))
    assert np.mean([row["prediction"] == str(n % 2) for n, row in enumerate(rows)]) > 0.9
    assert len(books()["rounds"]) == 9


def test_frozen_parameters_that_only_the_servers_file_has_do_travel():
    torch.save({"0.weight": torch.ones(16, 2), "0.bias": torch.zeros(16)}, "body.pt")
    assert "0.weight" in frozen_nodes(weights=str(Path("body.pt").absolute()))
    assert (torch.load("run/model.pt")["0.weight"] == 1).all()


def test_a_node_that_builds_other_frozen_parameters_fails_aloud(caplog, monkeypatch):
    def tamper(entry):
        _latest.cache_clear()
        monkeypatch.setattr("fpin_core.learning.learner.derive", lambda *_: 1)  # another start

    with pytest.raises(FpinError, match="the node failed"):
        frozen_nodes(on_round=tamper, rounds=8)
    assert "frozen parameters are not those" in caplog.text


def pooled_as(mode, prompt=""):
    """Saves the tiny model as sentence-transformers does."""
    body = Transformer("bert")
    prompts = {"prompts": {"query": prompt}, "default_prompt_name": "query"} if prompt else {}
    model = SentenceTransformer(modules=[body, Pooling(32, pooling_mode=mode)], **prompts)
    model.save(mode, create_model_card=False)
    return model


def cosines(ours, theirs):
    return torch.cosine_similarity(torch.as_tensor(ours), torch.as_tensor(theirs).float())


def encoder_in(folder, kind, **more):
    settings = pinned(small(encoder=folder, encoder_precision="float32", **more))
    return Encoder(settings, kind, torch.device("cpu"))


@pytest.mark.parametrize(("mode", "prompt"), [("mean", ""), ("cls", "a day "), ("lasttoken", "")])
def test_a_text_is_prompted_and_pooled_as_its_model_says(bert, mode, prompt):
    texts = ["good", "the film a poor book", "fine day"]
    theirs = pooled_as(mode, prompt).encode(texts)
    assert encoder_in(mode, "text").texts(texts) == pytest.approx(theirs, abs=1e-5)
    plain = encoder_in("bert", "text").texts(texts)
    assert (cosines(plain, theirs).min() > 0.999) == (mode == "mean")


def test_a_folders_pooling_is_part_of_its_revision(bert):
    pooled_as("cls")
    pooled_as("mean")
    shutil.copytree("mean", "changed")
    shutil.copy("cls/1_Pooling/config.json", "changed/1_Pooling")
    assert len({pinned(small(encoder=name)).encoder_revision for name in ("mean", "changed")}) == 2


@pytest.mark.parametrize("family", ["CLIP", "MobileViT"])
def test_a_picture_is_prepared_by_its_models_processor(family):
    torch.manual_seed(0)
    processor = getattr(transformers, f"{family}ImageProcessor")(
        size={"shortest_edge": 72}, crop_size={"height": 64, "width": 64}
    )
    if family == "CLIP":
        vision = {"image_size": 64, "patch_size": 16, **TINY}
        config = transformers.CLIPConfig(vision_config=vision, text_config=TINY)
    else:
        config = transformers.MobileViTConfig(image_size=64, initializer_range=0.3)
    model = transformers.AutoModel.from_config(config).eval()
    for part in (model, processor):
        part.save_pretrained("seer")
    rng = np.random.default_rng(0)
    pictures = [
        rng.integers(256, size=(h, 90, 3), dtype=np.uint8) // np.uint8([1, 2, 4]) for h in (50, 130)
    ]
    with torch.no_grad():
        features = model.get_image_features if family == "CLIP" else model
        theirs = features(**processor(pictures, return_tensors="pt")).pooler_output
    assert encoder_in("seer", "picture").pictures(pictures) == pytest.approx(
        theirs.numpy(), rel=1e-3, abs=1e-5
    )


def test_text_that_the_encoder_cannot_read_stops_the_run_and_cut_text_is_counted(bert):
    def with_texts(text):
        return write("t.csv", "review,label", [(text(n), n % 2) for n in range(60)])

    foreign = with_texts(lambda n: "ภาพยนตร์ " * (1 + n))
    assert "cannot read most of 60" in problems(examined(**bert, dataset=foreign)[0])
    assert examined(**bert, dataset=foreign, trust_columns="review")[1]
    long = with_texts(lambda n: "good " * (n + 1 + 600 * (n < 7)))
    assert " 7 " in notices(examined(**bert, dataset=long)[0])
