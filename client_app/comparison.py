"""An owner's receipts and proofs, held against an operator's books."""

import json
from collections.abc import Iterator

from client_app.receipts import ReceiptBook
from fpin_core.base.errors import FpinError
from fpin_core.base.money import show
from fpin_core.ledger.entries import Receipt
from fpin_core.ledger.ledger import KEY, Ledger
from fpin_core.ledger.signing import Checkpoint


class Comparison:
    """`accounts` are the node's, from any run, that have a part in this one on either side.

    So a run that the operator has given a new name shows as payments without receipts.
    """

    def __init__(self, book: ReceiptBook, ledger: Ledger) -> None:
        self.ledger, self.run = ledger, ledger.facts()["run"]
        kept = book.everything()
        self.receipts = {(a, got.round): got for run, a, got in kept if run == self.run}
        with book.open() as db:
            query = "SELECT * FROM checkpoints WHERE run = ? ORDER BY size"
            self.checkpoints = [Checkpoint(*row) for row in db.execute(query, [self.run])]
            query = "SELECT account, round, entry FROM proofs WHERE run = ? AND book = 'awards'"
            self.awards = {(a, n): json.loads(e) for a, n, e in db.execute(query, [self.run])}
            query = "SELECT cause FROM conflicts WHERE run = ?"
            self.conflicts = [cause for (cause,) in db.execute(query, [self.run])]
            ever = {account for (account,) in db.execute("SELECT account FROM bids")}
        if not all(each.is_signed for each in self.checkpoints):
            raise FpinError(f"{book.path} is damaged: a checkpoint has lost its signature.")
        ever |= {account for _, account, _ in kept}
        own = {account for account, _ in (*self.receipts, *self.awards)}
        self.accounts = sorted(own | (ever & ledger.labels().keys()))

    def differences(self) -> Iterator[str]:
        for account in self.accounts:
            yield from self._payments(account)
        yield from self._awards()
        yield from self._log()
        yield from (f"The node refused this run when it found that {c}." for c in self.conflicts)

    def _payments(self, account: str) -> Iterator[str]:
        theirs = {each.round: each for each in self.ledger.receipts(account)}
        ours = {round: got for (owner, round), got in self.receipts.items() if owner == account}
        for round in sorted(ours.keys() | theirs.keys()):
            held, booked = _words(ours.get(round)), _words(theirs.get(round))
            if held != booked:
                yield f"Round {round}, {account}: you hold {held}; the books have {booked}."

    def _awards(self) -> Iterator[str]:
        """An award without a receipt is one that was still open when the node last heard."""
        theirs = {(each.account, each.round): each for each in self.ledger.awards()}
        for (account, round), ours in sorted(self.awards.items()):
            booked = theirs.get((account, round))
            if (account, round) not in self.receipts and (
                not booked or (booked.bid, booked.reserved) != (ours["bid"], ours["reserved"])
            ):
                yield (
                    f"Round {round}, {account}: you hold a signed award of up to "
                    f"{show(ours['reserved'])}; the books have "
                    f"{f'one of up to {show(booked.reserved)}' if booked else 'none'}."
                )

    def _log(self) -> Iterator[str]:
        if not self.checkpoints:
            return
        log, key, ours = self.ledger.log, self.ledger.facts().get(KEY), self.checkpoints[0].key
        if key != ours:
            yield f"The node was shown the key {ours}; the books have {key or 'no signatures'}."
        if lost := next((each for each in self.checkpoints if not log.begins_with(each)), None):
            how = f"have only {len(log)}" if lost.size > len(log) else "begin with other entries"
            yield f"You hold a signed checkpoint of {lost.size} entries; the books {how}."


def _words(receipt: Receipt | None) -> str:
    if receipt is None:
        return "nothing"
    paid = f"unpaid ({receipt.failure})" if receipt.failure else f"paid {show(receipt.payment)}"
    return f"a bid of {show(receipt.bid)}, {paid}"
