"""The table model: its bins, what it can learn, and what a run says of it."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fpin_core.data.bins import sketch
from fpin_core.protocol.messages import EVALUATE
from mechanism.calibration import calibration
from mechanism.labels import softmax
from mechanism.metrics import Tally, auc, auc_error
from server_app.report.alternatives import read_alternatives

from nodes import Node, deploy
from support import OWN_DATA, examined, ledger, points, run, write

RNG = np.random.default_rng


def test_a_sketch_shows_no_value_that_few_rows_hold():
    values = np.r_[RNG(0).normal(50, 10, 600), [987.6] * 4]
    found = sketch(values)
    assert not {*found["quantiles"]} & {*values}
    assert (found["common"], max(found["quantiles"]) < np.sort(values)[-5]) == ([], True)
    assert np.abs(np.median(found["quantiles"]) - np.median(values)) < 0.5
    assert sketch(np.r_[[1.0, 2, 3] * 20, 7, 7, 7, 7])["common"] == [1, 2, 3]
    assert sketch(values[:14]) == {}


def test_nodes_with_different_ranges_agree_bins_that_cover_both_and_a_simulation_the_same():
    for site, size in enumerate((900, 100)):
        rows = [[x + 6 * site, y, label] for x, y, label in points(size, site, gap=1)]
        write(f"sites/{site}.csv", "x,y,label", rows)
    deploy(
        [Node(n, data=str(Path(f"sites/{n}.csv").absolute())) for n in range(2)],
        rounds=1,
        model="table",
    )
    simulated = examined(
        dataset=str(Path("sites").absolute()), partition="natural", winners=2, model="table"
    )[1]
    for schema in (ledger().facts()["schema"], simulated.learner.schema.model_dump()):
        tops = np.array([high for place, _, high, _ in schema["plan"]["ramps"] if place == 0])
        assert 2 <= (tops * schema["scale"][0] + schema["mean"][0] > 4).sum() <= 5  # a tenth of 32


def test_a_node_that_trains_alone_is_scored_on_its_own_rows_beside_the_servers_test_data():
    tables = [write(f"{n}.csv", "x,y,label", points(400, n, gap=1.5)) for n in range(3)]
    members = [Node(0, data=tables[0], **{"train-alone": True}), Node(1, data=tables[1])]
    grid = deploy(members, report=True, policy="fpin-appraised", test_data=tables[2], rounds=2)
    [site] = (found := read_alternatives(Path("run"), 2)).sites
    assert (site.name, site.samples, found.trees) == ("owner-0", 100, True)
    assert min(site.federation.value, site.alone.value) > 0.7
    assert sorted(bid.samples for bid in ledger().bids(1)) == [300, 400]
    assert [request.account for kind, request in grid.sent if kind == EVALUATE] == [site.account]


@pytest.mark.parametrize("model", ["table", "mlp"])
def test_a_run_on_other_rows_starts_from_an_earlier_runs_model(model):
    first, second = (write(f"{n}.csv", "x,y,label", points(n, n, gap=2)) for n in (900, 150))
    run("first", **OWN_DATA, dataset=first, model=model)
    still = {"rounds": 1, "learning_rate": 1e-9, "weights": str(Path("first/model.pt").absolute())}
    assert run(**OWN_DATA | still, dataset=second).accuracy > 0.8


def test_a_small_table_and_a_private_one_get_the_plain_network():
    small, large = (write(f"{n}.csv", "x,y,label", points(n, gap=1)) for n in (1300, 1400))
    cases = [{"dataset": large}, {"dataset": small}, {"dataset": large, "epsilon": 3}]
    assert [bool(examined(**each)[1].learner.plan) for each in cases] == [True, False, False]


def test_alternatives_of_version_1_still_open():
    row = {"kind": "pooled", "samples": 9, "metrics": {"auc": 0.8}}
    old = {"version": 1, "round": 3, "metric": "auc", "rows": [row], "left_out": 0}
    Path("alternatives.json").write_text(json.dumps(old))
    found = read_alternatives(Path(), 3)
    assert found.verdict(found.rows[0].metrics).startswith("In AUC, the federation is 0.000")


def test_calibration_undoes_timidity_and_a_shift_but_fits_no_luck():
    logits = RNG(0).normal(0, 2, (3000, 3))
    labels = (softmax(logits).cumsum(axis=1) < RNG(1).random((3000, 1))).sum(axis=1)
    factor, shifts = calibration((logits + [1, 0, 0]) / 2, labels)
    assert (factor, shifts[1] - shifts[0]) == pytest.approx((2, 1), 0.15)
    assert not calibration(logits, labels)[1].any()
    sure = calibration(few := np.eye(2)[np.arange(20) % 2], np.arange(20) % 2)[0]
    assert softmax(sure * few).max() < 0.99


def test_the_standard_error_of_the_auc_is_its_scatter_over_samples():
    labels, found = (np.arange(300) < 40).astype(int), []
    for seed in range(200):
        scores = RNG(seed).normal(labels, 1)
        tally = Tally.of(np.c_[0 * scores, scores], labels)
        found.append([auc(tally), auc_error(tally)])
    assert found[-1][0] == pytest.approx(roc_auc_score(labels, scores))
    assert np.mean(found, axis=0)[1] == pytest.approx(np.std(found, axis=0)[0], 0.15)
