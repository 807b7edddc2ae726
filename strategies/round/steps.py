"""A round, top to bottom: bid, collect, assess, aggregate, pay.

Each step takes the value that the one before it gave. The ledger is written twice, at the end of
`bid` and of `pay`, so a round that a crash cuts short starts again with the same awards.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from flwr.app import Message
from flwr.serverapp import Grid

from fpin_core.learning.weights import Share, Weights, fractions, squared_distance
from fpin_core.ledger.auction import Auction
from fpin_core.ledger.entries import Estimate, Measure, Payment, Round
from fpin_core.ledger.run_folder import INBOX
from fpin_core.ledger.scores import Scores, keep_scores
from mechanism import noise_scores, utilities
from strategies.aggregators import combine
from strategies.round import checks
from strategies.round.inbox import Inbox
from strategies.round.orders import Orders
from strategies.round.server import Server
from strategies.server_training import fine_tuned
from strategies.transport.broadcast import OFFLINE, REMOVED
from strategies.transport.replies import Unusable
from strategies.transport.roster import Member
from strategies.values import CallForBids, Outcome, Update


@dataclass(frozen=True)
class Awarded:
    """The `orders` ask the winners to train from `start`. Their models will wait in the `inbox`."""

    call: CallForBids
    auction: Auction
    members: Mapping[str, Member]
    committed: Weights
    start: Weights
    orders: Orders
    inbox: Inbox


def bid(server: Server, grid: Grid, round: int, committed: Weights) -> Awarded | None:
    """Ask for bids, let the policy score them, and record the awards. None if the money is spent.

    No order is written until the awards are in the ledger.
    """
    policy, roster = server.policy, server.federation.roster
    members, start = roster.members(grid, server.folder.settings), policy.working_model(committed)
    if (auction := server.market.auction(grid, members, round)) is None:
        return None
    notes = {award.account: policy.notes(round, award.account) for award in auction.awards}
    inbox = Inbox(server.folder.path / INBOX, round, notes, start, durable=roster.may_leave)
    orders = Orders(server, grid, round, start, inbox, members)
    call = server.market.call(round, auction.bids)
    return Awarded(call, auction, members, committed, start, orders, inbox)


@dataclass(frozen=True)
class Collected:
    """`updates` are in account order. `failures` says why a winner's is not among them."""

    awarded: Awarded
    updates: Sequence[Update]
    failures: Mapping[str, str]


def collect(server: Server, awarded: Awarded, replies: Iterable[Message]) -> Collected:
    """Take the replies one at a time, and keep those that are well formed."""
    sizes, failures = {each.account: each.samples for each in awarded.auction.bids}, {}
    trainable, inbox = server.federation.learner.trainable, awarded.inbox
    for answer in awarded.orders.answers(replies):
        sent = awarded.start, inbox.notes[answer.account]
        try:
            reply, weights, notes = checks.delivery(answer, *sent, sizes, trainable)
        except Unusable as reason:
            failures[answer.account] = str(reason)
            continue
        inbox.add(answer.account, reply, weights, notes)
        if reply.next_bid and server.market.early.wanted_in(awarded.call.round):
            server.market.early.keep(answer.account, reply.next_bid)
    rows, is_private = awarded.call.rows, server.market.admissions.is_private
    removed = server.federation.roster.removed(inbox.notes)
    updates = [
        replace(each, rows=rows[each.account], private=is_private(each.account))
        for each in inbox.updates()
        if each.account not in removed
    ]
    if server.federation.roster.may_leave:  # a simulation shows what a false size does to a policy
        updates = [_within_its_rows(each) for each in updates]
    return Collected(awarded, updates, failures | dict.fromkeys(removed, REMOVED))


def _within_its_rows(update: Update) -> Update:
    """Most policies weigh a model by its samples, which are the node's own word."""
    if (share := update.rows / max(update.samples, 1)) >= 1:
        return update
    loss_sum, importance = share * update.loss_sum, share * update.importance
    return replace(update, samples=update.rows, loss_sum=loss_sum, importance=importance)


@dataclass(frozen=True)
class Assessed(Collected):
    """`updates` now has only those that will be paid. `measures` are for the ledger."""

    measures: Sequence[Measure]


