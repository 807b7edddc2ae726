"""The rows that count for each account: agreed once, and then lowered or kept."""

from collections.abc import Collection, Iterable

from fpin_core.ledger.entries import Admission, Bid
from fpin_core.ledger.ledger import Ledger
from strategies.transport.roster import Roster


class Admissions:
    """It follows from the ledger, but for those that the next awards are to take there."""

    def __init__(self, ledger: Ledger, roster: Roster) -> None:
        self._roster, self._agreed, self._rows = roster, ledger.admissions(), ledger.counted_rows()
        self._new: list[Admission] = []

    def strangers_among(self, members: Collection[str]) -> set[str]:
        """Admit all whom the operator has agreed to, even if away, and return the others."""
        if any(account not in self._agreed for account in members):
            for each in self._roster.admissions().values():
                self.admit(each)
        return set(members) - self._agreed.keys()

    def admit(self, admission: Admission) -> None:
        if admission.account not in self._agreed:
            self._agreed[admission.account] = admission
            self._new.append(admission)

    def take_new(self) -> list[Admission]:
        new, self._new = sorted(self._new), []
        return new

    def rows(self, bids: Iterable[Bid]) -> dict[str, int]:
        """Of every account that is admitted, or has ever bid."""
        agreed = {account: each.rows for account, each in self._agreed.items() if each.rows}
        for _, account, _, samples, *_ in bids:
            self._rows[account] = min(
                samples, self._rows.get(account, samples), agreed.get(account, samples)
            )
        return agreed | self._rows

    def is_private(self, account: str) -> bool:
        return account in self._agreed and bool(self._agreed[account].private)
