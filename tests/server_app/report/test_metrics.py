"""Metrics, predictions and doubted labels, where one class is rare."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as reference

from fpin_core.learning.noise_rate import fit_noise
from mechanism.labels import softmax
from mechanism.metrics import METRICS, Tally
from server_app.report.summary import summary_of

from nodes import Node, deploy, on
from support import OWN_DATA, examined, flags, points, run, write


def rare(count, seed=0, gap=1.2):
    return points(count, seed, gap, label=lambda row: int(row % 10 == 0))


@pytest.mark.parametrize("classes", [2, 5])
def test_the_metrics_are_scikit_learns_however_the_samples_are_split(classes):
    rng = np.random.default_rng(0)
    labels = rng.geometric(0.6, 500).clip(max=classes) - 1
    logits = (rng.normal(0, 1, (500, classes)) + np.eye(classes)[labels]).round(1)
    chances, guesses = softmax(logits), logits.argmax(axis=1)
    expected = {
        "accuracy": reference.accuracy_score(labels, guesses),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, guesses),
        "auc": reference.roc_auc_score(np.eye(classes)[labels], chances),
        "log_loss": reference.log_loss(labels, chances),
    }
    for coarse, within in ((False, 1e-9), (True, 1e-3)):
        parts = np.array_split(labels.argsort(), 3)
        tally = Tally.merged([Tally.of(logits[n], labels[n], coarse=coarse) for n in parts])
        assert {name: f(tally) for name, f in METRICS.items()} == pytest.approx(
            expected, abs=within
        )


def test_a_model_that_always_says_no_scores_what_guessing_does(fpin):
    rows = [(x + n / 1e6, y, "yes" if c else "no") for n, (x, y, c) in enumerate(rare(1600, gap=0))]
    path = write("t.csv", "x,y,label", rows)
    fpin("run", "--out", "run", *flags(**OWN_DATA, dataset=path, validation_samples=100), status=1)
    summary = json.loads(Path("run/summary.json").read_text())
    for scores in (summary["metrics"], summary["baseline"]):
        assert (scores["accuracy"], scores["balanced_accuracy"]) == (0.9, 0.5)
        assert scores["recall"] == {"no": 1, "yes": 0}
        assert scores["confusion"] == {"no": {"no": 270}, "yes": {"no": 30}}
    assert summary["baseline"]["auc"] == 0.5
    assert summary["baseline"]["log_loss"] == pytest.approx(-0.9 * np.log(0.9) - 0.1 * np.log(0.1))
    assert summary["data"].items() >= {"classes": ["no", "yes"], "train": 1200, "test": 300}.items()
    assert "Always guessing the commonest class" in Path("run/report.html").read_text()


def test_validation_samples_take_the_same_share_of_each_class():
    overview, _ = examined(dataset=write("t.csv", "x,y,label", rare(2000)), validation_samples=250)
    for split in ("test", "validation"):  # but for a few copies, which stay together
        assert overview.splits[split] == pytest.approx([225, 25], abs=1)


def test_predict_gives_each_probability_and_the_users_identifier(fpin):
    train = write("t.csv", "Case,x,y,label", [(f"C{n}", *r) for n, r in enumerate(rare(400))])
    test = write("u.csv", "Case,x,y,label", [(f"={n:03d}", *r) for n, r in enumerate(rare(200, 1))])
    summary = run(**OWN_DATA, dataset=train, test_data=test)
    rows = list(csv.DictReader(fpin("predict", "run", test, "--format", "csv").splitlines()))
    assert list(rows[0]) == ["sample", "prediction", "probability", "Case", "p(0)", "p(1)"]
    assert rows[7]["Case"] == "'=007"
    auc = reference.roc_auc_score(np.arange(200) % 10 == 0, [float(row["p(1)"]) for row in rows])
    assert auc == pytest.approx(summary.metrics.auc, abs=1e-3)
    write("bad.csv", "x,y", [(1, 2), ("high", 2)])
    assert "line 3: x is 'high'" in fpin("predict", "run", "bad.csv", fails=True)


def test_compare_shows_the_metrics_beside_guessing(fpin):
    options = flags(**OWN_DATA | {"rounds": 2}, dataset=write("t.csv", "x,y,label", rare(400)))
    shown = fpin("compare", "--policy", "fedavg", *options, "--seeds", 0, "--out", "c")
    assert "Always guessing the commonest class: accuracy 90.0%, balanced accuracy 0.500" in shown
    [row] = csv.DictReader(Path("c/runs.csv").read_text().splitlines())
    metrics = summary_of(Path("c", row["folder"])).metrics
    assert (float(row["AUC"]), float(row["recall of 1"])) == (metrics.auc, metrics.recall["1"])


@pytest.mark.parametrize("forged", [None, {"confusion": [[0, 0, 1]]}, {"ranks": [[]]}])
def test_nodes_score_the_model_when_the_server_has_no_data(forged):
    def forge(message, reply):
        body = json.loads(reply.content["body"]["json"])
        body["details"] |= forged or {}
        reply.content["body"]["json"] = json.dumps(body)
        return [reply]

    nodes = [Node(n, data=write(f"{n}.csv", "x,y,label", rare(400, n))) for n in range(3)]
    nodes[0].tamper = on("evaluate", forge)
    deploy(nodes, rounds=3)
    metrics = summary_of(Path("run")).metrics
    assert sum(metrics.confusion["1"].values()) == (20 if forged else 30)
    assert metrics.auc > 0.75


@pytest.mark.parametrize(("learnt", "flipped"), [(0, 0), (0.2, 0.2), (0.2, 0), (0, 0.2)])
def test_a_rare_class_is_not_taken_for_noise(learnt, flipped):
    """Most positives have less than even odds, under a model that has `learnt` that many flips."""
    rng = np.random.default_rng(0)
    chances = 1 / (1 + np.exp(2.6 - rng.normal(0, 1.2, 3000)))
    true = (rng.random(3000) < chances).astype(int)
    labels = true ^ (rng.random(3000) < flipped)
    seen = learnt + (1 - 2 * learnt) * chances
    fit = fit_noise(np.log(np.c_[1 - seen, seen]), labels, by_class=True)
    flagged = fit.posteriors[np.arange(3000), labels] < 0.5
    assert fit.rate == pytest.approx(flipped, abs=0.05)
    if flipped:
        assert reference.f1_score(labels != true, flagged) > 0.7
    else:
        assert flagged[labels == 1].mean() < 0.1


def test_fpin_plus_and_fpin_labels_leave_a_clean_rare_class_alone(fpin):
    path = write("t.csv", "x,y,label", rare(2400, gap=0.8))
    summary = run(**OWN_DATA, dataset=path, policy="fpin-plus")
    assert max(client.estimated_noise for client in summary.clients) < 0.03
    fpin("labels", "run", "--account", "client-00")
    rows = csv.DictReader(
        Path("run/nodes/_client-00/labels.csv").read_text("utf-8-sig").splitlines()
    )
    assert np.mean([float(row["chance_wrong"]) > 0.5 for row in rows if row["label"] == "1"]) < 0.2
