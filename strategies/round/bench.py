"""Which accounts sit out for failing. It follows from the ledger."""

from collections import Counter
from collections.abc import Iterable

from fpin.ledger.entries import Payment
from fpin.ledger.ledger import Ledger

FAILURES_ALLOWED = 2
FIRST_BAN = 5  # rounds; it doubles with each further failure


class Bench:
    def __init__(self, ledger: Ledger) -> None:
        self._failures: Counter[str] = Counter()
        self._benched_until: Counter[str] = Counter()
        self.note(ledger.payments())

    def note(self, payments: Iterable[Payment]) -> None:
        for payment in payments:
            account = payment.account
            self._failures[account] = self._failures[account] + 1 if payment.failure else 0
            excess = self._failures[account] - FAILURES_ALLOWED
            self._benched_until[account] = (
                payment.round + FIRST_BAN * 2**excess if excess >= 0 else 0
            )

    def benched(self, bidders: Iterable[str], round: int) -> set[str]:
        """Those who keep failing, unless there is nobody else whose place they could take."""
        everyone = set(bidders)
        failing = {account for account in everyone if round <= self._benched_until[account]}
        return set() if failing == everyone else failing
