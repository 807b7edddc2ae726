"""One table, as people and their programs save it."""

import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from fpin_core.base.errors import FpinError
from fpin_core.data.readers.tables import read_table

from support import OWN_DATA, books, examined, notices, points, problems, run, small, write

NAN = np.nan


def column(cells, name="v", separator=",", **changes):
    """The kind and the values of one column, and the findings."""
    rows = [(cell, number % 2) for number, cell in enumerate(cells)]
    path = write("t.csv", f"{name}{separator}label", rows, separator)
    data = read_table(Path(path), small(**changes))
    return data.held()[0].kind, data.inputs[:, 0], data.findings


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1.5", "", "NA", "?", "-2e3", "inf"], "number", [1.5, NAN, NAN, NAN, -2000, NAN]),
        (['"1,234.50"', '"2,000"', "3.25"], "number", [1234.5, 2000, 3.25]),
        (['"$1,200.50"', "($5.00)", "$7.25"], "number", [1200.5, -5, 7.25]),
        (["12%", "0.5%"], "number", [0.12, 0.005]),
        (["TRUE", "false", "", "Yes"], "true/false", [1, 0, NAN, 1]),
        (["1970-01-02", "1970-01-03T12:00:00Z", "NaT"], "date", [1, 2.5, NAN]),
        (["13/01/1970", "01/02/1970"], "date", [12, 31]),
        (["01/13/70", "01/02/70 6:00 AM"], "date", [12, 1.25]),
        (["02.01.1970", "3 Jan 1970", '"January 4, 1970"'], "date", [1, 2, 3]),
        (["red", "red ", " red", "blue", "NA", "None"], "category", [0, 0, 0, 2, NAN, 1]),
        (["yes", "no", "unknown"], "category", [2, 0, 1]),
        (["", "NA"], "empty", [NAN, NAN]),
    ],
)
def test_cells_are_read_as_what_they_mean(cells, kind, values):
    found, read, findings = column(cells)
    assert (found, findings) == (kind, [])
    if kind == "category":  # only which rows are alike counts
        read, values = (np.equal.outer(each, each) for each in (read, values))
    np.testing.assert_allclose(read, values, rtol=1e-6)


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["01/02/2024", "03/04/2024"], ",", "line 2: v is '01/02/2024', which could have its day"),
        (
            ["13/02/2024", "14/02/2024", "02/15/2024", "01/02/2024"],
            ",",
            "line 4: v is '02/15/2024', but the column has",
        ),
        (["7", "1.234"], ";", "line 3: v is '1.234', which could have decimals or thousands"),
        (["$5", "€6"], ",", "which is not a number in"),
        ([*np.arange(40) / 4, "<5"], ",", "line 42: v is '<5', which is not a number"),
        ([*range(12)] * 5 + ["1O"], ",", "line 62: v is '1O', which is not a number"),
        (["15-Mar-50", "16-Mar-99"], ",", "either century"),
        (["50%", "50"], ",", "which is not a number in %"),
        ([1, 1e31], ",", "line 3: v is past 1e30"),
    ],
)
def test_an_ambiguous_or_odd_cell_is_named(cells, separator, message):
    [finding] = column(cells, separator=separator)[2]
    assert finding.stops
    assert message in finding.text


def test_a_late_oddity_is_read_like_an_early_one():
    _, values, _ = column([*[1] * 600, "2,5", "NA"], separator=";")
    np.testing.assert_equal(values[-3:], [1, 2.5, NAN])


