"""What is particular to each of the FPIN paper's policies."""

import numpy as np
import pytest

from client_app.simulation.world import World
from mechanism import bandit_scores

from support import call, flags, ledger, outcome, policy, run, small, winners


def test_fpin_scores_mean_utility_with_the_extremes_so_far():
    fpin = policy("fpin")
    fpin.learn(call(1, [0.5, 2]), [outcome("c0", utility=6), outcome("c1", utility=1)])
    fpin.learn(call(2, [3, 2]), [outcome("c0", utility=2)])
    offer = fpin.offer(call(3, [3, 2, 1]))
    expected = bandit_scores(
        [4, 1], [2, 1], round=3, winners=3, smallest_bid=0.5, largest_utility=6
    )
    assert offer.scores[:2] == pytest.approx(expected)
    assert offer.trials == {"c2"}


def test_fedavg_ignores_bids_and_pays_them():
    run("cheap", policy="fedavg")
    run("dear", policy="fedavg", behaviour="markup", behaviour_share=0.5, markup=2)
    assert [a[:2] for a in ledger("cheap").awards()] == [a[:2] for a in ledger("dear").awards()]
    assert [p.amount for p in ledger("dear").payments()] == [a.bid for a in ledger("dear").awards()]


def test_mcp_takes_the_lowest_bids():
    run(policy="mcp")
    assert sorted(award.bid for award in ledger().awards(3)) == sorted(World(small()).costs)[:3]


def test_clp_takes_the_lowest_products_of_loss_and_bid_after_a_trial():
    clp = policy("clp", winners=2)
    assert clp.offer(call(1, [1, 1, 4])).trials == {"c0", "c1", "c2"}
    clp.learn(call(1, [1, 1, 4]), [outcome(f"c{n}", loss) for n, loss in enumerate([3, 1, 0.5])])
    assert winners(clp, call(2, [1, 1, 4])) == [1, 2]


def test_oort_explores_the_unseen_and_then_prefers_high_losses():
    oort, bids = policy("oort", rounds=150), [1] * 8
    oort.learn(call(1, bids), [outcome(f"c{n}", loss=100 if n < 3 else 1) for n in range(5)])
    assert set(winners(oort, call(2, bids))) == {5, 6, 7}
    oort.learn(call(1, bids), [outcome(f"c{n}", loss=1) for n in range(5, 8)])
    picks = np.bincount([n for round in range(3, 103) for n in winners(oort, call(round, bids))])
    assert picks[:3].min() > 1.4 * picks[3:].max()
    assert oort.worth(["c0", "c4"], 9) == pytest.approx(np.array([1, 0]) + np.sqrt(0.1 * np.log(9)))


def test_fncl_weighs_each_layer_by_its_distance_and_penalises_the_outlier():
    fncl, start = policy("fncl", rounds=10), {"a": np.zeros(1), "b": np.zeros(1)}
    moves = [(0, 1), (1, 0), (0, 1), (1, 0), (9, 9)]
    models = [{"a": np.array([a]), "b": np.array([b])} for a, b in moves]
    updates = [outcome(f"c{n}", weights=model).update for n, model in enumerate(models)]
    early, late = fncl.weigh(1, start, updates), fncl.weigh(5, start, updates)
    assert early[0]["a"] == pytest.approx(2 * early[0]["b"]) == pytest.approx(100 * early[4]["a"])
    assert late[0]["a"] == pytest.approx(500 * late[4]["a"])
    assert [fncl.recipe(*case) for case in ((2, "c4"), (5, "c4"), (5, "c0"))] == [
        "plain",
        "pseudo-label",
        "plain",
    ]


def test_a_policy_of_ones_own_runs_and_never_sees_the_simulated_truth(fpin, tmp_path):
    (tmp_path / "nosy.py").write_text(
        "from strategies import Offer, Policy\n"
        "class Nosy(Policy):\n"
        "    def offer(self, call):\n"
        "        cost = self.setup.learner.settings.cost_max\n"
        "        return Offer(call.bids * 0 + self.settings.noise_mean + cost)\n"
        "class Broken(Policy):\n"
        "    def offer(self, call):\n"
        "        return Offer([1])\n"
    )
    fpin("run", "--out", "run", *flags(policy="nosy:Nosy", noise_mean=0.9, cost_max=3))
    assert {bid.score for bid in ledger().bids(1)} == {0.3 + 5}
    assert "finite score" in fpin("run", "--out", "bad", *flags(policy="nosy:Broken"), fails=True)
