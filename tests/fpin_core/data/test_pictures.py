import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fpin_core.base.errors import FpinError
from fpin_core.data.readers.images import read_image
from server_app.report.summary import read_truth

from support import OWN_DATA, examined, notices, problems, run, striped, write

PICS = {"image_size": 16}


def folder(name=lambda n: f"pics/{'ab'[n % 2]}/{n}.png", depth=lambda v: np.uint8(v * 255)):
    for number in range(48):
        Path(name(number)).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(depth(striped(number))).save(name(number))
    return str(Path("pics").absolute())


@pytest.mark.parametrize(
    "depth", [np.float32, lambda v: np.uint16(v * 250), lambda v: np.int32(v * 4000 - 1000)]
)
def test_a_deep_picture_keeps_its_greys(depth):
    path = folder(lambda n: f"pics/{'ab'[n % 2]}/{n}.tif", depth)
    read = read_image(Path("pics/a/0.tif"), (16, 16, 1))
    assert len(np.unique(read)) == len(np.unique(depth(striped(0))))
    assert run(**OWN_DATA, **PICS, dataset=path).accuracy == 1


def test_a_deep_picture_among_plain_ones_is_not_rounded_to_black():
    path = folder()
    Image.fromarray(np.full((16, 16), 100, np.uint16)).save("pics/b/z.png")
    federation = examined(**PICS, dataset=path)[1]
    assert federation.test.inputs[-1].mean() == pytest.approx(100 / 257)


def test_no_class_vanishes_for_its_files_type():
    path = folder(lambda n: f"pics/{'abc'[n % 3]}/{n}.{['png', 'jfif', 'avif'][n % 3]}")
    Path("pics/a/notes.txt").write_text("")
    overview, federation = examined(**PICS, dataset=path)
    assert federation.data.classes == ["a", "b", "c"]
    assert "not pictures in class folders: a/notes.txt" in notices(overview)
    Path("pics/d").mkdir()
    Path("pics/d/1.heic").write_text("from a phone")
    assert "1.heic is not a readable image" in problems(examined(**PICS, dataset=path)[0])


def test_every_broken_file_is_named_and_they_can_be_skipped():
    path = folder(lambda n: f"pics/{'ab'[n % 2]}/{n}.jpg")
    for broken in ("pics/a/0.jpg", "pics/b/11.jpg"):
        Path(broken).write_bytes(Path(broken).read_bytes()[:-40])
    overview, _ = examined(**PICS, dataset=path)
    assert [text.split()[0][-8:] for text in overview.texts(stops=True)] == ["/a/0.jpg", "b/11.jpg"]
    overview, federation = examined(**PICS, dataset=path, bad_files="skip")
    assert federation.data.train + federation.data.test == 46
    assert notices(overview).count("Skipped") == 2


def test_cut_exif_data_gets_a_message():
    Image.new("RGB", (4, 4)).save("cut.png", exif=b"Exif\0\0MM\0*\0")
    with pytest.raises(FpinError, match="cut.png is not a readable image"):
        read_image(Path("cut.png"), (4, 4, 3))


@pytest.mark.parametrize(
    ("train", "test"),
    [("seg_train", "seg_test"), ("TrainingSet", "val-data"), ("x_train/x_train", "test")],
)
def test_splits_never_become_classes(train, test):
    path = folder(lambda n: f"pics/{test if n < 8 else train}/{'ab'[n % 2]}/{n}.png")
    data = examined(**PICS, dataset=path)[1].data
    assert (data.classes, data.train, data.test) == (["a", "b"], 40, 8)


def test_folders_that_may_be_splits_or_sites_are_not_taken_for_classes_in_silence():
    path = folder(lambda n: f"pics/{'unseen' if n < 8 else 'train'}/{'ab'[n % 2]}/{n}.png")
    assert "each holds the folders a, b" in problems(examined(**PICS, dataset=path)[0])


def test_a_table_of_pictures_simulates_and_scores_real_mistakes(fpin):
    folder(lambda n: f"lists/pics/{n}.png")
    rows = [
        (f"pics\\{n}.png", "ab"[(n + (n >= 24 and n % 8 < 2)) % 2], "ab"[n % 2], "AB"[n >= 24])
        for n in range(48)
    ]
    own = {"picture_column": "file", "true_label_column": "truth", "client_column": "site"}
    path = write("lists/t.csv", "file,label,truth,site", rows)
    summary = run(**OWN_DATA, **PICS, **own, dataset=path, winners=2)
    truth = read_truth(Path("run"))
    assert (truth["A"]["noise"], 0.1 < truth["B"]["noise"] < 0.4) == (0, True)
    assert summary.accuracy == 1
    predicted = json.loads(fpin("predict", "run", path, "--format", "json"))
    assert (predicted[2]["file"], predicted[2]["prediction"]) == ("pics\\2.png", "a")
    Path("lists/pics/3.png").unlink()
    assert "3.png is not a readable image" in problems(examined(**PICS, **own, dataset=path)[0])


def test_another_column_of_labels_is_no_feature():
    rows = [(n % 7, "abc"[n % 3], "abc"[(n + (n % 5 == 0)) % 3], "abc"[n % 3]) for n in range(90)]
    path = write("t.csv", "x,label,second opinion,truth", rows)
    overview, federation = examined(dataset=path, true_label_column="truth")
    assert federation.data.features == ["x"]
    assert "repeat the label" in notices(overview)
    assert federation.learner.settings.true_label_column == ""
