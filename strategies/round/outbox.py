"""What each node is still to be sent: its receipts, and signed proof of them and of its awards."""

from collections import Counter
from collections.abc import Iterable, Mapping
from logging import WARNING
from typing import Any

from flwr.common import log
from flwr.serverapp import Grid

from fpin_core.ledger.entries import Account, Payment, Receipt
from fpin_core.ledger.ledger import Ledger
from fpin_core.protocol.messages import REPAIR, SETTLE, Acknowledgement, Claims, Proofs
from strategies.round.feedback import Feedback
from strategies.round.repair import recover, restoration
from strategies.transport.broadcast import Broadcast, Sender
from strategies.transport.replies import Unusable
from strategies.transport.roster import Member

MOST_GUESSES = 4  # at the size of a node's last checkpoint, while its answers are lost


class Outbox:
    """None of this outlasts the server: a node's next answer says what it holds."""

    def __init__(self, ledger: Ledger, sender: Sender) -> None:
        self._ledger, self._sender = ledger, sender
        self._issued = Counter(payment.account for payment in ledger.payments())
        self._held = Counter[str]()
        self._sizes: dict[str, list[int]] = {}  # the last acknowledged, then those sent since
        self._astray: dict[str, str] = {}  # the root of a checkpoint that these books lack
        self._feedback = Feedback(ledger) if sender.roster.want_proofs else None

    def note(self, payments: Iterable[Payment]) -> None:
        for payment in payments:
            self._issued[payment.account] += 1
            if not payment.failure:  # so it has accepted the checkpoint in its order
                del self._sizes.get(payment.account, [])[:-1]

    def owes(self, account: str) -> bool:
        """Whether its node lacks a receipt, or has seen more than the books hold."""
        return self._issued[account] > self._held[account] or account in self._astray

    def for_bid(self, account: str, awards: Iterable[int] = ()) -> dict[str, Any]:
        """As fields of a request, with proof of the `awards` of those rounds."""
        receipts = self._receipts_due(account)
        if not self._feedback:
            return {"receipts": receipts}
        proofs = self._proofs(account, receipts, [("awards", round) for round in awards])
        return {
            "receipts": receipts,
            "proofs": proofs,
            **self._feedback.due(account),
        }

    def for_order(self, account: str, round: int) -> dict[str, Any]:
        return self.for_bid(account, [round]) if self._sender.roster.want_proofs else {}

    def acknowledge(self, account: str, reply: Acknowledgement) -> None:
        if reply.receipts_held is not None:
            self._held[account] = min(reply.receipts_held, self._issued[account])
        if self._feedback:
            self._sizes[account] = [size := reply.log_size or 0]
            self._astray.pop(account, None)
            if size and not self._ledger.log.begins_with(size, reply.log_root):
                self._astray[account], self._held[account] = reply.log_root, 0
                del self._sizes[account]
            self._feedback.told(account)

    def can_prove_to(self, account: str) -> bool:
        """After a resume it cannot, until the node has said where it last saw the log."""
        return account in self._sizes or not self._sender.roster.want_proofs

    def greet(
        self, grid: Grid, members: Mapping[str, Member], round: int, deadline: float
    ) -> dict[str, str]:
        """Hand over what is due, and learn what each holds. Returns why any did not answer."""
        requests = {account: self.for_bid(account) for account in members}
        silent = self._hand_over(grid, members, round, deadline, requests)
        return silent | self.repair(grid, members, round, deadline)

    def repair(
        self, grid: Grid, members: Mapping[str, Member], round: int, deadline: float
    ) -> dict[str, str]:
        """With those who have seen more than the books now hold. Returns why any failed."""
        if not (astray := sorted(self._astray.keys() & members.keys())):
            return {}
        question, ledger = Broadcast(self._sender, REPAIR, round, deadline), self._ledger
        roots = {each.size: each.root for each in ledger.log.checkpoints()}
        for account in astray:
            question.ask(account, members[account], roots=roots)
        silent, requests = {}, {}
        for answer in question.send(grid):
            try:
                found = answer.body(Claims)
            except Unusable as reason:
                silent[answer.account] = str(reason)
                continue
            recover(ledger, Account(account := answer.account, members[account].label), found)
            awarded = ledger.awards(ledger.last_round().round + 1)
            self._sizes[account] = [found.kept]
            due = self.for_bid(account, [a.round for a in awarded if a.account == account])
            del self._sizes[account]
            size = due["proofs"].checkpoint.size
            due["proofs"].restoration = restoration(ledger, self._astray[account], found, size)
            requests[account] = due
        return silent | self._hand_over(grid, members, round, deadline, requests)

    def settle(
        self, grid: Grid, members: Mapping[str, Member], round: int, deadline: float
    ) -> None:
        """Hand over what no later bid will carry; twice, if a node shows a gap in its receipts."""
        for everyone in (self._sender.roster.may_leave, False):
            due = [a for a in members if everyone or self._issued[a] > self._held[a]]
            members = {account: members[account] for account in due}
            for account, reason in self.greet(grid, members, round, deadline).items():
                log(WARNING, "%s has not taken its receipts: %s", account, reason)
                del members[account]

    def _hand_over(
        self,
        grid: Grid,
        members: Mapping[str, Member],
        round: int,
        deadline: float,
        requests: Mapping[str, dict[str, Any]],
    ) -> dict[str, str]:
        broadcast, silent = Broadcast(self._sender, SETTLE, round, deadline), {}
        for account, fields in requests.items():
            broadcast.ask(account, members[account], **fields)
        for answer in broadcast.send(grid):
            try:
                self.acknowledge(answer.account, answer.body(Acknowledgement))
            except Unusable as reason:
                silent[answer.account] = str(reason)
        return silent

    def _receipts_due(self, account: str) -> list[Receipt]:
        numbers = range(self._held[account] + 1, self._issued[account] + 1)
        return self._ledger.receipts(account, numbers) if numbers else []

    def _proofs(
        self, account: str, receipts: Iterable[Receipt], more: Iterable[tuple[str, int]]
    ) -> Proofs:
        ledger, sizes = self._ledger, self._sizes.get(account, [])
        size = (checkpoint := ledger.log.checkpoint()).size
        growth = {each: ledger.log.growth(each, size) for each in sizes if 0 < each < size}
        if size not in sizes:
            sizes.append(size)
            del sizes[1 : 1 - MOST_GUESSES]
        wanted = [(book, each.round) for each in receipts for book in ("awards", "payments")]
        entries = [ledger.proof(book, (round, account), size) for book, round in [*wanted, *more]]
        if not self._held[account]:  # it is new to this server, or its disk is
            own = (each.number for each in ledger.recoveries() if each.account == account)
            entries[:0] = [ledger.proof("recoveries", [number], size) for number in own]
        return Proofs(checkpoint=checkpoint, growth=growth, entries=entries)
