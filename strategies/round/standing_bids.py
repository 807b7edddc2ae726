"""Bids that their nodes have said will stand, so that a quick round asks few of its members."""

import time
from collections.abc import Iterable

from fpin_core.config.groups import MarketSettings
from fpin_core.ledger.entries import Bid


class StandingBids:
    """One stands for `bid-deadline` from when it was asked for.

    It ends sooner if its node is asked for a bid or for work, as the node may then note another.
    """

    def __init__(self, settings: MarketSettings) -> None:
        self._life = settings.bid_deadline
        self._asked: dict[str, float] = {}
        self._bids: dict[str, Bid] = {}

    def end(self, accounts: Iterable[str]) -> None:
        for account in accounts:
            self._asked[account] = time.monotonic()
            self._bids.pop(account, None)

    def keep(self, bid: Bid) -> None:
        self._bids[bid.account] = bid

    def now(self) -> dict[str, Bid]:
        since = time.monotonic() - self._life
        return {a: bid for a, bid in self._bids.items() if self._asked.get(a, since) > since}
