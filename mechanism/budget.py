"""Keeping awards within a budget. Amounts are in millionths, so the sums are exact."""

from collections.abc import Iterable
from itertools import accumulate

import numpy as np

from mechanism.arrays import Floats


def affordable(reservations: Iterable[int], available: int) -> int:
    """How many awards, taken in order, fit when each may cost all that it reserves."""
    return sum(total <= available for total in accumulate(reservations))


def safe_seats(winners: int, available: int, max_bid: int) -> int:
    """How many winners fit whatever is bid, so that no bid can change their number."""
    return min(winners, available // max_bid)


def proportional_shares(bids: Floats, worths: Floats, purse: float) -> Floats:
    """The most that each can be paid: Singer's proportional share (arXiv 1002.2334).

    One price for a unit of worth falls, and each bidder leaves as it passes its bid, until the
    purse can pay all who are left. So no bid enters its own share, and a leaver's is below its bid.
    """
    able = (worths > 0) & (bids <= purse)
    asks = np.where(able, bids / np.where(able, worths, 1), np.inf)
    order = np.argsort(asks, kind="stable")
    rising, bought = asks[order], worths[order].cumsum()
    fits = rising <= purse / bought.clip(1e-300)
    count = int(np.searchsorted(rising, rising[~fits].min(initial=np.inf)))  # equals leave together
    price = min(purse / bought[count - 1] if count else np.inf, rising[count:].min(initial=np.inf))
    shares = np.floor(np.minimum(min(price, 1e30) * worths, purse))
    stays = np.isin(np.arange(len(bids)), order[:count])
    return np.asarray(np.where(stays, np.maximum(shares, bids), np.minimum(shares, bids - 1)))


def going_rates(asks: Floats, worths: Floats, least_share: float) -> Floats:
    """For each, the ask within which the others offer half of their worth.

    It is 0 if they are worth under `least_share` of its own, which is too little to go by.
    """
    order = np.argsort(asks, kind="stable")
    offered, others = worths[order].cumsum(), worths.sum() - worths
    before = np.searchsorted(offered, others / 2)
    after = np.searchsorted(offered, others / 2 + worths).clip(max=len(asks) - 1)
    middle = order[np.where(before < np.argsort(order), before, after)]
    return np.asarray(np.where(others > least_share * worths, asks[middle], 0))
