"""An owner's receipts and proofs, held against an operator's books or its statement."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from client_app.receipts import ReceiptBook
from fpin_core.base.errors import FpinError
from fpin_core.base.money import show
from fpin_core.ledger.entries import Account, Award, Receipt
from fpin_core.ledger.extract import Extract
from fpin_core.ledger.signing import Checkpoint


class Comparison:
    """`accounts` are the node's, from any run, that have a part in this one on either side.

    So a run that the operator has given a new name shows as payments without receipts.
    """

    def __init__(self, book: ReceiptBook, books: Extract) -> None:
        self.books, self.run, kept = books, books.run, book.everything()
        self.receipts = [(account, got) for run, account, got in kept if run == self.run]
        with book.open() as db:
            query = "SELECT * FROM checkpoints WHERE run = ? ORDER BY size"
            self.checkpoints = [Checkpoint(*row) for row in db.execute(query, [self.run])]
            query = "SELECT account, round, entry FROM proofs WHERE run = ? AND book = 'awards'"
            awards = {(a, n): json.loads(e) for a, n, e in db.execute(query, [self.run])}
            query = "SELECT cause FROM conflicts WHERE run = ?"
            self.conflicts = [cause for (cause,) in db.execute(query, [self.run])]
            ever = {account for (account,) in db.execute("SELECT account FROM bids")}
        if not all(each.is_signed for each in self.checkpoints):
            raise FpinError(f"{book.path} is damaged: a checkpoint has lost its signature.")
        ever |= {account for _, account, _ in kept}
        own = {account for account, _ in (*self.receipts, *awards)}
        self.accounts = sorted(own | {each for each in ever if books.own(Account, each)})
        ended = {(account, got.round) for account, got in self.receipts if got.number}
        self.open_awards = {key: awards[key] for key in sorted(awards.keys() - ended)}

    def held(self, account: str) -> list[Receipt]:
        return [got for owner, got in self.receipts if owner == account]

    def differences(self) -> Iterator[str]:
        for account in self.accounts:
            yield from self._payments(account)
        yield from self._awards()
        yield from self._log()
        yield from (f"The node refused this run when it found that {c}." for c in self.conflicts)

    def _payments(self, account: str) -> Iterator[str]:
        ours, theirs = _by_round(self.held(account)), _by_round(self.books.receipts(account))
        for round in sorted(ours.keys() | theirs.keys()):
            if (held := ours.get(round, "nothing")) != (booked := theirs.get(round, "nothing")):
                yield f"Round {round}, {account}: you hold {held}; the books have {booked}."

    def _awards(self) -> Iterator[str]:
        """An award without a receipt is one that was still open when the node last heard."""
        for (account, round), ours in self.open_awards.items():
            booked = next((a for a in self.books.own(Award, account) if a.round == round), None)
            if not booked or (booked.bid, booked.reserved) != (ours["bid"], ours["reserved"]):
                yield (
                    f"Round {round}, {account}: you hold a signed award of up to "
                    f"{show(ours['reserved'])}; the books have "
                    f"{f'one of up to {show(booked.reserved)}' if booked else 'none'}."
                )

    def _log(self) -> Iterator[str]:
        if not self.checkpoints:
            return
        books, ours = self.books, self.checkpoints[0].key
        if books.key != ours:
            theirs = books.key or "no signatures"
            yield f"The node was shown the key {ours}; the books have {theirs}."
        if lost := next((c for c in self.checkpoints if not books.begins_with(*c[1:3])), None):
            how = (
                f"have only {books.size}" if lost.size > books.size else "begin with other entries"
            )
            yield f"You hold a signed checkpoint of {lost.size} entries; the books {how}."


def _by_round(receipts: Iterable[Receipt]) -> dict[int, str]:
    """After a restore, a round may have been worked twice."""
    found = defaultdict(list)
    for each in receipts:
        paid = f"unpaid ({each.failure})" if each.failure else f"paid {show(each.payment)}"
        found[each.round].append(f"a bid of {show(each.bid)}, {paid}")
    return {round: ", and ".join(sorted(words)) for round, words in found.items()}
