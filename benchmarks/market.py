"""Selecting and pricing 1,000 winners among 1,000,000 bids, beside one numpy.argsort."""

from argparse import Namespace
from functools import partial
from timeit import repeat

import numpy as np

from fpin_cli.output import print_rows
from mechanism import rank
from mechanism.pricing import PRICING_RULES, PricingRule

BIDS, WINNERS = 1_000_000, 1000


def clear(rule: PricingRule, scores: np.ndarray, bids: np.ndarray) -> np.ndarray:
    return rule.price(rank(scores, bids, WINNERS, 10), np.full(WINNERS, 0.5))


def main(args: Namespace) -> None:
    scores, bids = np.random.default_rng(0).uniform(1, 10, (2, BIDS))
    markets = {
        "uniform": (scores, bids),
        "whole numbers, many ties": (scores.round(), bids.round()),
        "dearer is better": (np.sqrt(bids), bids),
    }
    rows = []
    for name, market in markets.items():
        sorting = min(repeat(partial(np.argsort, market[0] / market[1]), number=1, repeat=7))
        rules = (partial(clear, rule, *market) for rule in PRICING_RULES.values())
        times = [min(repeat(rule, number=1, repeat=7)) / sorting for rule in rules]
        rows.append([name, 1000 * sorting, *times])
    print_rows(["market", "argsort, ms", *(f"{name} / argsort" for name in PRICING_RULES)], rows)
