"""Which accounts sit out for failing. It follows from the ledger."""

from collections import Counter
from collections.abc import Iterable

from fpin_core.ledger.entries import Payment
from fpin_core.ledger.ledger import Ledger

FAILURES_ALLOWED = 2  # in a row. One may be a restart, but each wastes a seat
FIRST_BAN = 5  # rounds. It doubles with each further failure, so a broken node wastes ever fewer


class Suspensions:
    def __init__(self, ledger: Ledger) -> None:
        self._failures: Counter[str] = Counter()
        self._until: Counter[str] = Counter()
        self.note(ledger.payments())

    def note(self, payments: Iterable[Payment]) -> None:
        for payment in payments:
            account = payment.account
            self._failures[account] = self._failures[account] + 1 if payment.failure else 0
            excess = self._failures[account] - FAILURES_ALLOWED
            self._until[account] = payment.round + FIRST_BAN * 2**excess if excess >= 0 else 0

    def suspended(self, bidders: Iterable[str], round: int) -> set[str]:
        """Those who keep failing, unless there is nobody else whose place they could take."""
        everyone = set(bidders)
        failing = {account for account in everyone if round <= self._until[account]}
        return set() if failing == everyone else failing
