"""A run decides once how a column is read, and loses nothing that the cells say."""

import json
import tomllib
from datetime import datetime, time, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fpin as api

from nodes import Node, deploy
from support import OWN_DATA, books, examined, flags, ledger, points, run, write

RNG = np.random.default_rng
LEARNS = OWN_DATA | {"policy": "fedavg", "rounds": 12, "trust_columns": "v"}


def trained(cells, labels, separator=",", **more):
    """A run on one column that decides the label."""
    path = write("t.csv", f"v{separator}label", zip(cells, labels, strict=True), separator)
    return run(**LEARNS | more, dataset=path)


def answers(fpin, *cells, separator=","):
    write("new.csv", f"v{separator}note", [(cell, "-") for cell in cells], separator)
    return [
        row["prediction"] for row in json.loads(fpin("predict", "run", "new.csv", "--format=json"))
    ]


def amounts(low, high, count=400):
    labels = np.arange(count) % 2
    return np.where(labels, high, low) * RNG(1).normal(1, 0.05, count), labels


def test_the_decimal_mark_of_training_settles_new_cells_and_an_odd_one_is_named(fpin):
    values, labels = amounts(3, 9)
    trained([f"{each:.1f}".replace(".", ",") for each in values], labels, ";")
    assert answers(fpin, "3,125", "9,000", separator=";") == ["0", "1"]
    write("new.csv", "v;note", [("3,125", "a"), ("9.5", "b")], ";")
    assert "line 3: v is '9.5'" in fpin("predict", "run", "new.csv", fails=True)


def test_the_date_order_of_training_holds_until_its_file_is_corrected(fpin):
    days = [datetime(2023, 1, 1) + timedelta(int(n)) for n in RNG(0).integers(365, size=400)]
    trained([f"{day:%m/%d/%Y}" for day in days], [int(day.month > 6) for day in days])
    assert answers(fpin, "01/12/2023", "12/01/2023", "2023-12-01") == ["0", "1", "1"]
    file = Path("run/reading.toml")
    assert tomllib.loads(text := file.read_text())["version"] == 1
    file.write_text(text.replace('order = "month first"', 'order = "day first"'))
    assert answers(fpin, "01/12/2023", "12/01/2023") == ["1", "0"]
    file.write_text(text.replace('"date"', '"category"'))
    assert "otherwise than the model" in fpin("predict", "run", "new.csv", fails=True)
    file.write_text(text.replace('order = "month first"', 'order = "US"'))
    assert "columns.v.order" in fpin("predict", "run", "new.csv", fails=True)


def test_a_reading_settles_what_no_cell_does_and_the_run_keeps_it(fpin):
    rows = [(f"0{1 + n % 9}/0{1 + n % 7}/2024", *row) for n, row in enumerate(points(200, gap=2))]
    options = flags(**OWN_DATA, dataset=write("t.csv", "seen,x,y,label", rows))
    assert "day or its month first" in fpin("run", "--out=run", *options, fails=True)
    Path("mine.toml").write_text('[columns.Seen]\nkind = "date"\norder = "day first"\n')
    fpin("check", *options, "--set=reading=mine.toml", "--write-reading=whole.toml")
    fpin("run", "--out=run", *options, "--set=reading=whole.toml")
    assert Path("whole.toml").read_text() == Path("run/reading.toml").read_text()
    Path("whole.toml").unlink()
    fpin("resume", "run", "--set=rounds=9")
    assert ledger().facts()["schema"]["columns"][0]["order"] == "day first"


def test_a_node_whose_cells_leave_the_spelling_open_takes_the_others():
    def site(number, digits):
        values, labels = amounts(2, 7, 120)
        cells = [f"{each:.{digits}f}".replace(".", ",") for each in values]
        return Node(
            number, data=write(f"{number}.csv", "v;label", zip(cells, labels, strict=True), ";")
        )

    deploy([site(0, 1), site(1, 2), site(2, 3)], rounds=8, trust_columns="v")
    assert ledger().last_round().accuracy > 0.95
    assert len({award.account for award in ledger().awards()}) == 3


def test_a_share_is_the_same_with_and_without_a_percent_sign(fpin):
    values, labels = amounts(0.12, 0.4)
    trained([f"{each:.0%}" for each in values], labels)
    assert answers(fpin, "12%", "0.12", "40 %", "0.4") == ["0", "0", "1", "1"]
    write("new.csv", "v", [["12"]])
    assert "line 2" in fpin("predict", "run", "new.csv", fails=True)


@pytest.mark.parametrize("blank", [",", "", "NA,NA"])
def test_an_answer_stays_on_its_row(fpin, blank):
    run(**OWN_DATA, dataset=write("t.csv", "x,y,label", points(200, gap=3)))
    write("new.csv", "x,y", [["3,3"], [blank], ["0,0"], [blank], ["3,3"]])
    rows = json.loads(fpin("predict", "run", "new.csv", "--format=json"))
    assert [row["prediction"] for row in rows[::2]] == ["1", "0", "1"]
    assert rows[-1]["sample"].endswith("row 5")


