import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fpin_cli.main import main

from support import OWN_DATA, PROJECT, examined, flags, notices, points, problems, write


def clinic():
    rows = [
        (n, "AB"[n % 3 == 0], x, "uv"[n % 5 == 0], ["healthy", "ill"][label])
        for n, (x, _, label) in enumerate(points(240))
    ]
    rows[0] = (*rows[0][:-1], "helthy")
    path = write("t.csv", "ID,site,Blood Sugar,kind,label", rows)
    return flags(**OWN_DATA, dataset=path, client_column="site", winners=2)


def test_check_says_what_was_read_in_each_format_and_writes_nothing(fpin):
    found = json.loads(fpin("check", *clinic(), "--format", "json"))
    assert (found["samples"], found["problems"]) == (240, [])
    assert found["splits"]["test"] == {"healthy": 29, "helthy": 1, "ill": 30}
    assert sum(site["ill"] for site in found["sites"].values()) == 90
    assert [(each["name"], each["kind"], each["used"]) for each in found["columns"]] == [
        ("ID", "identifier", False),
        ("Blood Sugar", "number", True),
        ("kind", "category", True),
    ]
    assert "'helthy' (1, a slip for 'healthy'?)" in " ".join(found["notices"])
    rows = list(csv.reader(fpin("check", *clinic(), "--format", "csv").splitlines()))
    assert ["split", "ill", "test", "30"] in rows
    assert fpin("check", *clinic()).endswith("A run can start.\n")
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_every_problem_is_listed_at_once(fpin, capsys):
    rows = [
        (x if n != 7 else "high", "01/02/2024", label) for n, (x, _, label) in enumerate(points(60))
    ]
    options = flags(
        dataset=write("t.csv", "x,seen,label", rows), test_data="none.csv", policy="ort"
    )
    assert main(["check", *options]) == 2
    listed = capsys.readouterr().out
    message = fpin("run", "--out", "run", *options, fails=True)
    for cause in ("line 9: x is 'high'", "month first", "none.csv does not", "'oort'", "8 clients"):
        assert cause in listed
        assert cause in message
    assert not Path("run").exists()


def test_check_asks_the_policy_too(fpin):
    options = flags(policy="rhfl", fine_tune_epochs=1)
    assert "no global model to fine-tune" in fpin("check", *options, fails=True)


def test_a_run_prints_the_short_form_before_its_result(fpin):
    shown = fpin("run", "--out", "run", *clinic()).splitlines()
    assert shown[:3] == [
        "Samples: 180 training, 60 test.",
        "3 classes: healthy, helthy, ill.",
        "Features: Blood Sugar, kind.",
    ]
    assert shown[3].startswith("Computing on ")
    assert shown[4].endswith(": ID.")
    assert "a slip for" in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    ("label", "found"),
    [
        (lambda n: 9 + n % 90 / 4, "amounts"),
        (lambda n: 1600 + n * 7 % 310, "amounts"),
        (lambda n: 1 + n * 7 % 310, "amounts"),
        (lambda n: 1 + n % 13 + n % 3, "amounts"),
        (lambda n: 18 + int(n**0.5), "amounts"),
        (lambda n: f"customer {n}", "not a class"),
        (lambda n: n * 37 % 100, "classes"),
        (lambda n: 4000 + (n * 7 % 23) ** 2, "classes"),
        (lambda n: int(400 / (n * 37 % 400 + 28)), "classes"),
        (lambda n: f"0{n % 30}", "classes"),
        (lambda n: 1 + n % 8 / 2, "classes"),
    ],
    ids=[
        *("mileage", "weight", "count", "stay", "age", "name"),
        *("100 classes", "codes", "classes by size", "padded codes", "stars"),
    ],
)
def test_a_label_is_taken_for_what_it_is(label, found):
    path = write("t.csv", "x,label", [(n % 13, label(n)) for n in range(400)])
    overview = examined(dataset=path)[0]
    assert found in (problems(overview) or overview.schema.objective)


def test_test_rows_that_are_trained_on_get_a_notice_but_coarse_data_does_not():
    train = write("train.csv", "x,y,label", points(200))
    test = write("test.csv", "y,x,label", [(y, x, c) for x, y, c in points(30) + points(70, 1)])
    assert "30% of the test samples are also" in notices(examined(dataset=train, test_data=test)[0])
    train, test = (
        write(name, "x,label", [(n % 7, n % 2) for n in range(90)]) for name in ("a.csv", "b.csv")
    )
    assert notices(examined(dataset=train, test_data=test)[0]) == ""


def test_data_with_nothing_to_learn_stops_a_run():
    path = write("t.csv", "x,label", [(1, n % 2) for n in range(40)])
    assert "nothing to learn" in problems(examined(dataset=path)[0])
    path = write("u.csv", "text,label", [(f"word {n}", n % 2) for n in range(40)])
    assert "needs encoder and text-columns" in problems(examined(dataset=path)[0])


def test_a_test_set_of_other_classes_stops_a_run():
    train, test = (
        write("t.csv", "x,y,label", points(80)),
        write("u.csv", "x,y,label", [(1, 2, "p")]),
    )
    assert "no sample of any of the classes" in problems(examined(dataset=train, test_data=test)[0])


def test_non_ascii_text_and_paths_survive_an_ascii_locale():
    write("données.csv", "größe,y,label", [(x, y, "猫犬"[c]) for x, y, c in points(80)])
    Path("s.toml").write_text('dataset = "données.csv"\nclients = 2\nwinners = 1\n', "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    env = {**os.environ, **ascii_only, "PYTHONPATH": str(PROJECT)}
    command = [sys.executable, "-m", "fpin_cli"]
    shown = subprocess.check_output([*command, "check", "s.toml"], env=env).decode()
    assert "猫" in shown
    assert "größe" in shown
    write("bids.csv", "client,score,bid", [("Zoë", 1, 1)])
    auction = [*command, "auction", "bids.csv", "--winners=1"]
    assert b"Zo\\xeb" in subprocess.check_output(auction, env=env | {"PYTHONIOENCODING": "ascii"})
