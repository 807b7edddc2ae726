import numpy as np
import pytest

from client_app.simulation.behaviours import behaviour_of
from client_app.simulation.world import World
from fpin_core.base.errors import FpinError
from fpin_core.base.money import UNIT
from fpin_core.ledger.entries import Receipt

from support import examined, ledger, points, problems, run, small, write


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


def mistaken(**changes):
    """A table in which every third label is wrong."""
    rows = [(x, y, true, true if n % 3 else 1 - true) for n, (x, y, true) in enumerate(points(900))]
    table = write("t.csv", "x,y,truth,label", rows)
    return {"dataset": table, "true_label_column": "truth", "noise": "given", **changes}


def test_given_mistakes_are_dealt_out_at_each_clients_rate_and_none_is_made_up():
    world = World(small(**mistaken(partition="dirichlet")))
    dealt = np.concatenate(world.positions)
    assert len(set(dealt)) == len(dealt) == 8 * 30
    for client, rate in enumerate(world.rates):
        labels = (shard := world.shard(client)).samples.labels
        assert np.array_equal(labels, world.train.labels[world.positions[client]])
        assert shard.noise_rate(labels) == round(30 * rate) / 30


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"true_label_column": "", "ignore_columns": "truth"}, "needs a true-label-column"),
        ({"noise_min": 0.9, "samples_per_client": 150}, "with wrong labels, and the data has"),
    ],
)
def test_given_mistakes_that_cannot_be_dealt_out_get_a_message(changes, message):
    assert message in problems(examined(**mistaken(**changes))[0])


def test_only_the_cleanest_half_bid_for_the_reference_and_no_policy_is_told():
    summary = run(policy="fedavg", reference="cleanest")
    ranked = sorted(summary.clients, key=lambda client: client.true_noise)
    assert {bid.account for bid in ledger().bids(1)} == {each.account for each in ranked[:4]}
    assert small(reference="cleanest").without_truth().reference == ""


def test_under_the_posters_noise_the_cleanest_are_all_of_the_clean():
    world = World(small(noise="hybrid", clients=10, reference="cleanest"))
    assert world.bidders.tolist() == (world.rates == 0).tolist()


@pytest.mark.parametrize("noise", ["given", "symmetric"])
def test_the_noise_free_reference_has_the_same_samples_with_their_true_labels(noise):
    noisy, free = (World(small(**mistaken(noise=noise, reference=r))) for r in ("", "noise-free"))
    before, after = noisy.shard(0), free.shard(0)
    assert np.array_equal(before.samples.rows, after.samples.rows)
    assert before.noise_rate(before.samples.labels) > 0 == before.noise_rate(after.samples.labels)


def test_every_policy_meets_the_same_clients():
    first, second, other = (
        World(small(policy=p, seed=s)) for p, s in (("fpin", 1), ("oort", 1), ("fpin", 2))
    )
    assert first.costs == second.costs != other.costs
    assert np.array_equal(first.shard(3).samples.labels, second.shard(3).samples.labels)


def test_too_little_data_is_refused():
    with pytest.raises(FpinError, match="need more than the 1348 training samples"):
        World(small(samples_per_client=1000)).check()


def behaviour(behaviour, **changes):
    world = World(small(behaviour=behaviour, behaviour_share=1, cost_min=2, cost_max=2, **changes))
    return behaviour_of(world, 0), world.shard(0)


def test_overbidders_bid_as_they_are_named():
    assert behaviour("markup", markup=1.5)[0].bid(list) == 3 * UNIT
    assert behaviour("shadow")[0].bid(list) == 2 * UNIT
    assert (
        behaviour("shadow")[0].bid(lambda: [Receipt(1, 1, 2 * UNIT, 5 * UNIT, None)]) == 4.95 * UNIT
    )


@pytest.mark.parametrize(("cost", "noise"), [(0.01, 0.2), (50, 0.4)])
def test_a_client_cleans_half_of_its_wrong_labels_only_when_that_pays(cost, noise):
    cleaner, shard = behaviour("clean", cleaning_cost=cost, noise_mean=0.4, noise_std=0)
    assert shard.noise_rate(cleaner.stored_labels(shard, 1)) == 0.4
    assert shard.noise_rate(cleaner.stored_labels(shard, 10)) == noise
