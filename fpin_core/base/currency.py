"""A currency, and amounts in whole units of it."""

from decimal import Decimal
from typing import NamedTuple, Self

from fpin_core.base.errors import FpinError

DECIMALS = 6  # of the books


class Currency(NamedTuple):
    """With no `code`, the smallest unit is the books' own millionth."""

    code: str = ""
    decimals: int = DECIMALS

    @classmethod
    def of(cls, text: str) -> Self:
        if not (code := text.strip().upper()):
            return cls()
        import iso4217

        try:
            decimals = iso4217.Currency(code).exponent
        except ValueError:
            raise FpinError(f"Unknown currency {text!r}. Give its ISO code, such as EUR.") from None
        return cls(code, DECIMALS if decimals is None else decimals)

    @property
    def unit(self) -> int:
        """The minor unit, in millionths."""
        return int(10 ** (DECIMALS - self.decimals))

    def floor(self, millionths: int) -> int:
        return millionths - millionths % self.unit

    def amount(self, millionths: int) -> Decimal:
        """Of a whole number of minor units."""
        return Decimal(millionths // self.unit).scaleb(-self.decimals)

    def show(self, millionths: int) -> str:
        return f"{self.amount(millionths)} {self.code}".rstrip()
