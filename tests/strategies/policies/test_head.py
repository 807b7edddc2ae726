"""fpin-appraised's steps for a linear head."""

import numpy as np
import pytest
from torch import nn

from fpin_core.learning.features import head_of
from fpin_core.learning.models import linear, mlp
from mechanism.whitening import Whitener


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
