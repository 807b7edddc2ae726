import math

import numpy as np
import pytest
from scipy.stats import spearmanr

from fpin_core.learning.noise_rate import fit_noise
from mechanism import bandit_scores, flag_noisy, noise_scores, quality, regret, utilities
from mechanism.labels import best_sharpness, losses
from mechanism.ranks import rank_correlation

from support import classes


def test_the_noise_score_and_the_utility_follow_the_papers_equations():
    noise = noise_scores([0.5, 0.0], [8.0, 8.0])
    assert noise[0] == 4
    assert utilities([12, 12], noise)[0] == 3
    assert np.isfinite(utilities([12, 12], noise)).all()


def test_the_bandit_score_follows_equation_13():
    scores = bandit_scores([2, 2], [1, 4], round=5, winners=3, smallest_bid=0.5, largest_utility=3)
    bonus = 3.5 / 0.5 * math.sqrt(4 * math.log(5))
    assert scores == pytest.approx([2 + bonus, 2 + bonus / 2])


def test_regret_is_against_the_best_fixed_set():
    assert regret([[1, 3], [5, 1]], [[1, 0], [0, 1]], 1).tolist() == [2, 4]


def test_a_higher_beta_flags_fewer():
    assert [flag_noisy([1, 1, 1, 5, 9], beta).sum() for beta in (0, 1, 2)] == [2, 1, 0]


def test_the_rank_correlation_is_spearmans_with_ties():
    first, second = np.random.default_rng(0).integers(0, 5, (2, 30))
    assert rank_correlation(first, second) == pytest.approx(spearmanr(first, second)[0])
    assert math.isnan(rank_correlation([1, 1], [1, 2]))


def noisy_client(rate, timidity=1.0, classes=range(10)):
    rng = np.random.default_rng(0)
    true = rng.choice(classes, 1000)
    logits = (rng.normal(0, 1, (1000, 10)) + 2.5 * np.eye(10)[true]) * timidity
    flipped = rng.random(1000) < rate
    return logits, np.where(flipped, (true + rng.integers(1, 10, 1000)) % 10, true), true


@pytest.mark.parametrize("rate", [0, 0.2, 0.5, 0.85])
@pytest.mark.parametrize(("timidity", "classes"), [(1, range(10)), (0.1, range(10)), (1, [2, 7])])
def test_the_noise_rate_is_found_despite_a_timid_model_or_skewed_classes(rate, timidity, classes):
    logits, labels, _ = noisy_client(rate, timidity, classes)
    assert fit_noise(logits, labels).rate == pytest.approx(rate, abs=0.07)


@pytest.mark.parametrize("rate", [0, 0.5, 0.9])
@pytest.mark.parametrize("timidity", [-1, 1e-4, 0.1, 1, 100])
def test_no_sharpness_in_range_gives_a_lower_loss_than_the_best(rate, timidity):
    logits, labels, _ = noisy_client(rate, timidity)
    least = min(losses(each * logits, labels).mean() for each in np.geomspace(1 / 16, 64, 61))
    assert losses(best_sharpness(logits, labels) * logits, labels).mean() == least


def test_repaired_labels_beat_both_the_stored_ones_and_the_model():
    logits, labels, true = noisy_client(0.3)
    repaired = (fit_noise(logits, labels).posteriors.argmax(axis=1) == true).mean()
    assert repaired > max((labels == true).mean(), (logits.argmax(axis=1) == true).mean()) + 0.05


def test_the_most_doubtful_labels_are_wrong_and_get_another_suggestion():
    logits, labels, true = noisy_client(0.3)
    found = classes(logits.shape[1]).suspects(logits, labels)
    assert (labels != true)[np.argsort(-found.chances)[:100]].mean() > 0.95
    assert (found.suggestions != labels).all()


def test_a_client_that_only_echoes_the_model_has_no_novelty():
    found = quality.novelties(
        np.array([160, 170, 250, 0]), np.full(4, 400), np.array([0, 0, 0.4, 0])
    )
    assert found.tolist() == [1, 1, 1, 0]