def assess(server: Server, collected: Collected) -> Assessed:
    """Show the policy all of the round's models. What it refuses is neither used nor paid."""
    awarded, updates, round = collected.awarded, collected.updates, collected.awarded.call.round
    found = server.policy.assess_round(round, awarded.start, updates)
    checks.check_assessments(found, updates, server.folder.settings.policy)
    refused = {account: each.refusal for account, each in found.items() if each.refusal}
    measures = [
        Measure(round, account, name, float(value))
        for account, each in found.items()
        for name, value in each.measures.items()
    ]
    accepted = [update for update in updates if update.account not in refused]
    return Assessed(awarded, accepted, {**collected.failures, **refused}, measures)


@dataclass(frozen=True)
class Aggregated:
    """The new global model, and for each accepted update its share and its outcome."""

    assessed: Assessed
    weights: Weights
    quorate: bool
    shares: Sequence[Share]
    outcomes: Sequence[Outcome]

    def prices(self) -> dict[str, int]:
        scores = {each.update.account: each.noise_score for each in self.outcomes}
        return self.assessed.awarded.auction.prices(scores, self.assessed.measures)


def aggregate(server: Server, assessed: Assessed) -> Aggregated:
    """Make the new model, and tell the policy how far each winner's lay from it.

    Without a quorum, or with no share above zero, the model stays as it was.
    """
    policy, trainable = server.policy, server.federation.learner.trainable
    call, start, updates = assessed.awarded.call, assessed.awarded.start, assessed.updates
    quorate = len(updates) >= policy.settings.quorum
    shares = policy.weigh(call.round, start, updates) if quorate else [0] * len(updates)
    used = [(update, share) for update, share in zip(updates, shares, strict=True) if share]
    weights = combine(policy.aggregator, start, used, trainable) if used else start
    # A lone model is its own average, at distance zero, so it is measured from the start.
    centre = weights if len(used) > 1 else start
    distances = [squared_distance(centre, update.weights(), trainable) for update in updates]
    noise = noise_scores(distances, [update.loss_sum for update in updates])
    utility = utilities([update.importance for update in updates], noise)
    outcomes = [
        Outcome(*row) for row in zip(updates, noise.tolist(), utility.tolist(), strict=True)
    ]
    if used:
        weights = policy.refine(start, weights, updates)
    policy.learn(call, outcomes)
    weights = policy.published_model(weights) if quorate else assessed.awarded.committed
    if quorate and policy.settings.fine_tune_epochs:
        weights = fine_tuned(weights, policy.setup, call.round)
    return Aggregated(assessed, weights, quorate, shares, outcomes)


def pay(server: Server, aggregated: Aggregated, scores: Scores | None) -> Round:
    """Price each award, sync the model to disk, and commit the round in one transaction.

    `scores` are the new model's, if it was evaluated in this round.
    """
    assessed, awarded, folder = aggregated.assessed, aggregated.assessed.awarded, server.folder
    round, prices = awarded.call.round, aggregated.prices()
    rows = zip(prices.items(), fractions(aggregated.shares), aggregated.outcomes, strict=True)
    payments = [
        Payment(round, account, price, None, part, outcome.noise_score, outcome.utility)
        for (account, price), part, outcome in rows
    ]
    payments += [
        Payment(round, award.account, 0, assessed.failures.get(award.account, OFFLINE))
        for award in awarded.auction.awards
        if award.account not in prices
    ]
    spent = folder.ledger.last_round().spent + sum(prices.values())
    entry = server.save_model(round, aggregated.weights, spent)
    if scores:
        entry = entry._replace(accuracy=scores.metrics.accuracy, loss=scores.metrics.loss)
        keep_scores(folder.path, round, scores)
    changed = dict(server.policy.estimated_noise().items() - server.estimates.items())
    estimates = [Estimate(round, *item) for item in changed.items()]
    known = server.valuations
    valued = [v for v in server.policy.valuations(round) if v[1:] != known.get(v.account, ())[1:]]
    state = server.policy.save()
    folder.ledger.commit_round(entry, payments, estimates, state, assessed.measures, valued)
    server.estimates.update(changed)
    known.update({each.account: each for each in valued})
    server.market.suspensions.note(payments)
    server.market.outbox.note(payments)
    folder.drop_old_models()
    awarded.inbox.clear()
    return entry
