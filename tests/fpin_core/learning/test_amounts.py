"""Labels that are amounts: reading them, learning them, and telling which are wrong."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn import metrics

import fpin as api
from fpin_core.base.errors import FpinError
from fpin_core.data.schema import Amount
from fpin_core.learning.objectives.amounts import Amounts
from fpin_core.protocol.messages import EVALUATE
from mechanism.amounts import chances_wrong
from strategies.policies import POLICIES

from nodes import Node, deploy, on
from support import OWN_DATA, costs, examined, flags, problems, run, write

HEADER = "x,y,kind,label"
RNG = np.random.default_rng


def objective(skewed=False):
    about = {"mean": 100, "scale": 20, "limits": (0, 1e6), "skewed": skewed}
    return Amounts(Amount(name="cost", kind="number", **about))


def test_the_metrics_are_scikit_learns_however_the_samples_are_shared_out():
    outputs, amounts = RNG(0).normal(0, 1, (90, 1)), RNG(1).normal(110, 30, 90)
    answers = (amounts_of := objective()).answers(outputs)
    scores = amounts_of.scores([amounts_of.tally(outputs[n::3], amounts[n::3]) for n in range(3)])
    assert scores.metrics.r2 == pytest.approx(metrics.r2_score(amounts, answers))
    assert scores.metrics.mae == pytest.approx(metrics.mean_absolute_error(amounts, answers))
    assert scores.metrics.rmse == pytest.approx(metrics.root_mean_squared_error(amounts, answers))
    assert scores.baseline.mae == pytest.approx(np.abs(amounts - 100).mean())
    assert scores.beats_guessing(None) is False


@pytest.mark.parametrize("skewed", [False, True])
def test_the_loss_is_lowest_at_the_mean_in_numpy_and_in_torch(skewed):
    amounts, own = np.array([0, 0, 10, 50, 940.0]), objective(skewed)
    tried = [own.outputs_for(np.full(5, guess)) for guess in (190.0, 200.0, 210.0)]
    assert np.argmin([own.losses(each, amounts).mean() for each in tried]) == 1
    in_torch = own.loss(torch.tensor(tried[0]), torch.tensor(amounts)).item()
    assert in_torch == pytest.approx(own.losses(tried[0], amounts).mean(), 1e-5)


@pytest.mark.parametrize("rate", [0.1, 0.4, 0.7])
def test_the_share_of_wrong_amounts_is_found(rate):
    predicted, noise, others = RNG(0).normal(0, 1, (3, 2000))
    wrong = np.arange(2000) < 2000 * rate
    chances = chances_wrong(predicted, np.where(wrong, others, predicted + 0.2 * noise))
    assert chances.mean() == pytest.approx(rate, abs=0.06)
    assert wrong[chances > 0.8].mean() > 0.95


def test_errors_that_grow_with_the_amount_are_no_noise_and_are_not_repaired():
    level = RNG(0).exponential(1, 2000)
    amounts = 80 + 20 * level * RNG(1).lognormal(0, 0.6, 2000)
    outputs = (own := objective()).outputs_for(80 + 20 * level)
    assert own.suspects(outputs, amounts).noise_rate < 0.05
    assert own.repaired(outputs, amounts).mean() == pytest.approx(amounts.mean(), 1e-3)


def test_spoiled_amounts_are_appraised_lower():
    table, noise = write("t.csv", HEADER, costs(3000)), {"noise": "symmetric", "clients": 6}
    summary = run(**OWN_DATA | noise | {"rounds": 1}, dataset=table, policy="fpin-appraised")
    assert summary.noise_correlation > 0.75


@pytest.mark.parametrize("name", POLICIES)
def test_each_policy_learns_amounts_or_says_that_it_needs_classes(name):
    table = write("t.csv", HEADER, costs(1400))
    if POLICIES[name].needs_classes:
        assert f"{name} needs classes" in problems(examined(dataset=table, policy=name)[0])
    else:
        summary = run(**OWN_DATA | {"rounds": 5}, dataset=table, policy=name)
        assert summary.metrics.r2 > 0.7
        assert not any(client.failures for client in summary.clients)


def test_an_amount_that_nothing_predicts_is_no_better_than_guessing(fpin):
    rows = [[*a[:3], b[3]] for a, b in zip(costs(600), costs(600, 1), strict=True)]
    table = write("t.csv", HEADER, rows)
    assert "no better" in fpin("run", "--out=run", *flags(**OWN_DATA, dataset=table), status=1)


def test_arrays_of_amounts_and_of_many_classes_are_told_apart():
    x = RNG(0).normal(0, 1, (400, 3))
    np.savez("a.npz", x=x, y=x[:, 0] + RNG(1).normal(0, 0.3, 400))
    np.savez("c.npz", x=x, y=np.arange(400) % 150)
    assert run(**OWN_DATA, dataset=str(Path("a.npz").absolute())).metrics.r2 > 0.7
    assert len(examined(dataset=str(Path("c.npz").absolute()))[0].schema.classes) == 150


def test_the_setting_overrules_the_labels_and_names_a_cell_that_is_no_amount():
    rows = [[*row[:3], int(row[3]) % 5] for row in costs(200)]
    assert examined(dataset=write("t.csv", HEADER, rows), objective="amounts")[0].schema.amount
    ages = [[*row[:3], int(row[3]) // 8] for row in costs(900)]
    assert examined(dataset=write("u.csv", HEADER, ages))[0].schema.amount
    assert examined(dataset=write("u.csv", HEADER, ages), objective="Classes")[0].schema.classes
    ages[3][3], ages[4][3] = "old", "NA"
    overview = examined(dataset=write("v.csv", HEADER, ages))[0]
    assert "line 5: label is 'old', which is not a number" in problems(overview)


@pytest.mark.parametrize(
    ("extra", "label", "named"),
    [
        (lambda a, b, c: (a, b), lambda a, b, c: a + b, "from p, q, which"),
        (lambda a, b, c: (a, b), lambda a, b, c: round(a * b / 7, 2), "from p, q, which"),
        (lambda a, b, c: (round(1.19 * c), b), lambda a, b, c: c, "p gives the label away"),
        (lambda a, b, c: (a, f"band {c // 50}"), lambda a, b, c: c, "q gives the label away"),
        (lambda a, b, c: (a, b * (a > 60) or ""), lambda a, b, c: c * (a > 60), "q is blank"),
        (lambda a, b, c: (a, b), lambda a, b, c: a + b + c / 20, ""),
    ],
    ids=["sum", "product", "with tax", "bands", "blank", "only strong"],
)
def test_columns_that_give_an_amount_away_are_named(extra, label, named):
    pairs = zip(costs(400), RNG(5).integers(1, 200, (400, 2)).tolist(), strict=True)
    rows = [[row[0], *extra(*ab, row[3]), label(*ab, row[3])] for row, ab in pairs]
    found = problems(examined(dataset=(table := write("t.csv", "x,p,q,label", rows)))[0])
    assert named in found if named else not found
    assert not problems(examined(dataset=table, trust_columns="p,q")[0])


def nodes(*sizes, **config):
    tables = [write(f"sites/{n}.csv", HEADER, costs(size, n)) for n, size in enumerate(sizes)]
    return [Node(n, data=table, **config) for n, table in enumerate(tables)]


def test_real_nodes_learn_amounts_although_one_has_too_few_rows_to_see_them(fpin):
    deploy(members := nodes(1000, 400, 8), report=True, policy="fedavg", rounds=6)
    summary = api.open_run("run").summary
    assert summary.metrics.r2 > 0.7
    assert all(client.paid and not client.failures for client in summary.clients)
    assert json.loads(fpin("predict", members[0].folder, "sites/2.csv", "--format=json"))
    in_files = examined(dataset=str(Path("sites").absolute()), partition="natural")[0]
    assert sum(map(sum, in_files.splits.values())) == 1408


def test_a_site_whose_amounts_are_in_another_unit_stops_the_run():
    members = nodes(200, 200, 200)
    write("sites/2.csv", HEADER, [[*row[:3], 100 * row[3]] for row in costs(200)])
    with pytest.raises(FpinError, match="label lies far from the others' at owner-2"):
        deploy(members)


def test_impossible_errors_from_a_node_are_left_out():
    def lie(message, reply):
        body = json.loads(reply.content["body"]["json"])
        body["errors"][2] = -1e9
        reply.content["body"]["json"] = json.dumps(body)
        return [reply]

    (members := nodes(300, 300))[1].tamper = on(EVALUATE, lie)
    deploy(members, rounds=2)
    assert 0 < api.open_run("run").metrics["r2"] < 0.95
