import numpy as np
import pytest

from fpin_core.base.errors import FpinError
from strategies import policy as seam

from support import call, flags, ledger, outcome, policy, practised, run, winners


def knowing(moves):
    """DivFL, once each client has returned the model with every parameter moved by so much."""
    learner, _ = practised()
    divfl, start = policy("divfl", learner), learner.weights()
    models = [{name: array + move for name, array in start.items()} for move in moves]
    divfl.weigh(1, start, [outcome(f"c{n}", weights=m).update for n, m in enumerate(models)])
    return divfl


def test_it_takes_the_most_typical_of_each_kind_of_client_that_it_can_pay():
    divfl = knowing([0, 0.1, 0.3, 5, 5.1, 5.3, 9, 9.1, 9.3])
    assert sorted(winners(divfl, call(2, [1] * 9))) == [1, 4, 7]
    assert sorted(winners(divfl, call(2, [1, 11, *[1] * 7]))) in ([0, 4, 7], [2, 4, 7])


def test_it_first_buys_a_gradient_from_everyone():
    run(policy="divfl")
    assert [len(ledger().awards(round)) for round in (1, 2)] == [8, 3]
    assert knowing([0, 1]).offer(call(2, [1] * 3)).trials == {"c2"}


def test_a_late_gradient_is_not_taken_for_a_small_one():
    divfl = knowing([1.0])
    start, step = divfl.setup.learner.weights(), divfl.settings.decay(30)
    late = {name: array + np.float32(step) for name, array in start.items()}
    divfl.weigh(30, start, [outcome("late", weights=late).update])
    assert divfl.arrays["late"] == pytest.approx(divfl.arrays["c0"], rel=1e-4)


def test_the_gradients_of_clients_that_left_count_towards_the_limit(monkeypatch):
    divfl = knowing([0, 1, 2, 3])
    monkeypatch.setattr(seam, "LARGEST_STATE", 3 * divfl.arrays["c0"].nbytes)
    with pytest.raises(FpinError, match="a model per client"):
        divfl.offer(call(2, [1]))


def test_an_account_can_have_any_name():
    divfl = policy("divfl")
    divfl.arrays = {name: np.ones(2) for name in ("file", "arr_0", "state", "_x", "a/b")}
    assert divfl.read(divfl.save())[1].keys() == divfl.arrays.keys()


@pytest.mark.parametrize("name", ["divfl", "rhfl"])
def test_models_too_large_to_keep_are_refused_before_any_award(fpin, monkeypatch, name):
    monkeypatch.setattr(seam, "LARGEST_STATE", 10**6)
    assert "a model per client" in fpin("run", "--out", "run", *flags(policy=name), fails=True)
    assert ledger().awards() == []
