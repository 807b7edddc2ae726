"""Asking for bids, turning them into awards, and handing out receipts."""

import math
from collections.abc import Mapping, Sequence
from logging import WARNING

import numpy as np
from flwr.common import log
from flwr.serverapp import Grid

from fpin.base.errors import FpinError
from fpin.base.money import UNIT, to_millionths
from fpin.config.groups import MarketSettings
from fpin.ledger.auction import Auction
from fpin.ledger.entries import AUCTION, BENCHED, POSTED, TRIAL, UNRATED, Bid, Terms
from fpin.ledger.ledger import Ledger
from fpin.protocol.messages import BID, SETTLE, BidReply, Settlement
from mechanism import safe_seats
from strategies.policy import CallForBids, Offer, Policy
from strategies.round.accounts import Accounts
from strategies.transport.broadcast import Broadcast, Sender
from strategies.transport.replies import Unusable
from strategies.transport.roster import Member


class Market:
    def __init__(
        self, settings: MarketSettings, ledger: Ledger, policy: Policy, sender: Sender
    ) -> None:
        self.settings, self.ledger, self.policy, self.sender = settings, ledger, policy, sender
        self.accounts = Accounts(ledger)

    def available(self, spent: int) -> int | None:
        budget = self.settings.budget
        return to_millionths(budget) - spent if math.isfinite(budget) else None

    def auction(self, grid: Grid, members: Mapping[str, Member], round: int) -> Auction | None:
        """The round's awards, safely in the ledger; None if the budget allows none.

        A round that has been auctioned before a crash keeps its awards.
        """
        if terms := self.ledger.terms(round):
            return Auction(terms, self.ledger.bids(round))
        auction = self.clear(round, self._bids(grid, members, round))
        if not auction.awards and (auction.wanted or not auction.terms.seats):
            return None
        labels = {bid.account: members[bid.account].label for bid in auction.bids}
        self.ledger.record_awards(auction.terms, auction.bids, auction.awards, labels)
        return auction

    def settle(self, grid: Grid, members: Mapping[str, Member], round: int) -> None:
        """Hand over the receipts that no later bid will carry; twice, if a node shows a gap."""
        for may_have_lost in (self.sender.roster.may_leave, False):
            broadcast = Broadcast(self.sender, SETTLE, round, self.settings.bid_deadline)
            for account, member in members.items():
                receipts = self.accounts.receipts_due(account)
                if receipts or (may_have_lost and self.accounts.has_receipts(account)):
                    broadcast.ask(account, member, receipts=receipts)
            answered = {}
            for answer in broadcast.send(grid):
                try:
                    self.accounts.acknowledge(answer.account, answer.body(Settlement).receipts_held)
                    answered[answer.account] = members[answer.account]
                except Unusable as reason:
                    log(WARNING, "%s has not taken its receipts: %s", answer.account, reason)
            members = answered

    def _bids(self, grid: Grid, members: Mapping[str, Member], round: int) -> list[Bid]:
        """The bids in account order, not yet scored."""
        settings = self.settings
        if (round - 1) % settings.bid_every:
            standing = self.ledger.bids(round - 1)
            if kept := [bid._replace(round=round) for bid in standing if bid.account in members]:
                return kept
        broadcast = Broadcast(self.sender, BID, round, settings.bid_deadline)
        classes = self.policy.setup.learner.schema.classes
        for account, member in members.items():
            broadcast.ask(
                account, member, receipts=self.accounts.receipts_due(account), classes=classes
            )
        bids = []
        for answer in broadcast.send(grid):
            try:
                reply = answer.body(BidReply)
                self.accounts.acknowledge(answer.account, reply.receipts_held)
                if reply.samples > settings.max_samples:
                    raise Unusable("it claims more than max-samples")
            except Unusable as reason:
                log(WARNING, "Round %d: no bid from %s: %s", round, answer.account, reason)
                continue
            if reply.bid is not None and reply.samples:
                counted = max(reply.bid, to_millionths(settings.min_bid))
                bids.append(Bid(round, answer.account, counted, reply.samples, 0.0, 0, AUCTION))
        return sorted(bids)

    def clear(self, round: int, bids: Sequence[Bid]) -> Auction:
        """Score `bids` and pick the awards. Nothing is recorded."""
        settings, policy = self.settings, self.policy
        benched = self.accounts.benched((bid.account for bid in bids), round)
        active = [bid._replace(standing=AUCTION) for bid in bids if bid.account not in benched]
        scored = self._scored(active, policy.offer(call_of(round, active))) if active else []
        scored += [
            bid._replace(score=0.0, standing=BENCHED) for bid in bids if bid.account in benched
        ]
        available, seats = self.available(self.ledger.last_round().spent), settings.winners
        if policy.fixed_seats and available is not None:
            posted = sum(
                bid.ceiling for bid in scored if bid.standing == POSTED and bid.bid <= bid.ceiling
            )
            seats = safe_seats(seats, max(available - posted, 0), to_millionths(settings.max_bid))
        pricing = settings.pricing or policy.pricing
        terms = Terms(round, seats, pricing, settings.theta, policy.bids_count, available)
        return Auction(terms, sorted(scored))

    def _scored(self, bids: Sequence[Bid], offer: Offer) -> list[Bid]:
        scores = np.asarray(offer.scores, dtype=np.float64)
        if scores.shape != (len(bids),) or not (np.isfinite(scores) & (scores >= 0)).all():
            name = self.settings.policy
            raise FpinError(
                f"Policy {name!r} must give each bidder a finite score of zero or more."
            )
        most = to_millionths(self.settings.max_bid)
        shares = np.broadcast_to(np.clip(np.asarray(offer.ceilings), 0, 1), scores.shape)
        scored = []
        for bid, score, share in zip(bids, scores.tolist(), shares.tolist(), strict=True):
            standing, ceiling = AUCTION, round(share * most)
            if bid.account in offer.unrated:
                standing = UNRATED
            elif bid.account in offer.trials and offer.trial_price is None:
                standing = TRIAL
            elif bid.account in offer.trials and offer.trial_price is not None:
                posted = offer.trial_price
                price = posted[bid.account] if isinstance(posted, Mapping) else posted
                standing, ceiling = POSTED, min(to_millionths(price), most)
            scored.append(bid._replace(score=score, ceiling=ceiling, standing=standing))
        return scored


def call_of(round: int, bids: Sequence[Bid]) -> CallForBids:
    active = [bid for bid in bids if bid.standing != BENCHED]
    return CallForBids(
        round,
        [bid.account for bid in active],
        np.array([bid.bid / UNIT for bid in active]),
        np.array([bid.samples for bid in active], dtype=np.float64),
    )
