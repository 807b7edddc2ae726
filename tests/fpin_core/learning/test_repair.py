"""What a winner of fpin-plus trains towards."""

import numpy as np

from fpin_core.learning.recipes.repair import Repair

from support import practised


def test_a_good_model_overrules_wrong_labels():
    learner, clean = practised()
    wrong = np.arange(len(clean)) % 3 == 0
    shifts = np.random.default_rng(0).integers(1, 10, len(clean))
    noisy = clean.relabelled((clean.labels + wrong * shifts) % 10)
    targets = Repair(learner, noisy, 5, 0).targets()
    assert (targets.argmax(axis=1) == clean.labels)[wrong].mean() > 0.6


def test_a_useless_model_does_not_teach_itself():
    learner, clean = practised()
    learner.fit(clean, (clean.labels + 1) % 10, 1, 0, epochs=30)
    targets = Repair(learner, clean, 5, 0).targets()
    assert targets[np.arange(len(clean)), clean.labels].mean() > 0.9
    assert np.allclose(targets.sum(axis=1), 1)
