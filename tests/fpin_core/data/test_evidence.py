"""Data on which a score would mean nothing, and data that only looks so."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from sklearn import datasets

from nodes import Node, deploy
from support import OWN_DATA, examined, flags, notices, points, problems, run, write

RNG = np.random.default_rng
PLAIN = OWN_DATA | {"policy": "fedavg"}


def with_column(cell, classes=2):
    rows = [
        (cell(row[2], n), *row) for n, row in enumerate(points(300, 0, 1, lambda n: n % classes))
    ]
    return write("t.csv", "v,x,y,label", rows)


@pytest.mark.parametrize(
    ("cell", "classes"),
    [
        (lambda y, n: ["ward", "morgue"][y], 2),
        (lambda y, n: [30, 10, 20][y], 3),
        (lambda y, n: f"bed {y * 10 + n % 7}", 2),
        (lambda y, n: y * 100 + RNG(n).random(), 2),
        (lambda y, n: 1 - y if n % 150 == 0 else y, 2),
        (lambda y, n: "" if y else RNG(n).random(), 2),
        (lambda y, n: f"2024-01-{1 + n % 28:02}" if y == 2 else "", 3),
    ],
)
def test_a_column_that_gives_the_label_away_stops_the_run_unless_it_is_trusted(cell, classes):
    path = with_column(cell, classes)
    [problem] = examined(dataset=path)[0].texts(stops=True)
    assert ("v " in problem, "gives the label away" in problem) == (True, True)
    assert examined(dataset=path, trust_columns="V")[1]
    overview, _ = examined(dataset=path, feature_columns="y,X")
    assert ([each.name for each in overview.schema.used], problems(overview)) == (["x", "y"], "")


def test_real_nodes_stop_for_such_a_column_before_anyone_is_paid():
    rows = [(3 * y + 1, x, y) for x, _, y in points(120, gap=1)]
    with pytest.raises(Exception, match="code gives the label away"):
        deploy([Node(n, data=write(f"{n}.csv", "code,x,label", rows)) for n in range(2)])
    assert not Path("run/ledger.sqlite").exists()


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_an_easy_table_passes_and_a_recoded_copy_of_its_label_does_not(name):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    header = ",".join(f"m{n}" for n in range(x.shape[1]))
    rows = [(*row, label, f"k{7 * label % 5}") for row, label in zip(x, y, strict=True)]
    path = write("t.csv", f"{header},label,copy", rows)
    assert examined(dataset=path, ignore_columns="copy")[0].findings == []
    assert problems(examined(dataset=path)[0]).startswith("copy gives the label away")


def sites(convert, mean, spread):
    rows = [
        ("abc"[n % 3], (convert if n % 3 == 1 else float)(RNG(n).normal(mean, spread)), x, y)
        for n, (x, _, y) in enumerate(points(300, gap=1))
    ]
    return {"dataset": write("t.csv", "site,v,x,label", rows), "client_column": "site"}


@pytest.mark.parametrize(
    ("convert", "mean", "spread"),
    [
        (lambda kg: kg * 2.2, 75, 12),
        (lambda mmol: mmol * 18, 6, 2),
        (lambda cm: cm / 100, 170, 9),
        (lambda celsius: celsius + 273, 10, 8),
        (lambda euros: euros * 100, 0, 50),
    ],
)
def test_a_site_in_another_unit_is_named(convert, mean, spread):
    own = sites(convert, mean, spread)
    assert "v lies far from the others' at b " in problems(examined(**own)[0])
    assert examined(**own, trust_columns="v")[1]


def test_a_site_with_older_patients_is_not():
    assert examined(**sites(lambda age: age + 20, 50, 10))[0].findings == []


def test_test_data_with_other_classes_stops_the_run():
    train = write("t.csv", "x,y,label", points(200, gap=1))
    other = [(x, y, ["well", "ill"][label]) for x, y, label in points(80, 1)]
    overview, _ = examined(dataset=train, test_data=write("u.csv", "x,y,label", other))
    assert "unknown class" in problems(overview)
    write("d/train.csv", "x,y,label", points(200, gap=1))
    write("d/test.csv", "x,y,label", other)
    assert "no training sample has" in problems(examined(dataset=str(Path("d").absolute()))[0])


def people(name, visits=8):
    """Each has a label by the toss of a coin, and measures that tell who it is."""
    rng = RNG(0)
    traits, labels = rng.normal(size=(120, 10)), rng.integers(2, size=120)
    return [
        (name(n), *(traits[n] + rng.normal(0, 0.05, 10)).round(3), labels[n])
        for n in rng.permutation(np.repeat(np.arange(120), visits))
    ]


MEASURES = ",".join(f"m{n}" for n in range(10))


@pytest.mark.parametrize(
    ("heading", "name", "more"),
    [
        ("subject id", lambda n: n * 13, {}),
        ("who", lambda n: f"P{n:03}", {}),
        ("who", lambda n: f"P{n:03}", {"ignore_columns": "who"}),
        ("subject id", lambda n: n * 13, {"ignore_columns": "subject id"}),
        ("cow", lambda n: 400 + n, {}),
        ("farm", lambda n: f"F{n // 4}", {"group_column": "Farm"}),
    ],
)
def test_one_persons_rows_stay_on_one_side(heading, name, more):
    path = write("t.csv", f"{heading},{MEASURES},label", people(name))
    summary = run(**PLAIN | {"rounds": 20}, dataset=path, **more)
    assert (summary.accuracy < 0.7, summary.beats_guessing) == (True, False)
    assert summary.data.test_groups <= 32


def test_copies_stay_on_one_side_and_a_useless_model_gives_status_1(fpin):
    rows = [row[1:] for row in people(str, visits=1)] * 8
    options = flags(**PLAIN | {"rounds": 20}, dataset=write("t.csv", f"{MEASURES},label", rows))
    assert "no better than guessing" in fpin("run", "--out=run", *options, status=1)
    assert json.loads(Path("run/summary.json").read_text())["data"]["test_groups"] == 30
    assert "no better than guessing" in Path("run/report.html").read_text()
    fpin("predict", "run", "t.csv")
    printed = fpin("compare", "--out=study", *options[1:], "--policy=fedavg", "--seeds", 0, 1)
    assert "2 of 2 runs gave a model no better than guessing" in printed


def test_coarse_rows_that_are_alike_by_chance_are_not_copies():
    rows = [(n % 2, n % 3, int(RNG(n).random() < 0.2 + 0.6 * (n % 2))) for n in range(400)]
    summary = run(**PLAIN, dataset=write("t.csv", "a,b,label", rows))
    assert (summary.data.test, summary.beats_guessing) == (100, True)


def days(turn):
    """From day `turn` on, the measures mean the opposite."""
    rows = [
        (date(2020, 1, 1) + timedelta(n), x, y, label ^ (n >= turn))
        for n, (x, y, label) in enumerate(
            points(800, gap=2, label=lambda n: int(RNG(n).integers(2)))
        )
    ]
    return write("t.csv", "day,x,y,label", RNG(0).permutation(np.array(rows, object)))


def test_the_latest_rows_are_the_test_if_they_are_far_harder_or_if_asked():
    summary = run(**PLAIN, dataset=days(600))
    assert (summary.accuracy < 0.3, "latest rows by day" in summary.data.notices[0]) == (True, True)
    assert run("asked", **PLAIN, dataset=days(700), time_column="day").accuracy < 0.65
    assert notices(examined(dataset=days(800))[0]) == ""


def test_a_spell_of_one_label_counts_as_one_case():
    rows = [(n, x, y) for n, (x, _, y) in enumerate(points(800, 0, 1, lambda n: n // 50 % 2))]
    overview, _ = examined(dataset=write("t.csv", "week,x,label", rows), time_column="week")
    assert overview.test_groups == 4


def test_an_amount_that_is_mostly_zero_is_no_person():
    rows = [
        (n % 97 * 50 * (n % 4 == 0), n / 7, n % 97 % 2 if n % 4 == 0 else n % 3 % 2)
        for n in range(2000)
    ]
    overview, _ = examined(dataset=write("t.csv", "gain,x,label", rows))
    assert (overview.findings, sum(overview.splits["test"])) == ([], 500)
