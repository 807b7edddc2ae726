import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fpin_core.base.errors import FpinError
from fpin_core.data.agreement import agree
from fpin_core.data.sources import open_store

from support import blobs, books, flags, ledger, run, small, write_mnist


def store(source, **changes):
    return open_store(str(Path(source).absolute()), small(**changes))


def picture(path, colour, mode="RGB", size=(9, 7)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, colour).save(path)


def table(path, header="a,b,c,d,label", rows=120, seed=0, extra=lambda row: ""):
    x, y = blobs(rows, seed=seed, spread=1.5)
    lines = [f"{','.join(map(str, x[n]))},{['no', 'yes'][y[n]]}{extra(n)}" for n in range(rows)]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join([header, *lines]) + "\n")
    return str(Path(path).absolute())


def test_an_image_folder_of_mixed_files_reads_as_a_viewer_shows_it():
    picture("pics/dark/1.PNG", 0, "L", (50, 3))
    picture("pics/dark/deeper/2.JPG", (0, 0, 0))
    picture("pics/light/1.png", (0, 0, 0, 0), "RGBA")
    picture("pics/light/2.png", 65535, "I;16")
    for stray in ("pics/.DS_Store", "pics/dark/._1.PNG", "pics/light/Thumbs.db", "pics/README.txt"):
        Path(stray).write_text("not an image")
    read = store("pics", image_size=8)
    assert (read.manifest.classes, read.manifest.shape) == (("dark", "light"), (8, 8, 3))
    assert read.array("inputs").mean(axis=(1, 2, 3)).tolist() == [0, 0, 255, 255]


def test_train_and_test_folders_are_kept_apart():
    for path in ("Train/a/1", "Train/b/1", "Train/b/2", "test/b/1"):
        picture(f"pics/{path}.png", "red")
    read = store("pics")
    train, test = read.split(agree([read.manifest]), hold_out=False)
    assert (train.labels.tolist(), test.labels.tolist()) == ([0, 1, 1], [1])


def test_a_corrupt_file_or_an_unknown_class_is_named(fpin):
    picture("pics/train/a/1.png", "red")
    picture("pics/test/zebra/1.png", "red")
    with pytest.raises(FpinError, match="unknown class 'zebra'"):
        store("pics")
    Path("pics/train/a/2.jpg").write_text("oops")
    with pytest.raises(FpinError, match=r"2\.jpg is not a readable image"):
        store("pics/train")
    options = flags(dataset=table("t.csv"), classes="no,maybe")
    assert "unknown class 'yes'" in fpin("run", "--out", "run", *options, fails=True)


def test_data_is_decoded_once_and_again_when_it_changes(monkeypatch):
    first = store(table("t.csv"))
    with monkeypatch.context() as patch:
        patch.setattr("fpin_core.data.readers.source.read_source", None)
        assert store("t.csv").folder == first.folder
    assert store(table("t.csv", rows=10)).manifest.samples == 10


def test_a_client_too_large_for_memory_streams_to_the_same_result(monkeypatch):
    run("resident")
    monkeypatch.setattr("fpin_core.learning.learner.RESIDENT_BYTES", 0)
    run("streamed")
    assert books("streamed") == books("resident")


def test_a_spreadsheets_table_reads_like_a_clean_one():
    text = Path(table("clean.csv")).read_text().replace(",", ";").replace(".", ",")
    Path("saved.CSV").write_text(
        "\ufeffPatients;;\n\n" + text.replace("label", " Label ").replace("\n", "\r\n;;\n")
    )
    saved, clean = (agree([store(name).manifest]) for name in ("saved.CSV", "clean.csv"))
    assert (saved.features, saved.mean, saved.classes) == (
        clean.features,
        clean.mean,
        clean.classes,
    )
    assert np.array_equal(store("saved.CSV").array("inputs"), store("clean.csv").array("inputs"))


def test_a_column_can_be_ignored():
    table("t.csv", "a,b,c,d,label,note", extra=lambda row: f",{row % 3}")
    assert agree([store("t.csv").manifest]).features == ("a", "b", "c", "d", "note")
    assert agree([store("t.csv", ignore_columns="Note").manifest]).features == ("a", "b", "c", "d")


