import numpy as np
import pytest

from fpin_core.learning.recipes.robust_fl import RobustFl
from strategies.policies.baselines.robust_fl import aligned

from support import flags, policy, practised


def trained(learner, samples, start, centroids, forget=0.0, warmth=0.0):
    learner.load(start)
    notes = {"centroids": centroids, "forget": np.array(forget), "warmth": np.array(warmth)}
    RobustFl(learner, samples, 1, 0, notes).train()
    return notes["centroids"]


def test_forgetting_large_losses_or_asking_the_centroids_each_keep_wrong_labels_out():
    learner, clean = practised(local_epochs=10)
    start, blank = learner.weights(), policy("robust-fl", learner).arrays["centroids"]
    centroids = trained(learner, clean, start, blank)
    noisy, correct = clean.relabelled((clean.labels + (np.arange(100) < 40)) % 10), []
    for defence in ({}, {"forget": 0.4}, {"warmth": 1.0}):
        trained(learner, noisy, start, centroids, **defence)
        correct.append(learner.score(clean)[0])
    assert correct[0] + 10 < min(correct[1:])


def test_a_centroid_counts_as_much_as_it_agrees_with_the_shared_one():
    shared = np.array([[1.0, 0], [0, 0], [0, 1]])
    sent = np.array([[[2.0, 0], [4, 2], [0, -1]], [[0, 9], [0, 0], [0, 0]]])
    assert aligned(shared, sent) == pytest.approx(np.array([[2, 0], [4, 2], [0, 1]]))


def test_its_schedules_are_the_sources_at_the_sources_length():
    robust = policy("robust-fl", practised()[0], rounds=1000)
    notes = [robust.notes(round, "c0") for round in (1, 6, 51, 101)]
    assert [each["forget"] for each in notes] == pytest.approx([0, 0.1, 0.2, 0.2])
    assert [each["warmth"] for each in notes] == pytest.approx([0, 0.05, 0.5, 1])


def test_a_short_run_does_not_shorten_the_warm_up():
    robust = policy("robust-fl", practised()[0], rounds=40)
    assert robust.notes(40, "c0")["warmth"] == pytest.approx(0.39)
    robust.warm_up = 0.1
    assert robust.notes(5, "c0")["warmth"] == 1


def test_a_model_with_no_linear_layer_is_refused(fpin, tmp_path):
    (tmp_path / "headless.py").write_text(
        "from torch import nn\n"
        "from fpin import Task\n"
        "class Headless(Task):\n"
        "    def build_model(self, schema):\n"
        "        return nn.Sequential(nn.Conv2d(1, 10, 8), nn.Flatten())\n"
    )
    options = flags(policy="robust-fl", task="headless:Headless")
    assert "nn.Linear" in fpin("run", "--out", "run", *options, fails=True)
