"""What each owner is told of the market: why its bids lost, and how it is appraised."""

from collections import defaultdict
from typing import Any

from fpin_core.base.money import to_millionths
from fpin_core.ledger.auction import Auction
from fpin_core.ledger.entries import POSTED, RESTING, SUSPENDED, UNRATED, Bid
from fpin_core.ledger.ledger import Ledger
from fpin_core.protocol import messages as causes
from fpin_core.protocol.messages import Loss


class Feedback:
    """It follows from the ledger, and has nothing of another member's bid."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, settings = ledger, ledger.settings()
        self._most = to_millionths(settings.max_bid)
        self._read = max(ledger.last_round().round - settings.bid_every, 0)
        self._appraisals = ledger.appraisals()
        self._losses: dict[str, list[Loss]] = defaultdict(list)
        self._sent: dict[str, int] = {}

    def due(self, account: str) -> dict[str, Any]:
        """As fields of a request. The losses are sent until the node has answered."""
        self._catch_up()
        self._sent[account] = len(self._losses[account])
        own = {"losses": [*self._losses[account]], "appraisal": self._appraisals.get(account)}
        return own | {"rounds_run": self._read}

    def told(self, account: str) -> None:
        del self._losses[account][: self._sent.pop(account, 0)]

    def _catch_up(self) -> None:
        for round in range(self._read + 1, self._ledger.last_round().round + 1):
            terms = self._ledger.terms(round)
            assert terms
            auction = Auction(terms, self._ledger.bids(round))
            won, wanted = ({a.account for a in each} for each in (auction.awards, auction.wanted))
            by_worth = bool((rules := self._ledger.rules(round)) and rules.by_worth)
            for bid in auction.bids:
                if bid.account not in won:
                    cause = causes.NO_BUDGET if bid.account in wanted else _cause(bid, by_worth)
                    loss = Loss(round=round, bid=bid.bid, limit=bid.ceiling, cause=cause)
                    if bid.bid > self._most and not by_worth:  # nothing else could have helped it
                        loss.cause, loss.limit = causes.OVER_LIMIT, self._most
                    self._losses[bid.account].append(loss)
            if self._ledger.valuations(round) or not by_worth:
                self._appraisals = self._ledger.appraisals()
            self._read = round


def _cause(bid: Bid, by_turn: bool) -> str:
    """An account may be unrated only because its bid is above what a first job pays."""
    if bid.standing == SUSPENDED:
        return causes.SAT_OUT
    if bid.standing == UNRATED:
        return causes.OVER_PRICE if 0 < bid.ceiling < bid.bid else causes.NOT_RATED
    if bid.bid > bid.ceiling:
        return causes.OVER_PRICE if bid.standing == POSTED else causes.OVER_LIMIT
    return causes.NO_TURN if by_turn or bid.standing == RESTING else causes.OUTBID