@pytest.mark.parametrize(
    ("zero", "one"),
    [
        (["7", "11"], ["007", "011"]),
        (["250.1", "038.9"], ["250.10", "38.9"]),
        (["90071992547409931", "5"], ["90071992547409932", "6"]),
        (["1234567891", "1234567893"], ["1234567892", "1234567894"]),
        (["Bb", "BB"], ["bb"]),
        (["A+", "B+"], ["A-", "B-"]),
    ],
)
def test_codes_that_differ_stay_apart(zero, one):
    labels = np.arange(400) % 2
    cells = [(one if label else zero)[n // 2 % 2 - 1] for n, label in enumerate(labels)]
    assert trained(cells, labels).accuracy == 1


def test_a_category_in_another_case_is_matched_where_its_file_has_only_that(fpin):
    trained(["Urban", "Rural"] * 150, [0, 1] * 150)
    assert answers(fpin, "RURAL", " urban") == ["1", "0"]


@pytest.mark.parametrize("header", ["t,T", "a-b,a_b", "CD4+,CD4-"])
def test_headings_that_differ_by_little_stay_apart(fpin, header):
    rows = [(x, RNG(n).normal(), y) for n, (x, _, y) in enumerate(points(300, gap=3))]
    run(**OWN_DATA, dataset=write("t.csv", f"{header},label", rows))
    write("new.csv", ",".join(header.split(",")[::-1]), [(0, 3), (3, 0)])
    found = json.loads(fpin("predict", "run", "new.csv", "--format=json"))
    assert [row["prediction"] for row in found] == ["1", "0"]


@pytest.mark.parametrize("rule", [lambda at: at.weekday() > 3, lambda at: not 6 <= at.hour < 18])
def test_a_timestamp_keeps_its_weekday_and_its_hour(rule):
    moments = [datetime(2022, 1, 1) + timedelta(days) for days in RNG(0).uniform(0, 900, 800)]
    assert trained([f"{at:%d %b %Y %I:%M %p}" for at in moments], map(rule, moments)).accuracy > 0.9


@pytest.mark.parametrize("kind", ["xlsx", "parquet"])
def test_a_typed_time_of_day_is_used(kind):
    hours = RNG(0).integers(24, size=400).tolist()
    table = pl.DataFrame({"v": [time(h, 30) for h in hours], "label": [h < 12 for h in hours]})
    (table.write_excel if kind == "xlsx" else table.write_parquet)(f"t.{kind}")
    assert run(**LEARNS, dataset=str(Path(f"t.{kind}").absolute())).accuracy > 0.9


def test_sorting_a_table_changes_nothing():
    rows = [(5000 + n, f"c{n % 3}", *row) for n, row in enumerate(points(300, gap=1))]
    for name, order in {"up": rows, "mixed": RNG(0).permutation(np.array(rows, object))}.items():
        summary = run(name, **OWN_DATA, dataset=write(f"{name}.csv", "grams,c,x,y,label", order))
        assert "grams" in summary.data.features
    assert books("up") == books("mixed")


@pytest.mark.parametrize("slip", [-9999, 1e12])
def test_a_few_huge_values_do_not_flatten_a_column(slip):
    values, labels = amounts(1, 2)
    values[::90] = slip
    assert trained(values, labels).accuracy > 0.95


def test_a_skewed_amount_does_not_flatten_a_column():
    values = np.exp(RNG(0).normal(5, 3, 800)).round(2)
    assert trained(values, values > 50).accuracy > 0.93


def test_rows_far_outside_the_training_range_are_counted(fpin):
    trained(*amounts(1, 2))
    with pytest.warns(UserWarning, match="2 of 3 rows lie far outside the training range, in v"):
        api.open_run("run").predict(pd.DataFrame({"v": [1.5, 900, -900]}))


@pytest.mark.parametrize(
    ("form", "mean"), [("{} mg", 58), ("${}", 58), ("{}%", 0.58), ('"{},5"', 58.5)]
)
def test_an_amount_is_read_with_its_unit(form, mean):
    rows = [(RNG(n).normal(), form.format(40 + n % 37)) for n in range(400)]
    amount = examined(dataset=write("t.csv", "x,label", rows))[0].schema.amount
    assert amount.mean == pytest.approx(mean, 0.01)


def test_an_array_is_taken_in_the_frames_order_and_headings_may_have_two_levels():
    x, _, label = np.array(points(300, gap=3)).T
    columns = {("z", "first"): x, ("a", "second"): RNG(0).normal(size=300), ("y", ""): label}
    more = {"policy": "fedavg", "alternatives": "none", "rounds": 8, "workers": 1}
    made = api.run(dataset=(frame := pd.DataFrame(columns)), label_column=("y", ""), **more)
    assert made.predict(np.array([[3, 0], [0, 3]]))["prediction"].tolist() == [1, 0]
    assert (made.predict(frame)["prediction"] == label).mean() > 0.85
