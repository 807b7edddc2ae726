"""On a private node, no row has a say in how another is read."""

import io
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from client_app.node.preflight import _check
from client_app.node_config import NodeConfig
from client_app.private_site import site_of
from fpin_core.base.errors import FpinError
from fpin_core.config.settings import Settings
from fpin_core.data.agreement import agree
from fpin_core.data.sources import open_store

from support import write

HEADER = "dose,share,seen,at,ward,done,cost,label"
# Each could turn a column of an open node: its mark, its unit, its order, its kind or its classes.
ODD_CELLS = [
    *("1,5", "1.5", "1,750", "1.234.567", "12%", "63 kg", "$4", "1e40", "-inf", "007", "high", ""),
    *("13/01/2024", "01/13/2024", "1 May 2024", "2024-01-31 10:30", "10:30 PM", "7", "n/a"),
    *("yes", "no", "True", "1", "0", "1.0", "YES", "no.", "aa", "AA", "Aa", "maybe", "x" * 300),
    *('"open', 'shut"', '"a\nb"', "a;b;c;d;e;f;g;h;i", "a|b\tc", "Total", "label", "dose", "\0"),
]
FILES = count()


def row(n):
    return [
        *(f"{1 + n % 3}.{100 + 7 * n}", str(n % 2 if n else 12), f"0{1 + n % 9}/0{1 + n % 4}/2024"),
        *(f"1{n % 10}:15" if n % 5 else "", ["aa", "AA", 'b 5"'][n % 3], ["yes", "no"][n % 2]),
        *(f"{100 + 13 * n}", ["yes", "no", "1", "maybe"][n % 4]),
    ]


def private(data, label="label", **more):
    config = NodeConfig.parse({"data": data, "cost": 1, "epsilon": 3, **more})
    return site_of(config, Settings(label_column=label, image_size=4), hold_out=False)


def read(data, schema, **more):
    """The samples as the model gets them, by their names."""
    site = private(data, schema.amount.name if schema.amount else "label", **more)
    samples = site.stored(schema, 1)
    pairs = zip(samples.read().tolist(), samples.labels.tolist(), strict=True)
    return dict(zip(site.ids(samples), pairs, strict=True)), site.rows()


@pytest.fixture(scope="module")
def schemas(tmp_path_factory):
    rows = [
        [*row(n)[:2], f"{13 + n % 9}/01/2024", *row(n)[3:7], ["yes", "no", "maybe"][n % 3]]
        for n in range(1, 91)
    ]
    file = write(tmp_path_factory.mktemp("run") / "t.csv", HEADER, rows)
    trusted = {"trust_columns": HEADER}
    return {
        label: agree([open_store(file, Settings(label_column=label, **trusted)).manifest])
        for label in ("label", "cost")
    }


def saved(rows, form):
    path = Path(f"{next(FILES)}.{'csv' if form in ',;' else form}").absolute()
    if form in ",;":
        return write(path, HEADER.replace(",", form), rows, form)
    cells = [[*each, *[""] * 8][:8] for each in rows]
    frame = pl.DataFrame(cells, HEADER.split(","), orient="row")
    (frame.write_parquet if form == "parquet" else frame.write_excel)(path)
    return str(path)


@settings(max_examples=120, suppress_health_check=list(HealthCheck))
@given(
    changes=st.dictionaries(st.integers(0, 7), st.sampled_from(ODD_CELLS), min_size=1),
    width=st.sampled_from([8, 8, 8, 8, 3, 9]),
    size=st.sampled_from([1, 2, 6, 25]),
    first=st.booleans(),
    form=st.sampled_from([",", ",", ";", "parquet", "xlsx"]),
    label=st.sampled_from(["label", "cost"]),
)
def test_one_odd_row_changes_no_other_rows_inputs_or_label(
    schemas, changes, width, size, first, form, label
):
    rows = [row(n) for n in range(size)]
    odd = [*(changes.get(place, cell) for place, cell in enumerate(row(50))), "more"][:width]
    without, rows_without = read(saved(rows, form), schemas[label])
    with_it, rows_with = read(saved([odd, *rows] if first else [*rows, odd], form), schemas[label])
    assert len(without) == rows_without == size
    assert 0 <= rows_with - size <= 1 or any("\n" in cell for cell in odd)
    found = [*with_it.values()]
    assert (found[-size:] if first else found[:size]) == [*without.values()]