def test_a_column_can_be_told_its_kind():
    kind, values, [finding] = column([*np.arange(40) / 4, "<5"], number_columns="V")
    assert (kind, np.isnan(values[-1]), finding.stops) == ("number", True, False)
    assert column(range(50), number_columns="v")[0] == "number"
    assert column([10115, 20095] * 9, category_columns="v")[0] == "category"


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("Unnamed: 0", range(8), "identifier"),
        ("PatientID", [7 * (n // 4) for n in range(200)], "identifier"),
        ("serial", np.random.default_rng(0).permutation(99) + 1, "identifier"),
        ("case", [f"C-{n:04d}" for n in range(50)], "identifier"),
        ("patientid", [n * n for n in range(90, 0, -1)], "identifier"),
        ("CaseNo", [n // 2 * 31 for n in range(90)], "identifier"),
        ("store_id", [n % 6 for n in range(200)], "number"),
        ("paid", np.random.default_rng(0).choice(10**6, 200, replace=False), "number"),
        ("remark", [f"seen {n} times" for n in range(50)], "free text"),
    ],
)
def test_identifiers_are_told_from_features(name, cells, kind):
    assert column(cells, name)[0] == kind


def test_a_row_number_cannot_leak_a_sorted_label():
    rows = [[n, *row] for n, row in enumerate(points(400, gap=0, label=lambda n: n // 200))]
    summary = run(**OWN_DATA, dataset=write("t.csv", "Unnamed: 0,x,y,label", rows))
    assert summary.accuracy < 0.65
    assert summary.data.features == ["x", "y"]
    assert "tell rows apart" in summary.data.notices[0]


def test_a_slip_in_ignore_columns_stops_the_run():
    path = write("t.csv", "Outcome Date,x,y,label", [[n % 7, *r] for n, r in enumerate(points(60))])
    overview, _ = examined(dataset=path, ignore_columns="outcomedate")
    assert "Did you mean 'Outcome Date'?" in problems(overview)
    overview, federation = examined(dataset=path, ignore_columns="postcode")
    assert federation
    assert "no table has that column" in notices(overview)


@pytest.mark.parametrize("closed_at", [None, 41, 300])
def test_a_stray_quote_never_swallows_rows(closed_at):
    rows = [[*row, "fine"] for row in points(400)]
    rows[39][-1] = '"see the scan'
    if closed_at:
        rows[closed_at][-1] = 'a nail of 5"'
    with pytest.raises(FpinError, match="line 41: a quote is not closed"):
        read_table(Path(write("t.csv", "x,y,label,note", rows)), small(ignore_columns="note"))


@pytest.mark.parametrize("separator", [",", ", ", "\t"])
@pytest.mark.parametrize("closing", ['a 5" nail', 'a nail of 5"'])
def test_a_stray_quote_is_found_in_a_table_of_two_columns(separator, closing):
    rows = [["ham", f"see you at {n}"] for n in range(60)]
    rows[9][1], rows[40][1] = '"Call me', closing
    with pytest.raises(FpinError, match="line 11: a quote is not closed"):
        read_table(Path(write("t.csv", f"label{separator}text", rows, separator)), small())


def test_one_columns_decimals_settle_anothers_thousands_but_a_list_of_choices_does_not():
    path = write("t.csv", "x,pay,label", [(0.53, '"76,705"', 0), (0.25, '"1,200"', 1)])
    assert read_table(Path(path), small()).inputs[:, 1].tolist() == [76705, 1200]
    path = write("t.csv", "w,choices,label", [(5.245, '"1,2"', 0), (1.125, '"2,3"', 1)])
    assert read_table(Path(path), small()).inputs[:, 0] == pytest.approx([5.245, 1.125])


def test_a_header_that_recurs_among_words_is_no_class():
    rows = [["red", "p"], ["blue", "e"]] * 9 + [["colour", "label"]]
    assert set(read_table(Path(write("t.csv", "colour,label", rows * 3)), small()).labels) == {
        "p",
        "e",
    }


def test_quotes_and_line_breaks_that_belong_in_a_cell_stay_there():
    notes = ['"Dear sir,\nI came, I saw, I paid\nthanks"', '5" nail', '6" nail', '"a ""b"" c"']
    notes += ['"Paid\nsum $1,200,000\nthanks"']
    path = write("t.csv", "note,x,label", [(note, 1, n % 2) for n, note in enumerate(notes)])
    [note, _] = read_table(Path(path), small()).held()
    assert sorted(note.levels) == [
        '5" nail',
        '6" nail',
        "Dear sir, I came, I saw, I paid thanks",
        "Paid sum $1,200,000 thanks",
        'a "b" c',
    ]


def test_rows_of_the_wrong_width_are_named():
    path = write("t.tsv", "x\ty\tlabel", [[f'"{n}"', *r] for n, r in enumerate(points(9))], "\t")
    with pytest.raises(FpinError, match="line 2: more cells.*row names"):
        read_table(Path(path), small())
    [finding] = read_table(Path(write("t.csv", "label,x,y", [[0, 1, 2], [1, 3]])), small()).findings
    assert "fewer cells than the header, so their last columns count as blank: 3." in finding.text


def test_titles_totals_footnotes_and_repeated_headers_are_no_rows():
    rows = [["a", 1, "p"], ["NAME", "X", "Label"], [], ["b", 2, "q"], ["Total", 3, "all"]]
    data = read_table(Path(write("t.csv", "Report\n\nname,x,label", rows)), small())
    assert (list(data.labels), data.inputs[:, 1].tolist()) == (["p", "q"], [1, 2])
    data = read_table(
        Path(write("t.csv", "x,label", [[1, "p"], ["Source: us", ""], [2, "q"]])), small()
    )
    assert (list(data.ids), data.held()[0].kind) == (["row 1", "row 3"], "number")
    assert "1 rows have no label" in data.findings[0].text


def test_a_missing_label_column_gets_every_heading_or_a_count_of_the_rest():
    path = write("t.csv", ",".join([*(f"c{n}" for n in range(39)), "Labels"]), [range(40)])
    with pytest.raises(FpinError, match=r"Did you mean 'Labels'\?.* c29 and 10 more\.$"):
        read_table(Path(path), small())


def test_parquet_and_excel_copies_give_the_model_of_the_csv():
    x, y, label = zip(*points(200), strict=True)
    frame = pl.DataFrame(
        {
            "x": [None if n % 9 == 0 else value / 7 for n, value in enumerate(x)],
            "y": [value * 1e-12 for value in y],
            "grouped": [1.234 + n % 3 for n in range(200)],
            "smoker": [n % 3 == 0 for n in range(200)],
            "city": [["Oslo", "Zürich", None][n % 7 % 3] for n in range(200)],
            "seen": [datetime.date(2024, 1, 1) + datetime.timedelta(n % 51) for n in range(200)],
            "label": [bool(each) for each in label],
        }
    )
    frame.write_csv("t.csv")
    frame.with_columns(pl.col("label").cast(pl.Float64)).write_parquet("t.parquet")
    with xlsxwriter.Workbook("t.xlsx") as book:
        book.add_worksheet("Notes").write("A1", "label")
        frame.write_excel(book, "Patients", position="B3")
    for kind in ("csv", "parquet", "xlsx"):
        summary = run(kind, **OWN_DATA | {"rounds": 2}, dataset=str(Path(f"t.{kind}").absolute()))
        assert summary.data.features == frame.columns[:-1]
    assert books("csv") == books("parquet") == books("xlsx")


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx"])
def test_a_damaged_file_gets_a_message(name):
    Path(name).write_text("x,label\n1,2\n")
    with pytest.raises(FpinError, match="is not a readable"):
        read_table(Path(name), small())


def test_a_workbook_with_two_tables_is_not_guessed_at():
    with xlsxwriter.Workbook("t.xlsx") as book:
        for sheet in ("2023", "2024"):
            pl.DataFrame({"x": [1], "label": [0]}).write_excel(book, sheet)
    with pytest.raises(FpinError, match="several sheets: 2023, 2024"):
        read_table(Path("t.xlsx"), small())


def test_old_line_endings_a_null_byte_and_a_bare_header_crash_nothing():
    Path("t.csv").write_bytes(b"id,note,label\r1,a\0b,p\r2,c,q\r")
    assert list(read_table(Path("t.csv"), small()).labels) == ["p", "q"]
    with pytest.raises(FpinError, match="has no row"):
        read_table(Path(write("t.csv", "id,x,label", [])), small())
