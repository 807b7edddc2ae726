"""How fpin-plus makes the next model. Its market is in test_guarantees.py."""

import pytest

from support import outcome, policy, practised


def test_a_frequent_winner_counts_for_less_until_it_has_rested():
    plus, often, once = policy("fpin-plus"), outcome("often").update, outcome("once").update
    for round in range(1, 100):
        plus.weigh(round, {}, [often])
    tired, fresh = plus.weigh(100, {}, [often, once])
    assert fresh / tired == pytest.approx(10**0.5, rel=0.01)
    for round in range(101, 200):
        plus.weigh(round, {}, [outcome("other").update])
    assert plus.weigh(200, {}, [often]) == pytest.approx([fresh], rel=0.01)


@pytest.mark.parametrize(
    ("changes", "carried"),
    [({"local_epochs": 2}, 0.81), ({"local_epochs": 200}, 0), ({"momentum": 0}, 0)],
)
def test_the_server_carries_on_the_momentum_that_a_short_round_drops(changes, carried):
    learner, _ = practised(**changes)
    plus, model = policy("fpin-plus", learner, **changes), learner.weights()
    start, updates = model, [outcome("c0").update]
    for _ in range(2):
        model = plus.refine(model, {name: array + 1 for name, array in model.items()}, updates)
    assert model["0.weight"] == pytest.approx(start["0.weight"] + 2 + carried, abs=1e-5)
    assert model["1.running_var"] == pytest.approx(start["1.running_var"] + 2)