def test_a_private_node_reads_a_clean_table_as_an_open_one_does(schemas):
    rows = [[*row(n)[:2], f"{13 + n % 9}/01/2024", *row(n)[3:7], "yes"] for n in range(30)]
    lines = [
        ["Ward report"],
        [],
        HEADER.split(","),
        *rows[:9],
        [],
        *rows[9:],
        ["Total", *"1234567"],
    ]
    file = write("t.csv", "", lines)
    site = site_of(NodeConfig.parse({"data": saved(rows, ","), "cost": 1}), Settings(), False)
    samples = site.stored(schemas["label"], 1)
    pairs = zip(samples.read().tolist(), samples.labels.tolist(), strict=True)
    assert read(file, schemas["label"]) == (dict(zip(site.ids(samples), pairs, strict=True)), 30)


def test_a_text_may_have_line_breaks(schemas):
    rows = [[*row(n)[:4], '"a,\n\nb"' if n % 2 else "aa", *row(n)[5:]] for n in range(6)]
    assert len(read(saved(rows, ","), schemas["label"])[0]) == 6


def test_a_spelling_in_doubt_is_settled_by_the_owner_and_never_by_the_rows(schemas):
    rows = [[row(n)[0].replace(".", ","), *row(n)[1:]] for n in range(30)]
    own = {"data": (file := saved(rows, ";")), "cost": 1, "epsilon": 3}
    for more, message in (({}, "Set decimal"), ({"decimal": ","}, "Set date-order")):
        with pytest.raises(FpinError, match=message):
            _check(NodeConfig.parse(own | more), Settings(), True)
    points = saved([row(n) for n in range(30)], ",")
    assert read(file, schemas["label"], decimal=",") == read(points, schemas["label"])
    other = read(points, schemas["label"], date_order="month first")
    assert other != read(points, schemas["label"], date_order="day first")


@pytest.mark.parametrize("odd", ["1/a.png", "YES/a.png", "maybe/a.png", "yes/broken.png"])
def test_one_picture_cannot_respell_a_class_or_stop_the_node(odd):
    def picture(path, shade):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), shade).save(file := io.BytesIO(), "png")
        Path(path).write_bytes(file.getvalue()[: 9 if "broken" in path else None])

    for n in range(4):
        picture(f"p/{['yes', 'no'][n % 2]}/{n}.png", 50 * n)
    schema = agree([open_store("p", Settings(image_size=4)).manifest])
    before, _ = read("p", schema)
    picture(f"p/{odd}", 255)
    assert len(before) == 4
    assert before.items() <= read("p", schema)[0].items()


@pytest.mark.parametrize(("x", "y"), [(np.nan, 1), (1e38, 0), (1, 0.5), (1, np.nan), (1, 10**6)])
def test_one_sample_of_an_array_cannot_turn_the_labels_or_stop_the_node(x, y):
    inputs, labels = np.arange(24.0).reshape(8, 3), np.arange(8.0) % 2
    np.savez("a.npz", x=inputs, y=labels)
    np.savez("b.npz", x=[*inputs, [x] * 3], y=[*labels, y])
    schema = agree([open_store("a.npz", Settings()).manifest])
    assert read("b.npz", schema)[0] == read("a.npz", schema)[0] != {}


def test_a_private_node_with_no_samples_does_not_join():
    with pytest.raises(FpinError, match="has no sample with a label"):
        _check(
            NodeConfig.parse({"data": saved([], ","), "cost": 1, "epsilon": 3}), Settings(), True
        )
