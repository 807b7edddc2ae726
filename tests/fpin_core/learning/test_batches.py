"""Outputs are held a batch at a time, and give what they would give whole."""

import numpy as np
import pytest

from fpin_core.learning import learner as learning
from fpin_core.learning.batches import losses_of, suspects_in, tally_of
from fpin_core.learning.recipes import repair
from mechanism.metrics import Tally, auc

from nodes import Node, deploy
from support import ledger, practised, run


@pytest.fixture
def largest(monkeypatch):
    """Batches have 30 digits. The list has the number of samples in each call for outputs."""
    sizes, real = [], learning.Learner.logits
    monkeypatch.setattr(learning, "MOST_OUTPUTS", 300)
    monkeypatch.setattr(
        learning.Learner, "logits", lambda self, s: sizes.append(len(s)) or real(self, s)
    )
    return sizes


def test_scores_by_the_batch_are_those_of_the_whole(largest):
    learner, samples = practised()
    logits, labels = learner.logits(samples), samples.labels
    largest.clear()
    found, coarse = tally_of(learner, samples), Tally.of(logits, labels, coarse=True)
    assert (found.confusion, found.loss_sum) == (coarse.confusion, pytest.approx(coarse.loss_sum))
    assert auc(found) == pytest.approx(auc(coarse), abs=1e-4)
    assert auc(found) == pytest.approx(auc(Tally.of(logits, labels)), abs=1e-3)
    assert losses_of(learner, samples) == pytest.approx(
        learner.objective.losses(logits, labels), abs=1e-4
    )
    assert learner.score(samples) == (found.correct, pytest.approx(found.loss_sum))
    assert suspects_in(learner, samples)[1] == len(samples) - found.correct
    assert max(largest) <= 30


@pytest.mark.parametrize("most", [10, 10**6])
def test_labels_are_repaired_by_the_batch(largest, monkeypatch, most):
    monkeypatch.setattr(repair, "MOST_TARGETS", most)
    learner, clean = practised()
    wrong = np.arange(len(clean)) % 3 == 0
    noisy = clean.relabelled((clean.labels + wrong * (1 + np.arange(len(clean)) % 9)) % 10)
    targets = repair.Repair(learner, noisy, 2, 0).targets()
    assert targets.ndim == (1 if most == 10 else 2)
    assert ((targets if most == 10 else targets.argmax(axis=1)) == clean.labels).mean() > 0.85
    assert max(largest) <= 30


def test_no_part_of_a_run_takes_more_than_two_batches(largest):
    market = {"policy": "fpin-appraised", "model": "linear", "samples_per_client": 100, "rounds": 2}
    assert run(noise="none", **market).accuracy > 0.7
    assert max(largest) == 60  # the validation samples


def test_a_node_scores_the_model_by_the_batch_too(monkeypatch):
    market = {"policy": "fedavg", "model": "linear", "rounds": 1}
    deploy([Node(0)], **market)
    monkeypatch.setattr(learning, "MOST_OUTPUTS", 70)
    deploy([Node(0)], out="batched", **market)
    whole, batched = (ledger(out).last_round() for out in ("run", "batched"))
    assert (batched.accuracy, batched.loss) == (whole.accuracy, pytest.approx(whole.loss, 1e-5))