def test_all_holders_scale_alike_whatever_their_column_order():
    Path("1.csv").write_text("a,b,label\n0,5,x\n2,5,y\n")
    Path("2.csv").write_text("B,A,label\n5,10,Y\n5,12,z\n")
    schema = agree([store("1.csv").manifest, store("2.csv").manifest])
    assert schema.mean == (6, 5)
    assert schema.scale == pytest.approx((np.std([0, 2, 10, 12]), 1))
    second = store("2.csv").everything(schema)
    assert (second.read().tolist(), second.labels.tolist()) == ([[10, 5], [12, 5]], [1, 2])


@pytest.mark.parametrize("shape", [(4,), (6, 6), (3, 6, 6), (6, 6, 3)])
def test_npz_files_of_any_usual_shape_train(shape):
    y = np.arange(80) % 2
    np.savez(
        "d.npz",
        x=np.random.default_rng(0).random((80, *shape)) + y.reshape(-1, *[1] * len(shape)),
        y=y,
    )
    changes = {"clients": 3, "samples_per_client": 0, "noise": "none", "rounds": 8}
    assert run(dataset=str(Path("d.npz").absolute()), **changes).accuracy > 0.9


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": [1]}, "needs the arrays x and y"),
        ({"x": [[1.0], [np.nan]], "y": [0, 1]}, "sample 2 holds NaN"),
        ({"x": [[1.0]], "y": [0, 1]}, "2 labels but 1 inputs"),
        ({"x": [[1.0], [2.0]], "y": [0.5, 1]}, "not whole numbers"),
        ({"x": np.array([print], dtype=object), "y": [0]}, "not a readable .npz"),
    ],
)
def test_a_bad_npz_file_is_refused(arrays, message):
    np.savez("d.npz", **arrays)
    with pytest.raises(FpinError, match=message):
        store("d.npz")


def test_real_silos_keep_their_own_rows_labels_and_costs(fpin):
    table(
        "all.csv",
        "a,b,c,d,label,site",
        extra=lambda row: f",{['North', 'south', 'SOUTH'][row % 3]}",
    )
    table("silos/north.csv", rows=40)
    table("silos/south.csv", rows=80, seed=1)
    Path("costs.csv").write_text("Client;Cost\nnorth;1,5\nsouth;2\n")
    for out, source in {
        "column": {"dataset": "all.csv", "client_column": "site"},
        "folder": {"dataset": "silos", "partition": "natural"},
    }.items():
        fpin("run", "--out", out, *flags(winners=1, costs="costs.csv", **source))
        north, south = ledger(out).bids(1)
        assert (north.bid, south.bid) == (1_500_000, 2_000_000)
        assert north.samples + south.samples == 90
        assert south.samples > north.samples
        clients = json.loads(Path(out, "summary.json").read_text())["clients"]
        assert [client["true_noise"] for client in clients] == [0, 0]


def test_a_run_started_with_a_relative_path_resumes_from_another_folder(fpin, monkeypatch):
    table("here/t.csv", rows=400)
    monkeypatch.chdir("here")
    fpin("run", "--out", "whole", *flags(dataset="t.csv"))
    fpin("run", "--out", "run", *flags(dataset="t.csv", rounds=2))
    monkeypatch.chdir("..")
    fpin("resume", "here/run", "--set", "rounds=4")
    assert books("here/run") == books("here/whole")
    table("here/t.csv", rows=401)
    assert "has changed since" in fpin("resume", "here/run", "--set", "rounds=5", fails=True)


def test_a_local_copy_of_mnist_is_read_from_data_dir():
    write_mnist(".", 6)
    manifest = open_store("mnist", small(data_dir=str(Path.cwd()))).manifest
    assert (manifest.samples, manifest.held_out, manifest.shape) == (8, (1, 1), (28, 28, 1))


def test_an_open_store_outlives_a_refresh_of_its_cache():
    first = store(table("t.csv"))
    assert store(table("t.csv", rows=10)).manifest.samples == 10
    samples = first.everything(agree([first.manifest]))
    assert (samples.read().shape, "row 120" in first.ids(samples.rows)) == ((120, 4), True)
