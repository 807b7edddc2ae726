"""Keeping awards within a budget. Amounts are whole numbers, so the sums are exact."""

from collections.abc import Iterable
from itertools import accumulate


def affordable(reservations: Iterable[int], available: int) -> int:
    """How many awards, taken in order, fit when each may cost all that it reserves."""
    return sum(total <= available for total in accumulate(reservations))


def safe_seats(winners: int, available: int, max_bid: int) -> int:
    """How many winners fit whatever is bid, so that no bid can change their number."""
    return min(winners, available // max_bid)
