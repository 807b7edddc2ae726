from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mechanism import critical_prices, flexible_prices, personal_thetas, rank
from mechanism.pricing import PRICING_RULES, flexible_bounds
from mechanism.rivals import NO_RIVAL, find_rivals

CEILING = 20
round_numbers = st.integers(1, 12).map(Fraction) | st.integers(1, 99).map(lambda n: Fraction(n, 10))
any_numbers = st.integers(1000, 10**5).map(lambda n: Fraction(n, 10**4))
markets = st.sampled_from([round_numbers, any_numbers]).flatmap(
    lambda numbers: st.lists(st.tuples(numbers, numbers), min_size=1, max_size=9)
)
thetas = st.sampled_from([Fraction(1, 10), Fraction(1, 2), Fraction(1), Fraction(3)])
seats = st.integers(1, 9)


def ranked(market, winners):
    return rank(*np.array(market, dtype=float).T, winners, CEILING)


def algorithm_2(market, winners, theta):
    """The paper's loop, on exact fractions: each winner's payment."""
    order = sorted(range(len(market)), key=lambda i: -market[i][0] / market[i][1])
    payments = {}
    for k in order[:winners]:
        score, cost = market[k]
        critical = CEILING
        if len(order) > winners:
            critical = min(score * market[order[winners]][1] / market[order[winners]][0], CEILING)
        rivals = (market[j] for j in order if market[j][0] > score)
        rival = next((each for each in rivals if each[0] / each[1] < score / cost), None)
        if rival is None:
            payments[k] = critical
            continue
        steps = 0
        while rival[0] / (rival[1] + steps * theta) < score / (cost + steps * theta):
            price = score / rival[0] * (rival[1] + steps * theta) - steps * theta
            steps += 1
        payments[k] = min(price, critical)
    return payments


def flexible(scores, bids, winners, theta=0.5):
    ranking = rank(scores, bids, winners, 10)
    return dict(zip(ranking.winners.tolist(), flexible_prices(ranking, theta), strict=True))


@pytest.mark.parametrize(("bid", "pay"), [(1, 1.25), (2, 2.25), (2.4, 2.5), (3.9, 4.0)])
def test_the_first_worked_example(bid, pay):
    assert flexible([4, 8, 3, 2], [bid, 5, 3, 4], 2) == pytest.approx({0: pay, 1: 8.0})


@pytest.mark.parametrize(("bid", "pay"), [(1, 7 / 6), (2, 2.05), (3, 3.05)])
def test_the_second_worked_example(bid, pay):
    assert flexible([4, 6, 8, 2], [bid, 2, 6.1, 4], 2)[0] == pytest.approx(pay)


def test_a_quotient_that_is_exactly_whole_is_not_rounded_the_wrong_way():
    assert flexible([1, 5], [1, 7], 1) == pytest.approx({0: 1.4})


@given(markets, seats, thetas)
def test_the_closed_form_equals_the_papers_loop(market, winners, theta):
    ranking = ranked(market, winners)
    prices = dict(
        zip(ranking.winners.tolist(), flexible_prices(ranking, float(theta)), strict=True)
    )
    expected = {k: float(pay) for k, pay in algorithm_2(market, winners, theta).items()}
    assert prices == pytest.approx(expected, abs=1e-8)


def test_it_equals_the_loop_on_every_small_market_of_whole_numbers():
    for a, b, c, d in np.ndindex(6, 6, 6, 8):
        market = [(Fraction(a + 1), Fraction(b + 1)), (Fraction(c + 1), Fraction(d + 1))]
        [expected] = algorithm_2(market, 1, Fraction(1, 2)).values()
        assert flexible_prices(ranked(market, 1), 0.5)[0] == pytest.approx(float(expected))


@pytest.mark.parametrize("rule", PRICING_RULES)
@given(markets, seats, thetas)
def test_a_payment_lies_between_the_bid_and_the_critical_price(rule, market, winners, theta):
    ranking = ranked(market, winners)
    prices = PRICING_RULES[rule].price(ranking, float(theta))
    assert (ranking.bids[ranking.winners] <= prices).all()
    assert (prices <= critical_prices(ranking)).all()
    assert (prices <= CEILING).all()


@given(markets, seats, thetas, st.floats(1e-6, 1))
def test_the_reservation_covers_any_smaller_theta(market, winners, theta, share):
    ranking = ranked(market, winners)
    bounds = flexible_bounds(ranking, float(theta))
    assert (flexible_prices(ranking, float(theta) * share) <= bounds + 1e-8).all()


@given(markets, seats, st.floats(0.1, 0.99))
def test_lowering_a_winners_bid_keeps_it_a_winner(market, winners, cut):
    for k in ranked(market, winners).winners:
        cheaper = [(score, bid * cut if i == k else bid) for i, (score, bid) in enumerate(market)]
        assert k in ranked(cheaper, winners).winners


@given(markets, seats)
def test_the_critical_price_is_where_winning_ends(market, winners):
    ranking = ranked(market, winners)
    for k, price in zip(ranking.winners, critical_prices(ranking), strict=True):
        for factor, wins in ((0.999, True), (1.001, False)):
            moved = [(s, price * factor if i == k else b) for i, (s, b) in enumerate(market)]
            assert (k in ranked(moved, winners).winners) == wins


@pytest.mark.parametrize("whole", [False, True])
def test_rivals_in_a_large_market_are_those_that_a_full_sort_finds(whole):
    rng = np.random.default_rng(0)
    scores, bids = rng.integers(1, 40, (2, 20_000)) if whole else rng.uniform(1, 10, (2, 20_000))
    ranking = rank(scores, bids, 60, 100)
    order, ratios = np.argsort(-ranking.ratios, kind="stable"), ranking.ratios
    for k, rival in zip(ranking.winners, find_rivals(ranking), strict=True):
        fitting = order[(ratios[order] < ratios[k]) & (scores[order] > scores[k])]
        assert rival == (fitting[0] if len(fitting) else NO_RIVAL)


def test_a_bid_above_the_ceiling_neither_wins_nor_sets_a_price():
    ranking = rank([1, 100], [1, 11], 2, 10)
    assert ranking.winners.tolist() == [0]
    assert flexible_prices(ranking, 0.5).tolist() == [10]


def test_a_tie_on_paper_goes_to_the_earlier_bidder():
    assert rank([0.3, 3], [0.1, 1], 1, 10).winners.tolist() == [0]


def test_the_cleanest_winner_gets_the_whole_theta():
    assert personal_thetas(0.5, [2, 1, 4]).tolist() == [0.25, 0.5, 0.125]


@pytest.mark.parametrize(
    ("scores", "bids"), [([1], [0]), ([-1], [1]), ([np.nan], [1]), ([1, 2], [1])]
)
def test_meaningless_markets_are_refused(scores, bids):
    with pytest.raises(ValueError, match="must be"):
        rank(scores, bids, 1, 10)
