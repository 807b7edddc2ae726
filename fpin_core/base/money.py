"""Money is a whole number of millionths everywhere but at the edges."""

from decimal import Decimal

UNIT = 1_000_000
LARGEST_BID = 1e9  # its millionths are still exact as floats
LARGEST_BUDGET = 1e12  # its millionths still fit SQLite's integers


def to_millionths(amount: float) -> int:
    return round(amount * UNIT)


def to_units(millionths: int) -> float:
    return millionths / UNIT


def show(millionths: int) -> str:
    """The exact amount, with at least two decimals."""
    whole, part = divmod(abs(millionths), UNIT)
    return f"{'-' * (millionths < 0)}{whole}.{f'{part:06d}'.rstrip('0').ljust(2, '0')}"


def exact(millionths: int, aligned: bool = False) -> Decimal:
    """The amount as `show` writes it, or with all six decimals, to line up in a column."""
    return Decimal(millionths).scaleb(-6) if aligned else Decimal(show(millionths))
