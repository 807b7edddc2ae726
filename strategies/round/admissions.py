"""The rows that count for each account: agreed once, and then lowered or kept."""

from collections.abc import Iterable

from fpin_core.ledger.entries import Admission, Bid
from fpin_core.ledger.ledger import Ledger
from strategies.transport.roster import Roster


class Admissions:
    """It follows from the ledger, but for those in `new`, which the next awards take there."""

    def __init__(self, ledger: Ledger) -> None:
        self.agreed, self._rows = ledger.admissions(), ledger.counted_rows()
        self.new: list[Admission] = []

    def admit(self, roster: Roster, stated: Iterable[Admission]) -> None:
        """All whom the operator has agreed to, even if away, and those who have `stated`."""
        for account, each in (
            {each.account: each for each in stated} | {**roster.admissions()}
        ).items():
            if account not in self.agreed:
                self.agreed[account] = each
                self.new.append(each)

    def rows(self, bids: Iterable[Bid]) -> dict[str, int]:
        """Of every account that is admitted, or has ever bid."""
        for _, account, _, samples, *_ in bids:
            most = self.agreed[account].rows if account in self.agreed else samples
            self._rows[account] = min(self._rows.get(account, most), most, samples)
        return {
            account: each.rows for account, each in self.agreed.items() if each.rows
        } | self._rows

    def is_private(self, account: str) -> bool:
        return account in self.agreed and bool(self.agreed[account].private)
