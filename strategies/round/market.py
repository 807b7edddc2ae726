"""Asking for bids, and turning them into awards."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from logging import WARNING

import numpy as np
from flwr.common import log
from flwr.serverapp import Grid

from fpin_core.base.errors import FpinError, listed, printable
from fpin_core.base.money import LARGEST_BID, UNIT, to_millionths
from fpin_core.config.groups import MarketSettings
from fpin_core.ledger.auction import Auction, terms_of
from fpin_core.ledger.entries import (
    AUCTION,
    POSTED,
    RESTING,
    SUSPENDED,
    TRIAL,
    UNRATED,
    Absence,
    Admission,
    Bid,
)
from fpin_core.ledger.ledger import Ledger
from fpin_core.protocol.messages import BID, BidReply
from strategies.policy import Policy, rules_of
from strategies.round.admissions import Admissions
from strategies.round.early_bids import EarlyBids
from strategies.round.outbox import Outbox
from strategies.round.standing_bids import StandingBids
from strategies.round.suspensions import Suspensions
from strategies.transport.broadcast import EXHAUSTED, REMOVED, Answer, Broadcast, Sender
from strategies.transport.replies import Unusable
from strategies.transport.roster import Member
from strategies.values import CallForBids, Offer

DECLINED, NO_SAMPLES = "it chose to sit the round out", "it has no samples of the run's classes"
AWAY, NEWLY_CONNECTED = "it was not connected", "it was not connected when bids were last taken"
ALL_EXHAUSTED = "Every member's privacy budget is used up."


class Market:
    def __init__(
        self, settings: MarketSettings, ledger: Ledger, policy: Policy, sender: Sender
    ) -> None:
        self.settings, self.ledger, self.policy, self.sender = settings, ledger, policy, sender
        self.suspensions, self.outbox = Suspensions(ledger), Outbox(ledger, sender)
        self.early, self._answering = EarlyBids(settings, sender), set[str]()
        self.admissions, self._closing = Admissions(ledger, sender.roster), ""
        self._standing = StandingBids(settings)

    def available(self, spent: int) -> int | None:
        budget = self.settings.budget
        return max(to_millionths(budget) - spent, 0) if math.isfinite(budget) else None

    def auction(self, grid: Grid, members: Mapping[str, Member], round: int) -> Auction | None:
        """The round's awards, safely in the ledger; None if money or privacy allows none.

        A round that has been auctioned before a crash keeps its awards.
        """
        early = self.early.take(grid)
        if terms := self.ledger.terms(round):
            return Auction(terms, self.ledger.bids(round))
        bids, causes = self._bids(grid, members, round, early)
        self.outbox.repair(grid, members, round, self.settings.bid_deadline)
        if not bids and set(causes.values()) == {EXHAUSTED}:
            if round == 1:
                raise FpinError(f"No round could be run. {ALL_EXHAUSTED}")
            self.ledger.record_stop(ALL_EXHAUSTED)
            return None
        auction = self.clear(round, bids)
        if not auction.awards and (auction.wanted or not auction.terms.seats):
            return None
        if not auction.awards and self._closing:
            if round == 1 and self.settings.budget:
                raise FpinError(f"No round could be run. {self._closing}")
            self.ledger.record_stop(self._closing)
            return None
        known = self.ledger.labels()
        causes |= dict.fromkeys(known.keys() - members.keys(), AWAY)
        causes |= dict.fromkeys(self.sender.roster.removed(causes), REMOVED)
        absences = [Absence(round, *item) for item in sorted(causes.items())]
        labels = {account: each.label for account, each in members.items() if account not in known}
        about = labels, absences, self.admissions.take_new()
        self.ledger.record_awards(auction.terms, auction.bids, auction.awards, *about)
        self._standing.end(award.account for award in auction.awards)
        return auction

    def ask_early(self, grid: Grid, others: Mapping[str, Member], round: int) -> None:
        """While `round`'s winners train. Whoever failed to answer last time is asked later."""
        if self.early.wanted_in(round):
            wanted = self._answering - self._left_in_peace().keys()
            able = {account: each for account, each in others.items() if account in wanted}
            self.early.ask(grid, self._call_for_bids(able, round + 1))

    def _bids(
        self, grid: Grid, members: Mapping[str, Member], round: int, early: Mapping[str, BidReply]
    ) -> tuple[list[Bid], dict[str, str]]:
        """The bids in account order, not yet scored, and why each other member has none."""
        if (round - 1) % self.settings.bid_every:
            standing = self.ledger.bids(round - 1)
            if kept := [bid._replace(round=round) for bid in standing if bid.account in members]:
                was = {a: cause for _, a, cause in self.ledger.absences(round - 1) if cause != AWAY}
                others = members.keys() - {bid.account for bid in kept}
                return kept, {account: was.get(account, NEWLY_CONNECTED) for account in others}
        stand = {a: bid for a, bid in self._left_in_peace().items() if a in members}
        asked = {account: each for account, each in members.items() if account not in stand}
        bids = [bid._replace(round=round) for bid in stand.values()]
        causes, self._answering = {}, set(stand)
        for account, reply in self._replies(grid, asked, round, early):
            try:
                bids.append(self._bid_in(reply, account, round))
            except Unusable as reason:
                causes[account], name = str(reason), printable(members[account].label)
                if str(reason) not in (DECLINED, NO_SAMPLES, EXHAUSTED):
                    log(WARNING, "Round %d: no bid from %s: %s", round, name, reason)
        return sorted(bids), causes

    def _left_in_peace(self) -> dict[str, Bid]:
        """The bids that still stand, of the members that are due no receipt."""
        standing = self._standing.now()
        return {account: bid for account, bid in standing.items() if not self.outbox.owes(account)}

    def _replies(
        self, grid: Grid, members: Mapping[str, Member], round: int, early: Mapping[str, BidReply]
    ) -> Iterator[tuple[str, BidReply | Answer]]:
        yield from ((account, early[account]) for account in members if account in early)
        others = {account: each for account, each in members.items() if account not in early}
        for answer in self._call_for_bids(others, round).send(grid):
            yield answer.account, answer

    def _call_for_bids(self, members: Mapping[str, Member], round: int) -> Broadcast:
        broadcast = Broadcast(self.sender, BID, round, self.settings.bid_deadline)
        classes = self.policy.setup.learner.schema.classes
        strangers = self.admissions.strangers_among(members)
        self._standing.end(members)
        for account, member in members.items():
            due = self.outbox.for_bid(account)
            broadcast.ask(account, member, classes=classes, commit=account in strangers, **due)
        return broadcast

    def _bid_in(self, given: BidReply | Answer, account: str, round: int) -> Bid:
        reply = given.body(BidReply) if isinstance(given, Answer) else given
        self.outbox.acknowledge(account, reply)
        self._answering.add(account)
        if reply.samples > self.settings.max_samples:
            raise Unusable("it claims more than max-samples")
        if reply.privacy_spent:
            raise Unusable(EXHAUSTED)
        if reply.bid is None or not reply.samples:
            raise Unusable(DECLINED if reply.samples else NO_SAMPLES)
        self.admissions.admit(Admission(account, reply.samples, reply.commitment, reply.private))
        counted = max(reply.bid, to_millionths(self.settings.min_bid))
        bid = Bid(round, account, counted, reply.samples, 0.0, 0, AUCTION)
        if reply.stands:
            self._standing.keep(bid)
        return bid

    def call(self, round: int, bids: Sequence[Bid]) -> CallForBids:
        active = [bid for bid in bids if bid.standing != SUSPENDED]
        return CallForBids(
            round,
            [bid.account for bid in active],
            np.array([bid.bid / UNIT for bid in active]),
            np.array([bid.samples for bid in active], dtype=np.float64),
            self.admissions.rows(bids),
            self.ledger.spent() / UNIT,
        )

    def clear(self, round: int, bids: Sequence[Bid]) -> Auction:
        """Score `bids` and pick the awards. Nothing is recorded."""
        settings, policy = self.settings, self.policy
        suspended = self.suspensions.suspended((bid.account for bid in bids), round)
        active = [bid._replace(standing=AUCTION) for bid in bids if bid.account not in suspended]
        offer = policy.offer(self.call(round, active)) if active else Offer(())
        scored, self._closing = self._scored(active, offer), "" if suspended else offer.closing
        scored += [
            bid._replace(score=0.0, standing=SUSPENDED) for bid in bids if bid.account in suspended
        ]
        available = self.available(self.ledger.spent())
        terms = terms_of(round, settings, rules_of(policy), scored, available)
        return Auction(terms, sorted(scored))

    def _scored(self, bids: Sequence[Bid], offer: Offer) -> list[Bid]:
        scores = np.asarray(offer.scores, dtype=np.float64)
        if scores.shape != (len(bids),) or not (np.isfinite(scores) & (scores >= 0)).all():
            name = self.settings.policy
            raise FpinError(
                f"Policy {name!r} must give each bidder a finite score of zero or more."
            )
        unit = to_millionths(self.settings.max_bid)
        most = to_millionths(LARGEST_BID) if self.policy.by_worth else unit
        shares = np.broadcast_to(np.clip(np.asarray(offer.ceilings), 0, most / unit), scores.shape)
        scored = []
        for bid, score, share in zip(bids, scores.tolist(), shares.tolist(), strict=True):
            standing, ceiling = AUCTION, round(share * unit)
            if bid.account in offer.unrated:
                standing = UNRATED
            elif bid.account in offer.resting:
                standing = RESTING
            elif bid.account in offer.trials and offer.trial_price is None:
                standing = TRIAL
            elif bid.account in offer.trials and offer.trial_price is not None:
                posted = offer.trial_price
                price = posted[bid.account] if isinstance(posted, Mapping) else posted
                standing, ceiling = POSTED, min(to_millionths(price), most)
            scored.append(bid._replace(score=score, ceiling=ceiling, standing=standing))
        return scored


def described(absences: Iterable[Absence], labels: Mapping[str, str]) -> str:
    return listed(sorted(f"{labels[each.account]} ({each.cause})" for each in absences))
