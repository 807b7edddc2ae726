"""Pay under fpin-appraised follows worth, among real nodes' code and from one run to the next."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fpin as api
from fpin_core.base.errors import FpinError
from fpin_core.base.money import UNIT
from fpin_core.base.node_keys import account_of, new_private_key, public_half
from fpin_core.learning.model_file import read_model
from fpin_core.ledger.verify import first_difference
from fpin_core.protocol.member_file import admissions_in, read_member_file
from server_app.report.summary import summary_of
from strategies.policies.appraised.models import Models
from strategies.policies.appraised.policy import WORTHLESS

from forgery import execute, sign_anew, unlock
from nodes import Node, deploy
from support import OWN_DATA, examined, ledger, points, run, same, write

CENTRES = np.random.default_rng(0).normal(size=(10, 64))


def drawn(count, seed, wrong=0.0):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 10
    inputs = CENTRES[labels] + 2.2 * rng.normal(size=(count, 64))
    return {"x": inputs, "y": np.where(rng.random(count) < wrong, rng.permutation(labels), labels)}


def site(number, rows, wrong=0.0, a_row=0.001):
    node = Node(number, cost=0, **{"cost-per-sample": a_row})
    np.savez(node.data, **drawn(rows, number, wrong))
    return node


def federate(nodes, out="run", **changes):
    """The summary's clients, in the nodes' order."""
    np.savez(test := Path("test.npz").absolute(), **drawn(1000, 99))
    market = {"policy": "fpin-appraised", "model": "linear", "winners": 8, "test_data": str(test)}
    deploy(nodes, out=out, **market | changes)
    assert first_difference(ledger(out)) is None
    clients = {each.account: each for each in summary_of(Path(out)).clients}
    return [clients[node.account] for node in nodes]


@pytest.fixture(autouse=True)
def known_validation_samples(monkeypatch):
    monkeypatch.setattr("strategies.transport.roster.Roster.new_secret", "the same in every test")


@pytest.mark.parametrize(
    ("a_row", "money"),
    [(0.001, {}), (0.02, {}), (1, {"budget": 60_000}), (1, {"price": 1500}), (1e-4, {"budget": 9})],
)
def test_twenty_times_the_rows_earn_about_that_much_more_at_any_scale_of_prices(a_row, money):
    nodes = [site(n, rows, a_row=a_row) for n, rows in enumerate([6000, 300, 300])]
    large, small, other = federate(nodes, **money)
    assert 15 < large.paid / small.paid < 25
    assert small.paid == pytest.approx(other.paid, rel=0.2)
    assert (large.rows, large.times_selected, small.times_selected) == (6000, 4, 4)
    assert large.worth == pytest.approx(20 / 22, abs=0.02)
    assert large.weight > 3 * small.weight > 0


def test_a_stated_price_is_paid_for_each_good_row_and_a_price_that_is_too_low_says_so():
    nodes = [site(n, rows) for n, rows in enumerate([2000, 500])]
    federate(nodes, price=3, rounds=2)
    worths = {account: each.worth for account, each in ledger().valuations().items()}
    for each in ledger().payments():
        due = 3 / 1000 * worths[each.account] * (2 if each.round == 1 else 1)
        assert each.amount / UNIT == pytest.approx(due, rel=1e-5)
    with pytest.raises(FpinError, match=r"lowest asks 1\.00 for a thousand good rows"):
        federate(nodes, out="mean", price=0.5)
    nodes[0].config["cost-per-sample"] = 0.004
    federate(nodes, out="dear", price=3)
    assert "It works at a price of 4 for a thousand" in " ".join(summary_of(Path("dear")).notices)


def test_wrong_labels_lower_the_pay_and_no_data_earns_nothing():
    nodes = [site(0, 1000), site(1, 1000), site(2, 1000, wrong=0.4), site(3, 1000, wrong=1)]
    clean, _, noisy, empty = federate(nodes, rounds=6, patience=0)
    assert noisy.quality == pytest.approx(0.64**2, abs=0.12)
    assert noisy.paid / clean.paid == pytest.approx(0.64**2, abs=0.15)
    assert (empty.paid, empty.weight, nodes[3].failures()) == (0, 0, [WORTHLESS])
    assert summary_of(Path("run")).rows_used == 3000


def test_neither_a_split_nor_a_copy_with_noise_earns_more():
    others = [site(n, 600) for n in range(2, 7)]
    honest = federate([site(0, 1200), *others], out="honest")[0].paid
    data, (one, two) = drawn(1200, 0), (site(n, 1200) for n in (0, 1))
    np.savez(
        two.data, x=data["x"] + np.random.default_rng(1).normal(0, 0.3, (1200, 64)), y=data["y"]
    )
    copies = federate([one, two, *others], out="copy")[:2]
    assert [each.overlap for each in copies] == [2, 2]
    assert sum(each.paid for each in copies) < 1.25 * honest
    for node, half in ((one, slice(600)), (two, slice(600, None))):
        np.savez(node.data, x=data["x"][half], y=data["y"][half])
    halves = federate([one, two, *others], out="split")[:2]
    assert 0.9 * honest < sum(each.paid for each in halves) < 1.05 * honest


def test_private_sites_beside_a_rare_class_are_paid_although_clipping_makes_them_timid():
    table = write("t.csv", "x,y,label", points(6000, gap=1, label=lambda row: int(row % 10 == 0)))
    own = OWN_DATA | {"clients": 6, "rounds": 1, "epsilon": 1}
    clients = run(policy="fpin-appraised", dataset=table, **own).clients
    assert min(each.quality for each in clients) > 0.2
    assert all(each.paid for each in clients)


def test_a_node_can_lower_its_rows_and_never_raise_them():
    nodes = [site(0, 1000), site(1, 1000), site(2, 1000)]

    def change(entry):
        np.savez(nodes[0].data, **drawn(3000, 0))
        np.savez(nodes[1].data, **drawn(500 if entry.round == 1 else 1000, 1))

    grown, shrunk, steady = federate(nodes, rounds=3, on_round=change)
    assert [each.rows for each in (grown, shrunk, steady)] == [1000, 500, 1000]
    assert grown.paid < 1.1 * steady.paid
    assert "has 3,000 rows, but only 1,000 are agreed" in summary_of(Path("run")).notices[0]
    unlock()
    execute("UPDATE valuations SET rows = 3000 WHERE rows = 1000")
    sign_anew()
    assert "more rows than were agreed" in first_difference(ledger())


def member_file(comment):
    Path("members").mkdir(exist_ok=True)
    (file := Path("members/a.pub")).write_text(
        f"{public_half(new_private_key()).decode().strip()} {comment}"
    )
    return file


def test_the_operators_file_decides_the_rows_and_an_auditor_can_check_the_data(fpin, monkeypatch):
    monkeypatch.setenv("FLWR_HOME", str(Path.cwd()))
    nodes = [site(0, 1000), site(1, 1000)]
    nodes[0].key = read_member_file(member_file(f"rows=400 commitment={'a' * 64}\r\n")).key
    nodes[0].account = account_of(nodes[0].key)
    assert [each.rows for each in federate(nodes, rounds=1)] == [400, 1000]
    assert ledger().admissions()[nodes[0].account].commitment == "a" * 64
    salt = (nodes[1].folder / "commitment-salt.txt").read_text()
    check = "ledger", "run", "--account=owner-1", f"--salt={salt}"
    assert "for 1,000 rows" in fpin(*check, "--data", nodes[1].data)
    assert "is not what was" in fpin(*check, "--data", nodes[0].data, status=1)


def test_a_member_that_connects_late_is_paid_as_the_early_ones_are(monkeypatch):
    monkeypatch.setenv("FLWR_HOME", str(Path.cwd()))
    nodes = [site(0, 4000), site(1, 400), site(2, 400)]
    nodes[0].key, nodes[0].online = read_member_file(member_file("rows=4000")).key, False
    nodes[0].account = account_of(nodes[0].key)
    large, small, _ = federate(
        nodes, rounds=6, on_round=lambda _: setattr(nodes[0], "online", True)
    )
    assert 7 < large.paid / small.paid < 12
    assert large.weight > small.weight


@pytest.mark.parametrize("comment", ["Rows = 2400", "a@b rows=2400 commitment=", "ROWS=2400\n\n"])
def test_rows_may_be_typed_loosely(comment):
    assert read_member_file(member_file(comment)).admission.rows == 2400


@pytest.mark.parametrize("rows", ["=2,400", "=2 400", "=2.400", "=", "=-1", "=0", ": 2400", "=2k"])
def test_rows_that_are_ambiguous_stop_a_run(rows):
    with pytest.raises(FpinError, match="like rows=2400"):
        admissions_in(member_file(f"rows{rows} commitment=ab").parent)


def test_next_month_keeps_qualities_and_relabelling_with_the_last_model_earns_nothing():
    def february(out):
        return federate(nodes, out=out, after=str(Path("jan").absolute()), rounds=5, patience=0)

    nodes = [site(0, 300), site(1, 300), site(2, 300, wrong=0.4)]
    january = federate(nodes, out="jan")
    nodes = [site(0, 1500), site(1, 300), site(2, 300, wrong=0.4), site(3, 600)]
    grown, steady, noisy, new = february("feb")
    assert min(grown.quality, steady.quality, new.quality) > 0.8
    assert (grown.rows, noisy.quality) == (1500, january[2].quality)
    assert min(grown.weight, new.weight) > 0
    summary = summary_of(Path("feb"))
    assert summary.accuracy > summary.earlier.accuracy == summary_of(Path("jan")).accuracy
    inputs = np.load(nodes[2].data)["x"]
    np.savez(
        nodes[2].data, x=inputs, y=api.open_run("jan").predict(inputs)["prediction"].to_numpy()
    )
    assert february("copied")[2].paid < 1.05 * noisy.paid
    np.savez(nodes[1].data, **drawn(300, 1, wrong=0.6))
    assert february("spoilt")[1].quality < 0.4


@pytest.fixture
def table():
    def rows(count):
        data = drawn(2400, 0)
        return [
            [*x[:12].round(2), y, f"s{n % 3}"]
            for n, (x, y) in enumerate(zip(*data.values(), strict=True))
        ][:count]

    return lambda count: write("t.csv", ",".join([*"abcdefghijkl", "kind", "site"]), rows(count))


OWN = {"label_column": "kind", "client_column": "site", "model": "linear", "workers": 1}


def test_a_run_that_gains_nothing_stops_at_once_and_a_changed_reading_is_refused(fpin, table):
    first = api.run(dataset=table(1200), out="jan", alternatives="none", **OWN).summary
    printed = fpin("run", "--after=jan", "--out=feb")
    assert "Stopped after round 2. The run gained nothing" in printed
    assert "the earlier model" in printed
    assert "The earlier model" in Path("feb/report.html").read_text()
    summary = json.loads(Path("feb/summary.json").read_text())
    assert summary["total_paid"] < first.total_paid / 4
    fpin("run", "--after=jan", "--out=wild", "--set=learning-rate=3", "--set=alternatives=none")
    assert same(read_model(Path("jan/model.pt")), read_model(Path("wild/model.pt")))
    assert (summary_of(Path("wild")).rows_used, summary["earlier"]["accuracy"]) == (
        0,
        first.accuracy,
    )
    assert "was made with 'kind'" in fpin(
        "run", "--after=jan", "--set=label-column=a", "--out=x", fails=True
    )
    assert "holds no run" in fpin("run", "--after=nowhere", "--out=x", fails=True)
    shutil.rmtree("jan")
    assert "Verified" in fpin("ledger", "feb", "--verify")


def test_new_rows_reach_the_model_even_where_the_samples_cannot_show_their_gain(monkeypatch):
    nodes = [site(0, 2000), site(1, 2000)]
    federate(nodes, out="jan")
    losses, real = [], Models._corrected

    def no_better(models, weights):
        losses.append(1.01 if losses else 1.0)
        return real(models, weights)[0], losses[-1]

    monkeypatch.setattr(Models, "_corrected", no_better)
    after = {"after": str(Path("jan").absolute()), "rounds": 3}
    assert federate([*nodes, site(2, 1000)], out="feb", **after)[2].weight > 0
    losses.clear()
    assert [each.weight for each in federate(nodes, out="same", **after)] == [0, 0]


def test_no_row_that_an_earlier_run_trained_on_is_tested_on(table):
    def tested(**more):
        federation = examined(dataset=str(Path("t.csv").absolute()), **OWN, **more)[1]
        return {row.tobytes() for row in federation.test.read()}

    api.run(dataset=table(1200), out="jan", rounds=1, policy="fedavg", alternatives="none", **OWN)
    before = tested()
    table(2400)
    after = tested(after=str(Path("jan").absolute()))
    api.run(after="jan", out="feb", rounds=1).resume(rounds=2)
    assert before < after
    assert len(after - before) == pytest.approx(300, abs=40)


def test_a_trained_start_does_not_spoil_the_appraisals():
    nodes = [site(0, 500), site(1, 500), site(2, 500, wrong=0.5)]
    plain = federate(nodes, out="plain")
    started = federate(nodes, weights=str(Path("plain/model.pt").absolute()), rounds=2)
    assert [each.quality for each in started] == [each.quality for each in plain]
    assert summary_of(Path("run")).accuracy > summary_of(Path("plain")).accuracy - 0.01
