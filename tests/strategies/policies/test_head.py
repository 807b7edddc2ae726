"""fpin-appraised's steps for a linear head."""

import numpy as np
import pytest
from torch import nn

from fpin_core.learning.features import head_of
from fpin_core.learning.models import linear, mlp
from mechanism.whitening import Whitener
from strategies.policies.appraised import policy

from support import books, ledger, run

HEAD = {"policy": "fpin-appraised", "model": "linear", "patience": 0, "alternatives": "none"}
MANY = HEAD | {"clients": 24, "winners": 6, "samples_per_client": 0}


def test_a_head_is_a_last_layer_that_alone_trains():
    deep = mlp(4, 3)
    assert (head_of(linear(4, 3)), head_of(deep), head_of(nn.Conv1d(1, 1, 1))) == (
        "1.weight",
        "",
        "",
    )
    deep[:-1].requires_grad_(False)
    assert head_of(deep) == "5.weight"


@pytest.mark.parametrize("count", [10, 5000])
def test_whitening_damps_the_direction_in_which_inputs_vary_most(count):
    inputs = np.random.default_rng(0).normal(size=(count, 20)) * [10, *[1] * 19]
    gains = np.linalg.norm(Whitener.of(inputs)(np.eye(20)), axis=1)
    assert gains[0] < 0.5
    assert 1 < gains[1:].min() <= gains.max() < 2.1


def test_blank_inputs_give_a_finite_change():
    assert np.isfinite(Whitener.of(np.zeros((5, 8)))(np.ones((2, 8)))).all()


def test_many_sites_learn_faster_and_a_resumed_run_takes_the_same_steps(monkeypatch):
    quick = run(rounds=5, **MANY)
    run("resumed", rounds=3, **MANY)
    run("resumed", resume=True, rounds=5, **MANY)
    assert books("resumed") == books()
    monkeypatch.setattr(policy, "FEW_SITES", 100)
    assert quick.metrics.loss < 0.95 * run("plain", rounds=5, **MANY).metrics.loss


def test_few_sites_get_the_plain_average(monkeypatch):
    run(rounds=3, **HEAD)
    monkeypatch.setattr(policy.Head, "of", lambda _: None)
    run("plain", rounds=3, **HEAD)
    assert books("plain") == books()


def test_a_tiny_sites_nearly_repeated_work_is_still_paid():
    run(rounds=20, seed=100, **MANY | {"clients": 40, "winners": 8})
    novelties = [each.value for each in ledger().measures() if each.name == "novelty"]
    assert min(novelties) < 1e-3
    assert not [each for each in ledger().payments() if each.round > 1 and each.failure]
