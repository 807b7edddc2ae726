import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from mechanism import deliveries, mistakes
from mechanism.appraisal import appraise, votes_of
from mechanism.labels import softmax
from mechanism.ranks import auc

from support import classes


def model(classes=5, count=400, lift=2.0, shifted=0.0, seed=0):
    """Labels, and logits of which the share `shifted` of the lift goes to the next class."""
    labels, eye = np.arange(count) % classes, np.eye(classes)
    signal = (1 - shifted) * eye[labels] + shifted * eye[(labels + 1) % classes]
    return labels, lift * signal + np.random.default_rng(seed).normal(0, 1, signal.shape)


def test_the_appraisal_falls_with_noise_of_either_kind():
    for models in (
        [model(lift=lift) for lift in (3, 2, 1, 0)],
        [model(lift=3, shifted=share) for share in (0, 0.3, 0.6, 1)],
    ):
        values = [appraise(logits, labels) for labels, logits in models]
        assert values == sorted(values, reverse=True)
        assert values[0] > 0.7
        assert values[-1] < 0.1


def test_neither_scale_nor_favourite_classes_change_it():
    labels, logits = model()
    changed = 100 * logits + np.array([500, 0, 0, -70, 0])
    assert appraise(changed, labels) == pytest.approx(appraise(logits, labels))
    assert appraise(0 * logits, labels) == 0


def test_the_auc_is_scikit_learns():
    rng = np.random.default_rng(0)
    scores, positive = rng.integers(0, 5, 50).astype(float), rng.random(50) < 0.3
    assert auc(scores, positive) == pytest.approx(roc_auc_score(positive, scores))


def test_a_shared_confusion_is_found_and_repaired_only_where_labels_follow_it():
    labels, confused = model(lift=3, shifted=0.5)
    usual = mistakes.mistaken_for(mistakes.confusion(votes_of(confused), labels))
    assert usual.tolist() == [1, 2, 3, 4, 0]
    chances, wrong = softmax(2 * model()[1]), np.random.default_rng(1).random(400) < 0.4
    repaired = mistakes.probable_classes(chances, (labels + wrong) % 5, usual)
    assert (repaired.argmax(axis=1) == labels).mean() > 0.85
    assert mistakes.probable_classes(chances, labels, usual) is None


def test_outputs_are_remapped_only_if_that_helps_on_unseen_samples():
    labels, logits = model(count=200, lift=4, shifted=0.7)
    matrix, _ = mistakes.remap(logits, labels)
    labels, logits = model(lift=4, shifted=0.7, seed=1)
    assert (logits.argmax(axis=1) == labels).mean() < 0.2
    assert ((logits @ matrix).argmax(axis=1) == labels).mean() > 0.7
    for seed in range(10):
        labels, logits = model(classes=40, count=200, seed=seed)
        assert mistakes.remap(logits, labels) is None


@pytest.mark.parametrize("shape", [(64, 300), (2, 384), (77, 384), (10, 64)])
def test_noise_does_not_pass_for_training_and_a_gradient_of_any_size_does(shape):
    rng = np.random.default_rng(0)
    assert not any(deliveries.looks_trained([rng.normal(0, 1, shape)]) for _ in range(50))
    assert not deliveries.looks_trained([np.zeros(shape)])
    errors = np.eye(shape[0])[rng.integers(0, shape[0], 500)] - 1 / shape[0]
    inputs = rng.normal(0, 1, (500, shape[1])) / np.arange(1, shape[1] + 1)
    assert deliveries.looks_trained([1e-9 * errors.T @ inputs])


def test_making_a_model_timid_is_no_harm_and_turning_it_round_is():
    labels, before = model()
    better = model(lift=3)[1]
    errors = classes(before.shape[1]).errors(before, labels)
    assert abs(deliveries.gain(-0.5 * before, errors)) < 1
    assert deliveries.gain(better - before, errors) > 4
    assert deliveries.gain(before - better, errors) < -4
