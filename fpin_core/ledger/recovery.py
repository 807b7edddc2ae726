"""From a node's proof of an award that the books have lost, to the entry that repairs them."""

import json
from collections.abc import Iterable
from typing import NamedTuple, Self

from fpin_core.ledger.entries import Award, Payment, Recovery
from fpin_core.ledger.log import Proof
from fpin_core.ledger.signing import Checkpoint

Signed = tuple[Checkpoint, Proof]


class Claim(NamedTuple):
    """An award, with its payment if the node has had the receipt."""

    award: Signed
    payment: Signed | None

    @classmethod
    def of(cls, entry: Recovery) -> Self:
        award, payment = (
            part and (Checkpoint(*part[0]), Proof(*part[1])) for part in json.loads(entry.evidence)
        )
        return cls(award, payment)

    @property
    def last(self) -> Proof:
        return (self.payment or self.award)[1]

    def recovery(self, run: str, key: str, number: int = 0, since: int = 0) -> Recovery | None:
        """None unless that `key` has signed it for the `run`.

        Nobody can tell how an award without a receipt ended, so it is paid its bid.
        """
        try:
            if not all(
                (signed.run, signed.key) == (run, key)
                and signed.is_signed
                and proof.leads_to(signed)
                for signed, proof in filter(None, self)
            ):
                return None
        except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
            return None
        if not isinstance(award := self.award[1].row(), Award):
            return None
        paid = self.last.row() if self.payment else Payment(*award[:2], award.bid)
        if not isinstance(paid, Payment) or paid[:2] != award[:2]:
            return None
        money = award.account, award.round, award.bid, paid.amount, paid.failure
        leaves = self.award[1].leaf, self.last.leaf if self.payment else ""
        return Recovery(number, *money, *leaves, json.dumps(self, separators=(",", ":")), since)


def is_among(entry: Recovery, others: Iterable[Recovery]) -> bool:
    """An award that was open in a backup is worked again after each restore, and so paid again."""
    return any(
        each.payment == entry.payment
        if each.payment and entry.payment
        else each.award == entry.award
        for each in others
    )
