import numpy as np
import pytest

from fpin_core.learning.recipes.fedcorr import FedCorr, local_dimension
from fpin_core.learning.weights import squared_distance
from strategies.policies.baselines.fedcorr import Schedule, schedule_for

from support import call, outcome, policy, practised, winners


def test_at_the_sources_length_the_schedule_is_the_sources():
    assert schedule_for(100, 1450, 1, 10) == Schedule(seats=1, sweep=100, ends=(500, 1000))
    assert schedule_for(40, 40, 1, 8) == Schedule(seats=6, sweep=7, ends=(14, 28))
    assert schedule_for(40, 2, 1, 8) == Schedule(seats=8, sweep=5, ends=(5, 5))


@pytest.mark.parametrize("dimension", [1, 3, 6])
def test_the_local_dimension_of_a_flat_cloud_is_its_own(dimension):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(10, dimension)))[0]
    points = rng.normal(size=(1500, dimension)) @ axes.T
    assert local_dimension(points) == pytest.approx(dimension, rel=0.2)


def test_it_sweeps_through_everyone_then_rests_the_noisy_then_takes_them_back():
    fedcorr, bids, picks = policy("fedcorr", rounds=60, winners=4), [1] * 8, {}
    for round in range(1, 61):
        picks[round] = winners(fedcorr, call(round, bids))
        answers = [
            outcome(f"c{n}", dimension=(5 if n < 3 else 2) + n / 100, noise=0.4)
            for n in picks[round]
        ]
        fedcorr.learn(call(round, bids), answers)
    assert fedcorr.state.schedule == Schedule(seats=2, sweep=4, ends=(20, 41))
    assert sorted(n for round in range(5, 9) for n in picks[round]) == list(range(8))
    assert fedcorr.estimated_noise() == {f"c{n}": 0.4 * (n < 3) for n in range(8)}
    assert {n for round in range(21, 42) for n in picks[round]} == {3, 4, 5, 6, 7}
    assert {n for round in range(42, 61) for n in picks[round]} == set(range(8))


def trained(learner, samples, start, stage, noise, memory):
    learner.load(start)
    notes = {"stage": np.array(stage), "noise": np.array(noise), "dimension": np.array(0.0)}
    FedCorr(learner, samples, 1, 0, notes, memory).train()
    return notes


def test_a_noisy_client_relabels_half_of_its_suspects_and_at_last_all_that_the_model_is_sure_of():
    learner, clean = practised()
    start, memory = learner.weights(), {}
    noisy = clean.relabelled((clean.labels + (np.arange(100) < 40)) % 10)
    notes = trained(learner, noisy, start, 1, 0.0, memory)
    assert notes["noise"] == pytest.approx(0.4, abs=0.2)
    assert notes["dimension"] > 0
    wrong = []
    for stage in (2, 2, 3):
        trained(learner, noisy, start, stage, 0.4, memory)
        wrong.append((memory["labels"] != clean.labels).sum())
    assert 20 <= wrong[0] == wrong[1] < 40
    assert wrong[2] < wrong[1]


def test_a_noisy_client_is_held_near_the_global_model_in_the_first_stage_alone():
    learner, samples = practised()
    start, moves = learner.weights(), {}
    for case in [(1, 0.0), (1, 0.3), (3, 0.3)]:
        trained(learner, samples, start, *case, {})
        moves[case] = squared_distance(start, learner.weights(), learner.trainable)
    assert 2 * moves[1, 0.3] < moves[1, 0.0] == moves[3, 0.3]
