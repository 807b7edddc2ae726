"""What each owner is told of the market: why its bids lost, and how it is appraised."""

from collections import defaultdict
from typing import Any

from fpin_core.base.money import to_millionths
from fpin_core.ledger.auction import Auction
from fpin_core.ledger.entries import APPRAISAL, POSTED, SUSPENDED, UNRATED, Bid
from fpin_core.ledger.ledger import Ledger
from fpin_core.protocol import messages as causes
from fpin_core.protocol.messages import Loss


class Feedback:
    """It follows from the ledger, and has nothing of another member's bid."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, settings = ledger, ledger.settings()
        self._most = to_millionths(settings.max_bid)
        self._read = max(ledger.last_round().round - settings.bid_every, 0)
        self._appraisals = _appraisals(ledger, None)
        self._losses: dict[str, list[Loss]] = defaultdict(list)
        self._sent: dict[str, int] = {}

    def due(self, account: str) -> dict[str, Any]:
        """As fields of a request. The losses are sent until the node has answered."""
        self._catch_up()
        own, best = self._appraisals.get(account), max([1e-9, *self._appraisals.values()])
        appraisal = None if own is None else max(own / best, -1)
        self._sent[account] = len(self._losses[account])
        return {"losses": [*self._losses[account]], "appraisal": appraisal}

    def told(self, account: str) -> None:
        del self._losses[account][: self._sent.pop(account, 0)]

    def _catch_up(self) -> None:
        for round in range(self._read + 1, self._ledger.last_round().round + 1):
            terms = self._ledger.terms(round)
            assert terms
            auction = Auction(terms, self._ledger.bids(round))
            won, wanted = ({a.account for a in each} for each in (auction.awards, auction.wanted))
            for bid in auction.bids:
                if bid.account not in won:
                    cause = causes.NO_BUDGET if bid.account in wanted else _cause(bid)
                    loss = Loss(round=round, bid=bid.bid, limit=bid.ceiling, cause=cause)
                    if bid.bid > self._most:  # nothing else could have helped it
                        loss.cause, loss.limit = causes.OVER_LIMIT, self._most
                    self._losses[bid.account].append(loss)
            self._appraisals |= _appraisals(self._ledger, round)
            self._read = round


def _appraisals(ledger: Ledger, round: int | None) -> dict[str, float]:
    return {each.account: each.value for each in ledger.measures(round) if each.name == APPRAISAL}


def _cause(bid: Bid) -> str:
    """An account may be unrated only because its bid is above what a first job pays."""
    if bid.standing == SUSPENDED:
        return causes.SAT_OUT
    if bid.standing == UNRATED:
        return causes.OVER_PRICE if 0 < bid.ceiling < bid.bid else causes.NOT_RATED
    if bid.bid > bid.ceiling:
        return causes.OVER_PRICE if bid.standing == POSTED else causes.OVER_LIMIT
    return causes.OUTBID
