"""The next round's bids, taken while this one trains, so that a round is one trip and not two."""

import math
import time
from contextlib import suppress

from flwr.serverapp import Grid

from fpin_core.config.groups import MarketSettings
from fpin_core.protocol.messages import BidReply
from strategies.transport.broadcast import Broadcast, Sender
from strategies.transport.replies import Unusable
from strategies.transport.waiting import replies_to


class EarlyBids:
    """A winner's rides on its model, and the others are asked beside it.

    No policy sees one before its round. A member whose bid has failed is asked again as usual.
    """

    def __init__(self, settings: MarketSettings, sender: Sender) -> None:
        self._settings, self._sender = settings, sender
        self._began, self._quick = -math.inf, False
        self._replies: dict[str, BidReply] = {}
        self._question: Broadcast | None = None

    def wanted_in(self, round: int) -> bool:
        """Not while rounds are long: the bids would go stale, and a trip hardly counts."""
        settings, far = self._settings, not self._sender.roster.take_turns
        return far and self._quick and round < settings.rounds and not round % settings.bid_every

    def ask(self, grid: Grid, question: Broadcast) -> None:
        if question.messages:
            grid.push_messages(question.messages)
            self._question = question

    def keep(self, account: str, reply: BidReply) -> None:
        self._replies[account] = reply

    def take(self, grid: Grid) -> dict[str, BidReply]:
        """Called as each round begins. No bid stands for longer than `bid-deadline`."""
        replies, question, now = self._replies, self._question, time.monotonic()
        left = self._settings.bid_deadline - (now - self._began)
        self._quick = left >= 0
        self._replies, self._question, self._began = {}, None, now
        if question:
            here = replies_to(grid, question.messages, max(left, 0), self._sender.roster)
            for answer in question.answers(here):
                with suppress(Unusable):
                    replies[answer.account] = answer.body(BidReply)
        return replies if self._quick else {}
