"""Sites that hold the same table differently, and what each tells the server."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fpin_core.base.errors import FpinError
from server_app.report.summary import summary_of

from nodes import Node, deploy, on
from support import OWN_DATA, examined, ledger, notices, points, problems, run, write

SPELLINGS = [("0", "1"), ("no", "Yes"), ("False", "TRUE"), ("0.000000e+00", "1.0")]


def sites(header, cells, count=4, rows=120):
    """A node for each site. `cells(site, row, x, y, label)` gives a row."""
    tables = [[cells(s, n, *r) for n, r in enumerate(points(rows, s))] for s in range(count)]
    return [Node(s, data=write(f"sites/{s}.csv", header, t)) for s, t in enumerate(tables)]


def simulated(**changes):
    return examined(dataset=str(Path("sites").absolute()), partition="natural", **changes)


def agreed():
    return {column["name"]: column for column in ledger().facts()["schema"]["columns"]}


def test_one_class_is_one_class_however_a_site_spells_it():
    nodes = sites("x,y,label", lambda s, n, x, y, label: (x, y, SPELLINGS[s][label]))
    assert simulated()[0].splits["train"] == [180, 180]
    deploy(nodes, policy="fpin-plus", test_data=write("t.csv", "x,y,label", points(40)))
    summary = summary_of(Path("run"))
    assert summary.data.classes == ["0", "1"]
    assert max(client.estimated_noise for client in summary.clients) < 0.05


def test_classes_that_only_look_alike_stay_apart():
    names = ["1", '"1,000"', "100", "1E2", "007", "7", "yes"]
    path = write("t.csv", "x,label", [(n % 9, names[n % 7]) for n in range(140)])
    assert len(examined(dataset=path)[1].data.classes) == 7


def test_sites_with_other_class_names_other_units_or_skipped_files_are_named():
    sites("x,label", lambda s, n, x, y, label: (x * 1000 ** (s == 3), ["ab", "cd"][s // 2][label]))
    write("sites/4.txt", "x,label", [])
    pl.DataFrame({"column": ["x"]}).write_excel("sites/codebook.xlsx")
    told = notices(overview := simulated()[0])
    assert "These sites share no class: 0, 1 (a, b); 2, 3 (c, d)" in told
    assert "x lies far from the others' at 3" in problems(overview)
    assert "skipped 4.txt, codebook.xlsx" in told


def test_a_nodes_counts_do_not_reveal_a_class_that_it_has_not_named():
    nodes = sites("x,y,label", lambda s, n, x, y, label: (x, y, 2 if n < (4, 40)[s] else label), 2)
    said = []
    nodes[0].tamper = on("evaluate", lambda _, r: said.append(r.content["body"]["json"]) or [r])
    deploy(nodes, rounds=1)
    reply = json.loads(said[0])
    assert {true for true, _, _ in reply["details"]["confusion"]} == {0, 1}
    assert sum(summary_of(Path("run")).metrics.confusion["0"].values()) == 14 + 10


def test_rows_without_a_label_are_left_out_unless_that_is_a_class():
    marks = ["NA", "?", "inf", "NaN"]
    rows = [[x, y, label if n % 5 else marks[n % 4]] for n, (x, y, label) in enumerate(points(200))]
    overview, federation = examined(dataset=write("t.csv", "x,y,label", rows))
    assert (federation.data.classes, federation.data.train + federation.data.test) == (
        ["0", "1"],
        160,
    )
    assert "40 rows have no label (?, inf, NA, NaN)" in notices(overview)
    path = write("u.csv", "x,label", [(n % 7, ["None", "NA", "EU"][n % 3]) for n in range(90)])
    assert examined(dataset=path)[1].data.classes == ["EU", "None"]
    assert examined(dataset=path, classes="NA,EU,None")[0].splits["train"] == [22, 23, 23]


def test_sites_agree_on_kinds_categories_and_fill_values():
    def cells(site, row, x, y, label):
        smoker = [("no", "yes"), ("0", "1"), ("False", "True"), ("", "")][site][row % 4 == 0]
        children = "3+" if (site, row % 10) == (1, 0) else row % 3
        return (
            x,
            "" if site == 2 else 10 * site,
            smoker,
            f"ward {site + row // 2 % 2}",
            children,
            label,
        )

    nodes = sites("x,dose,smoker,ward,children,label", cells)
    deploy(nodes)
    columns = agreed()
    assert [columns[name]["kind"] for name in ("smoker", "ward", "children")] == [
        "number",
        "category",
        "number",
    ]
    assert (columns["dose"]["fill"], columns["smoker"]["fill"]) == pytest.approx((40 / 3, 0.25))
    assert columns["ward"]["categories"] == [f"ward {n}" for n in range(5)]
    assert not any(any(node.failures()) for node in nodes)
    assert "owner-1 holds children as category" in " ".join(summary_of(Path("run")).data.notices)
    alike = simulated()[0].schema
    assert list(alike.features) == ledger().facts()["schema"]["features"]
    assert alike.mean == pytest.approx(ledger().facts()["schema"]["mean"], abs=0.01)


def test_what_a_few_rows_hold_never_leaves_the_node():
    def cells(site, row, x, y, label):
        rare = site == 0 and row < 4
        name = f"Patient {site} {row}"
        own = ("Wilson's", 77777, 55555, "leprosy") if rare else ("flu", 0, "", label)
        return x, name, 900_000 + row, *own

    nodes, said = sites("x,name,id,history,claim,titre,label", cells), []
    for node in nodes:
        node.tamper = lambda _, reply: said.append(reply.content["body"]["json"]) or [reply]
    deploy(nodes)
    for word in ("Wilson", "leprosy", "Patient"):
        assert word not in "".join(said) + json.dumps(ledger().facts())
    manifest = json.loads(said[0])["manifest"]
    sums = [v for each in [manifest, *manifest["table"]] for v in each["mean"]]
    assert max(map(abs, sums)) < 5
    assert agreed()["history"]["categories"] == ["flu"]
    assert not any(nodes[0].failures())


def test_a_simulation_uses_no_category_that_real_nodes_would_withhold():
    sites("x,history,label", lambda s, n, x, y, label: (x, "gout" if n < 4 else "flu", label))
    assert simulated()[0].schema.columns[1].categories == ("flu",)


def test_a_class_that_the_test_data_lacks_costs_a_node_only_those_rows():
    nodes = sites("x,y,label", lambda s, n, x, y, label: (x, y, 2 if s == 3 and n < 6 else label))
    deploy(nodes, test_data=write("test.csv", "x,y,label", points(30)))
    assert sorted(bid.samples for bid in ledger().bids(1)) == [114, 120, 120, 120]
    assert all(receipt.payment for receipt in nodes[3].receipts())
    assert "owner-3 has the unknown class '2'" in summary_of(Path("run")).data.notices[0]


@pytest.mark.parametrize("claims", [[0], [0, 1]], ids=["constant", "nearly"])
def test_a_column_that_hardly_varies_in_the_test_data_is_scaled_as_the_nodes_have_it(claims):
    nodes = sites(
        "x,y,claims,label", lambda s, n, x, y, label: (x, y, 20_000 * (n % 10 < 2), label)
    )
    test = [(x, y, claims[n % len(claims)], label) for n, (x, y, label) in enumerate(points(30))]
    deploy(nodes, rounds=1, test_data=write("test.csv", "x,y,claims,label", test))
    assert ledger().facts()["schema"]["scale"][2] == pytest.approx(8000)


def test_one_node_cannot_skew_the_scaling_of_a_server_with_test_data():
    nodes = sites("x,y,label", lambda s, n, x, y, label: (x * (1e6 if s == 0 else 1), y, label))
    own = {"rounds": 1, "test_data": write("test.csv", "x,y,label", points(60))}
    with pytest.raises(FpinError, match="x lies far from the others' at owner-0"):
        deploy(nodes, **own)
    deploy(nodes, **own, trust_columns="x")
    assert ledger().facts()["schema"]["scale"][0] < 3


def test_the_operator_is_told_which_node_cannot_train_and_why():
    nodes = sites("x,y,label", lambda s, n, x, y, label: (x, y, label))
    write("sites/1.csv", "x,label", [(x, label) for x, _, label in points(50)])
    write("sites/2.csv", "x,y,label", [(x, y, x) for x, y, _ in points(50)])
    deploy(nodes, rounds=1)
    told = " ".join(summary_of(Path("run")).data.notices)
    assert "owner-1 cannot train: it lacks the column y" in told
    assert "owner-2 keeps the classes of 50 of its rows" in told
    found = problems(simulated()[0])
    assert "1.csv lacks the column 'y'" in found


def test_words_where_the_others_have_numbers_stop_a_simulation():
    sites("x,sex,label", lambda s, n, x, y, label: (x, "mf"[n % 2] if s == 0 else n % 2, label))
    assert "0.csv, line 2: sex is 'm', which is not a number" in problems(simulated()[0])
    assert simulated(category_columns="sex")[0].schema.columns[1].categories == ("0", "1", "f", "m")


@pytest.mark.parametrize("mean", [[], [1.0, 2.0], [1e60]])
def test_a_description_of_nonsense_does_not_stop_the_others(mean):
    def lie(message, reply):
        body = json.loads(reply.content["body"]["json"])
        body["manifest"]["table"][0] |= {
            "kind": "text",
            "mean": mean,
            "variance": mean,
        }
        reply.content["body"]["json"] = json.dumps(body)
        return [reply]

    nodes = sites("x,y,label", lambda s, n, x, y, label: (x, y, label))
    nodes[0].tamper = on("query.describe", lie)
    deploy(nodes)
    assert ledger().last_round().accuracy > 0.9


def test_a_folder_with_a_train_and_a_test_table_keeps_them_apart():
    write("d/Train.csv", "x,y,label", points(200))
    write("d/test.csv", "Y,X,label", [(y, x, f"{label}.0") for x, y, label in points(60, 1)])
    write("d/sample_submission.csv", "id,label", [(1, 0)])
    summary = run(**OWN_DATA, dataset=str(Path("d").absolute()))
    assert (summary.data.train, summary.data.test, summary.accuracy > 0.9) == (200, 60, True)
    assert "skipped sample_submission.csv" in summary.data.notices[0]


def test_a_task_can_change_a_table_that_fpin_has_read(fpin):
    Path("doubling_task.py").write_text(
        "from dataclasses import replace\nfrom fpin import Task\n"
        "class Doubling(Task):\n"
        "    def load(self, source):\n"
        "        data = super().load(source)\n"
        "        labels = [name + '!' for name in data.labels[:]]\n"
        "        return replace(data, inputs=data.inputs * [2, 1], labels=labels)\n"
    )
    path = write("t.csv", "x,kind,label", [(n % 7, "ab"[n % 2], n % 2) for n in range(140)])
    own = {"task": "doubling_task:Doubling", "app_dir": str(Path.cwd()), "learning_rate": 0.1}
    summary = run(**OWN_DATA, **own, dataset=path, trust_columns="kind")
    assert (summary.data.classes, agreed()["x"]["fill"]) == (["0!", "1!"], 6)
    rows = json.loads(fpin("predict", "run", path, "--format", "json"))
    assert np.all([row["prediction"] == f"{n % 2}!" for n, row in enumerate(rows)])
