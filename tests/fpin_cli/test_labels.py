import csv
from pathlib import Path

import numpy as np

from nodes import Node, deploy
from support import ledger, run


def read(folder):
    return list(csv.DictReader(Path(folder, "labels.csv").read_text("utf-8-sig").splitlines()))


def test_an_owner_finds_wrong_labels_and_correcting_them_raises_its_ceiling(fpin):
    nodes = [Node(number) for number in range(5)]
    with np.load(nodes[0].data) as data:
        x, true = data["x"], data["y"]
    np.savez(
        nodes[0].data,
        x=x,
        y=np.where(np.arange(100) < 40, (true + np.arange(100) % 9 + 1) % 10, true),
    )
    original, settings = nodes[0].data.read_bytes(), {"policy": "fpin-plus", "test_data": "digits"}
    deploy(nodes, rounds=9, **settings)
    fpin("labels", nodes[0].folder)
    rows = read(nodes[0].folder)
    places = [int(row["sample"].split()[1]) - 1 for row in rows[:30]]
    assert np.mean([place < 40 for place in places]) > 0.9
    assert (
        np.mean([row["suggested"] == str(true[at]) for row, at in zip(rows, places, strict=False)])
        > 0.8
    )
    assert (nodes[0].folder / "labels.html").read_text().count("data:image/png") == 100

    # As a spreadsheet saves it: semicolons, and the rows in another order.
    edited = [f"{true[at]};sample {at + 1}" for at in range(40)]
    (nodes[0].folder / "labels.csv").write_text("\r\n".join(["Correction;Sample", *edited]))
    grid = deploy(nodes, rounds=11, resume=True, **settings)
    before, after = ({bid.account: bid.ceiling for bid in ledger().bids(n)} for n in (10, 11))
    assert after[nodes[0].account] > 1.3 * before[nodes[0].account]
    assert nodes[0].data.read_bytes() == original
    assert "sample " not in repr(grid.sent)

    fpin("labels", nodes[0].folder)
    assert sum(bool(row["correction"]) for row in read(nodes[0].folder)) == 40


def test_a_slip_in_the_corrections_costs_no_round_and_no_work(fpin, caplog):
    nodes = [Node(0), Node(1)]
    nodes[0].folder.mkdir()
    (nodes[0].folder / "labels.csv").write_text("sample,correction\nsample 1,seven\nsmaple 2,7\n")
    deploy(nodes, rounds=1)
    assert nodes[0].failures() == [None]
    assert "'seven' is not one of" in caplog.text
    assert "no training sample is named 'smaple 2'" in caplog.text
    assert "line 2: 'seven'" in fpin("labels", nodes[0].folder, fails=True)
    assert "seven" in (nodes[0].folder / "labels.csv").read_text()


def test_a_simulated_client_can_be_checked_too(fpin):
    run()
    assert "--account client-00" in fpin("labels", "run", fails=True)
    fpin("labels", "run", "--account", "client-01")
    chances = [float(row["chance_wrong"]) for row in read("run/nodes/_client-01")]
    assert (len(chances), chances) == (30, sorted(chances, reverse=True))
