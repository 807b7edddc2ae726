"""Our policies' promises, searched for counterexamples through the real policy and market."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpin_core.base.money import UNIT
from fpin_core.ledger.entries import AUCTION, SHARE, Bid, Measure
from strategies.policies.appraised.members import Member
from strategies.policies.appraised.prices import BY_QUALITY
from strategies.round.market import Market

from support import NO_MODEL, policy

SEEDS = st.integers(0, 10**6)
OURS = pytest.mark.parametrize("name", ["fpin-plus", "fpin-appraised"])
UNSENT = SimpleNamespace(roster=SimpleNamespace(want_proofs=False))
EMPTY = SimpleNamespace(payments=list, admissions=dict, counted_rows=dict, spent=int)


class Scene:
    """One round of a random market, in which a client's bid or noise can be changed."""

    def __init__(self, seed, pricing="", name="fpin-plus"):
        rng = np.random.default_rng(seed)
        count = rng.integers(2, 9)
        self.costs, self.noise = (
            rng.integers(1, 60, count) * UNIT // 10,
            rng.uniform(0, 0.95, count),
        )
        self.sizes = rng.integers(10, 100, count).tolist()
        budget = rng.choice([np.inf, round(rng.uniform(1, 60), 2)])
        market = {"pricing": pricing, "budget": budget, "winners": int(rng.integers(1, 5))}
        market["price"] = rng.choice([0, 0, 60])
        validation = 200 * (seed % 3 == 0)  # then fpin-plus's round 4 is a trial at a posted price
        self.policy = policy(name, NO_MODEL, NO_MODEL, **market, validation_samples=validation)
        self.turns = rng.integers(1, 6, count).tolist()
        self.appraised = (rng.random(count) < 0.7).tolist()
        self.round = int(rng.choice([4, 9]))
        self.market = Market(self.policy.settings, EMPTY, self.policy, UNSENT)

    def payments(self, client=0, bid=None, noise=None):
        bids, rates = self.costs.tolist(), self.noise.tolist()
        bids[client], rates[client] = bid or bids[client], rates[client] if noise is None else noise
        state, accounts = self.policy.state, [str(place) for place in range(len(bids))]
        if hasattr(state, "noise"):
            state.noise, state.novelty = (
                dict(zip(accounts, rates, strict=True)),
                dict.fromkeys(accounts, 1.0),
            )
        for place in np.flatnonzero(self.appraised) if hasattr(state, "members") else ():
            size, right = self.sizes[place], 1 - rates[place]
            known = {"quality": right**2, "turns": self.turns[place], "due": 3}
            known["going_rate"] = self.turns[place] / 50
            state.members[str(place)] = Member(rows=size, first_rows=size, **known)
        if hasattr(state, "times_selected"):  # or every client of fpin's would be on trial
            state.times_selected, state.largest_utility = dict.fromkeys(accounts, 2), 1.0
            state.utility_sums = dict(zip(accounts, (2 - 2 * self.noise).tolist(), strict=True))
        rows = zip(accounts, bids, self.sizes, strict=True)
        auction = self.market.clear(
            self.round, [Bid(self.round, *row, 0.0, 0, AUCTION) for row in rows]
        )
        by_worth = auction.awards * self.policy.by_worth  # a first job is sure of its posted price
        posted = [Measure(self.round, each.account, SHARE, 1 / BY_QUALITY) for each in by_worth]
        noise = {each.account: 1 + rates[int(each.account)] for each in auction.awards}
        return auction.prices(noise, posted)

    def profit(self, client, **changes):
        return (
            self.payments(client, **changes).get(str(client), self.costs[client])
            - self.costs[client]
        )

    def best_gain(self):
        return max(
            self.profit(client, bid=round(cost * markup)) - self.profit(client)
            for client, cost in enumerate(self.costs.tolist())
            for markup in (0.1, 0.5, 0.9, 1.05, 1.3, 2, 4)
        )


@OURS
@given(seed=SEEDS)
def test_no_bid_beats_the_truth(name, seed):
    assert Scene(seed, name=name).best_gain() <= 0


def test_the_same_search_finds_the_gain_under_the_flexible_price():
    assert sum(Scene(seed, "flexible").best_gain() > UNIT / 10 for seed in range(30)) >= 5


@pytest.mark.parametrize(
    ("name", "pricing"),
    [("fpin-plus", ""), ("fpin-appraised", ""), ("fpin", ""), ("fedavg", "flexible"), ("mcp", "")],
)
@given(seed=SEEDS)
def test_no_payment_is_below_its_bid_and_the_budget_is_never_passed(name, pricing, seed):
    scene = Scene(seed, pricing, name)
    paid = scene.payments()
    assert all(amount >= scene.costs[int(account)] for account, amount in paid.items())
    assert sum(paid.values()) <= scene.policy.settings.budget * UNIT + 0.5


@pytest.mark.parametrize(("name", "pricing"), [("fpin", ""), ("fedavg", "flexible")])
def test_that_search_meets_the_flexible_bonus(name, pricing):
    scenes = [Scene(seed, pricing, name) for seed in range(40)]
    assert sum(any(p > s.costs[int(a)] for a, p in s.payments().items()) for s in scenes) > 10


@given(seed=SEEDS)
def test_higher_quality_never_earns_less_in_a_round_of_fpin_plus(seed):
    scene = Scene(seed)
    for client in range(len(scene.costs)):
        profits = [scene.profit(client, noise=noise) for noise in (0.95, 0.7, 0.5, 0.3, 0.1, 0)]
        assert profits == sorted(profits)


@OURS
def test_the_markets_searched_are_not_empty(name):
    scenes = [Scene(seed, name=name) for seed in range(60)]
    assert sum(each.profit(0, noise=0) > each.profit(0, noise=0.7) for each in scenes) > 10


def test_a_trial_of_fpin_plus_takes_a_dear_client_and_reserves_nothing_for_one_that_declines():
    def auction(**changes):
        plus = policy("fpin-plus", validation_samples=200, **changes)
        bids = [Bid(4, name, bid * UNIT, 10, 0.0, 0, AUCTION) for name, bid in (("a", 2), ("b", 9))]
        return Market(plus.settings, EMPTY, plus, UNSENT).clear(4, bids)

    assert [award.account for award in auction().awards] == ["a", "b"]
    assert auction(trial_price=5, budget=15).terms.seats == 1
