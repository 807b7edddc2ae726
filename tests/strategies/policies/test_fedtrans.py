import numpy as np
import pytest
import torch

from strategies.policies.baselines.fedtrans_discriminator import OUTPUT_DECAY, RATE, Discriminator
from strategies.policies.baselines.fedtrans_inference import Beliefs, infer_clean

from support import examined, ledger, run, weak_votes


def planted(seed, rounds=12, clients=10):
    rng = np.random.default_rng(seed)
    clean = np.arange(clients) >= 3
    right = rng.random((rounds, clients)) < rng.uniform(0.7, 1, (rounds, 1))
    return np.where(right == clean, 1, -1) * (rng.random(right.shape) < 0.8), clean, rng


@pytest.mark.parametrize("seed", range(20))
def test_the_bound_never_falls_across_e_steps(seed):
    votes, _, rng = planted(seed)
    theta = rng.uniform(0.05, 0.95, 10)
    beliefs, bounds = Beliefs.given(rng.random(10), votes), []
    for _ in range(15):
        bounds.append(beliefs.bound(votes, theta))
        beliefs = beliefs.e_step(votes, theta)
    assert np.diff(bounds).min() > -1e-9
    assert bounds[-1] > bounds[0]


@pytest.mark.parametrize("seed", range(5))
def test_planted_clients_are_recovered(seed):
    votes, clean, rng = planted(seed, rounds=30)
    signs = np.where([True, False, *clean], 0.3, -0.3)
    inputs = np.outer(signs, rng.normal(0, 1, 5000)) + rng.normal(0, 1, (12, 5000))
    assert ((infer_clean(votes, Discriminator(inputs, {}, rng)) >= 0.5) == clean).all()


class Memorising:
    """A discriminator that knows nothing at first, and then repeats what it is told."""

    def __init__(self, rng):
        self.first = rng.uniform(0.4, 0.6, 20)

    def fit(self, clean):
        return self.first if clean is None else clean.clip(1e-6, 1 - 1e-6)


def test_weak_votes_are_never_read_as_lies():
    for seed in range(50):
        votes, clean, rng = weak_votes(seed)
        assert ((infer_clean(votes, Memorising(rng)) >= 0.5) == clean).mean() > 0.5


def test_the_discriminators_shortcut_is_plain_gradient_descent():
    rng = np.random.default_rng(0)
    inputs, clean = rng.normal(0, 1, (5, 300)), np.array([0.9, 0.2, 0.6])
    ours = Discriminator(inputs, {}, rng)
    plain = {
        k: torch.tensor(v, dtype=torch.float64, requires_grad=True)
        for k, v in ours.arrays().items()
    }
    ours.fit(clean)
    for _ in range(ours.steps):
        values = torch.tensor(inputs)
        for n in range(3):
            values = (values.relu() if n else values) @ plain[f"weight{n}"] + plain[f"bias{n}"]
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            values[:, 0], torch.tensor([1, 0, *clean])
        )
        loss = loss + OUTPUT_DECAY / 2 * plain["weight2"].square().sum()
        for each, slope in zip(
            plain.values(), torch.autograd.grad(loss, list(plain.values())), strict=True
        ):
            each.data -= RATE * slope
    for name, array in ours.arrays().items():
        assert array == pytest.approx(plain[name].detach().numpy(), abs=1e-6)


def test_in_a_run_it_leaves_out_noisy_models_and_still_pays_for_them():
    summary = run(
        policy="fedtrans", noise="label", clients=10, winners=8, rounds=10, samples_per_client=120
    )
    noise = {client.account: client.true_noise for client in summary.clients}
    late = [payment for payment in ledger().payments() if payment.round > 3]
    assert np.mean([payment.weight == 0 for payment in late if noise[payment.account] >= 0.5]) > 0.8
    assert np.mean([payment.weight > 0 for payment in late if noise[payment.account] == 0]) > 0.7
    assert all(payment.amount for payment in late)


def test_the_auxiliary_set_has_the_test_sets_mix_and_never_overlaps_the_test_set():
    federation = examined(policy="fedtrans")[1]
    taken, left = (np.bincount(each.labels) for each in (federation.validation, federation.test))
    assert taken.sum() == 200
    assert np.abs(taken - (taken + left) * 200 / 449).max() < 1
    assert not set(federation.validation.rows) & set(federation.test.rows)
