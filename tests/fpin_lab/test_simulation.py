import numpy as np
import pytest

from fpin.base.errors import FpinError
from fpin.base.money import UNIT
from fpin.ledger.entries import Receipt
from fpin_lab.simulation.behaviours import behaviour_of
from fpin_lab.simulation.world import World

from support import small


@pytest.mark.parametrize("partition", ["iid", "dirichlet", "dirichlet-uneven"])
@pytest.mark.parametrize("alpha", [1e-9, 0.001, 0.5, 1e9])
def test_no_sample_is_dealt_twice_or_lost_whatever_the_alpha(partition, alpha):
    world = World(small(partition=partition, dirichlet_alpha=alpha, samples_per_client=160))
    dealt, sizes = np.concatenate(world.positions), set(map(len, world.positions))
    assert len(set(dealt)) == len(dealt) == 8 * 160
    assert (sizes == {160}) == (partition != "dirichlet-uneven")
    assert not set(world.train.rows) & set(world.test.rows)


def test_a_small_alpha_skews_the_classes():
    def top_share(alpha):
        world = World(small(partition="dirichlet", dirichlet_alpha=alpha))
        return np.mean([np.bincount(world.shard(n).true_labels).max() / 30 for n in range(8)])

    assert top_share(0.01) > 0.8 > 0.3 > top_share(100)


@pytest.mark.parametrize("noise", ["symmetric", "pair"])
def test_a_flipped_label_always_differs_from_the_true_one(noise):
    shard = World(small(noise=noise, noise_mean=1, noise_std=0, samples_per_client=160)).shard(0)
    assert (shard.samples.labels != shard.true_labels).all()


def test_rates_follow_the_truncated_normal():
    rates = World(small(clients=1300, samples_per_client=1)).rates
    assert 0 < rates.min() < 0.01 < 0.98 < rates.max() < 1
    assert rates.mean() == pytest.approx(0.431, abs=0.02)


@pytest.mark.parametrize(
    ("noise", "labels", "images"), [("label", 1, 1), ("image", 0, 1), ("hybrid", 1, 1)]
)
def test_the_posters_noise_spoils_the_chosen_share_of_clients(noise, labels, images):
    world = World(small(noise=noise, clients=10, noisy_share=0.3, samples_per_client=120))
    assert np.count_nonzero(world.rates) == 3
    for client, rate in enumerate(world.rates):
        shard, clean = world.shard(client), world.train.take(world.positions[client])
        changed = (shard.samples.read() != clean.read()).any(axis=(1, 2, 3))
        flipped = shard.samples.labels != clean.labels
        assert (flipped.any(), changed.any()) == (rate and labels, rate and images)
        assert (
            (flipped | changed).mean()
            == pytest.approx(rate)
            == shard.noise_rate(shard.samples.labels)
        )


def test_every_policy_meets_the_same_clients():
    first, second, other = (
        World(small(policy=p, seed=s)) for p, s in (("fpin", 1), ("oort", 1), ("fpin", 2))
    )
    assert first.costs == second.costs != other.costs
    assert np.array_equal(first.shard(3).samples.labels, second.shard(3).samples.labels)


def test_too_little_data_is_refused():
    with pytest.raises(FpinError, match="need more than the 1348 training samples"):
        World(small(samples_per_client=1000)).check()


def conduct(behaviour, **changes):
    world = World(small(behaviour=behaviour, behaviour_share=1, cost_min=2, cost_max=2, **changes))
    return behaviour_of(world, 0), world.shard(0)


def test_overbidders_bid_as_they_are_named():
    assert conduct("markup", markup=1.5)[0].bid(list) == 3 * UNIT
    assert conduct("shadow")[0].bid(list) == 2 * UNIT
    assert (
        conduct("shadow")[0].bid(lambda: [Receipt(1, 1, 2 * UNIT, 5 * UNIT, None)]) == 4.95 * UNIT
    )


@pytest.mark.parametrize(("cost", "noise"), [(0.01, 0.2), (50, 0.4)])
def test_a_client_cleans_half_of_its_wrong_labels_only_when_that_pays(cost, noise):
    cleaner, shard = conduct("clean", cleaning_cost=cost, noise_mean=0.4, noise_std=0)
    assert shard.noise_rate(cleaner.stored_labels(shard, 1)) == 0.4
    assert shard.noise_rate(cleaner.stored_labels(shard, 10)) == noise
