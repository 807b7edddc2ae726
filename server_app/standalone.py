"""Standalone training, for the report: what the same data gives without a federation."""

import math
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
from flwr.serverapp import Grid

from fpin_core.base.machine import on_all_cores
from fpin_core.base.progress import counted
from fpin_core.data.schema import FEW
from fpin_core.data.store import Samples, Store
from fpin_core.learning.alone import outputs_alone, takes_trees
from fpin_core.learning.model_file import read_model
from fpin_core.learning.objectives.objective import Objective
from fpin_core.protocol.messages import EVALUATE
from fpin_core.protocol.records import to_record
from mechanism.amounts import Errors
from mechanism.arrays import Floats
from mechanism.metrics import Tally
from server_app.report.alternatives import Alternative, Alternatives, Estimate, Kind, SiteScore
from strategies import PaidFederation
from strategies.federation import Federation
from strategies.round.evaluation import reported_scores, usable_reports
from strategies.transport.broadcast import Broadcast

if TYPE_CHECKING:
    from client_app.simulation.world import World

MOST_SITES, SPREAD = 12, 5  # of a larger market, only so many train alone
MOST_WORK = 5 * 10**10  # samples × epochs × parameters: some ten seconds on one core
MOST_TREE_WORK, TREE_OVERHEAD = 10**8, 3 * 10**5  # cells × classes: about a minute on one core


def on_the_server(federation: Federation, round: int) -> Alternatives:
    learner, test, own = federation.learner, federation.test, federation.validation
    found = Alternatives(
        round=round, metric=learner.objective.headline, trees=takes_trees(learner.schema)
    )
    if own and test:
        outputs = outputs_alone(learner, learner.starting_weights, own, test, round)
        found.rows.append(_row(federation, outputs, len(own), "validation"))
    return found


def on_nodes(
    grid: Grid, strategy: PaidFederation, volunteers: Collection[str], found: Alternatives
) -> None:
    """Each scores the model on the samples that it holds out, and `volunteers` their own too.

    If the server has a test set, only a volunteer that has been paid is sent the model.
    """
    server, learner = strategy.server, strategy.federation.learner
    members = server.federation.roster.connected(grid)
    paid = {each.account for each in strategy.ledger.payments() if not each.failure}
    final = to_record(learner.travelling(read_model(strategy.ledger.model_file())))
    start = to_record(learner.starting_weights())
    question = Broadcast(server.sender, EVALUATE, found.round, strategy.settings.train_deadline)
    for account in (
        members if server.sender.hold_out else sorted(members.keys() & paid & {*volunteers})
    ):
        alone = account in volunteers
        fields = {"data_schema": learner.schema, "details": True, "alone": alone}
        question.ask(account, members[account], final, start if alone else None, **fields)
    for account, reply in usable_reports(server, question.send(grid)).items():
        name, objective = members[account].label, learner.objective
        together = reported_scores([reply], objective)
        own = reply.alone and reported_scores([reply.alone], objective)
        if together and own:
            ours = together.metrics
            found.rows.append(
                Alternative(kind="site", name=name, metrics=own.metrics, federation=ours)
            )
        if reply.counted:
            tallies = reply.counted, reply.alone.counted if reply.alone else None
            found.sites.append(_site_score(objective, account, name, *tallies))


def in_simulation(
    world: "World", strategy: PaidFederation, store: Store, found: Alternatives
) -> None:
    """The test samples are those of the `store`."""
    federation = strategy.federation
    learner, test = federation.learner, federation.test
    assert test
    sites, epochs = _sites_to_train(world, federation, found)
    lessons = [world.shard(client).samples for client in sites] + [_pooled(world)] * bool(sites)

    def alone(place: int) -> Floats:
        own = epochs * (place == len(sites))
        return outputs_alone(
            learner, learner.starting_weights, lessons[place], test, found.round, own
        )

    if found.trees:  # the largest first, as it takes as long as the rest
        outputs = on_all_cores(alone, range(len(lessons))[::-1])[::-1]
    else:
        outputs = [alone(n) for [n] in counted(range(len(lessons)), 1, "Training sites alone")]
    for place, own in enumerate(lessons):
        kind: Kind = "site" if place < len(sites) else "pooled"
        name = world.accounts[sites[place]] if kind == "site" else ""
        found.rows.append(_row(federation, outputs[place], len(own), kind, name))
    learner.load(read_model(strategy.ledger.model_file()))
    ours, holders = learner.logits(test), world.holders_of(test, store)
    for client in np.unique(holders[holders >= 0]).tolist():
        rows, account = holders == client, world.accounts[client]
        both = [ours, *(outputs[place] for place, site in enumerate(sites) if site == client)]
        tallies = [learner.objective.tally(each[rows], test.labels[rows]) for each in both]
        found.sites.append(_site_score(learner.objective, account, account, *tallies))


def _sites_to_train(
    world: "World", federation: Federation, found: Alternatives
) -> tuple[list[int], int]:
    """A spread of them if that is quick, or all if the settings ask. With the pool's epochs."""
    settings, sizes = world.settings, np.array([len(own) for own in world.positions])
    everything, schema = settings.alternatives == "all", federation.learner.schema
    holders = np.flatnonzero(sizes)
    sites = holders[np.argsort(-(sizes * (1 - world.rates))[holders], kind="stable")]
    if not everything and len(sites) > MOST_SITES:  # from the most right labels to the fewest
        sites = sites[np.linspace(0, len(sites) - 1, SPREAD).round().astype(int)]
    # The pool gets about as many passes over its samples as the winners made over theirs.
    epochs = math.ceil(settings.local_epochs * min(settings.winners / len(holders), 1))
    if found.trees:
        cells = np.r_[sizes[sites], sizes.sum()] * schema.shape[0] + TREE_OVERHEAD
        is_slow = cells.sum() * (schema.outputs if schema.outputs > 2 else 1) > MOST_TREE_WORK
    else:
        passes = found.round * (sizes[sites].sum() * settings.local_epochs + sizes.sum() * epochs)
        is_slow = float(passes) * _work_per_sample(federation) > MOST_WORK
    if is_slow and not everything:
        found.left_out = len(holders) + 1
        return [], epochs
    found.left_out = len(holders) - len(sites)
    return sites.tolist(), epochs


def _row(
    federation: Federation, outputs: Floats, samples: int, kind: Kind, name: str = ""
) -> Alternative:
    assert federation.test
    objective = federation.learner.objective
    metrics = objective.scores([objective.tally(outputs, federation.test.labels)]).metrics
    brief = metrics.model_copy(update={"confusion": {}})
    return Alternative(kind=kind, name=name, samples=samples, metrics=brief)


def _site_score(
    objective: Objective,
    account: str,
    name: str,
    together: Tally | Errors,
    alone: Tally | Errors | None = None,
) -> SiteScore:
    def estimate(tally: Tally | Errors | None) -> Estimate | None:
        if tally is None or tally.samples < FEW:
            return None
        value = getattr(objective.scores([tally]).metrics, objective.headline)
        error = objective.standard_error(tally)
        return None if value is None or not math.isfinite(error) else Estimate(value, error)

    return SiteScore(
        account=account,
        name=name,
        samples=together.samples,
        federation=estimate(together),
        alone=estimate(alone),
    )


def _work_per_sample(federation: Federation) -> float:
    """A convolution uses its parameters at many places of a picture."""
    shape = federation.learner.schema.shape
    places = max(math.prod(shape[:2]) / 64, 1) if len(shape) == 3 else 1
    return places * sum(each.numel() for each in federation.learner.model.parameters())


def _pooled(world: "World") -> Samples:
    """As the clients store them, wrong labels included."""
    shards = [world.shard(client).samples for client in range(len(world.accounts))]
    labels = np.concatenate([each.labels for each in shards])
    if world.noise.to_images:
        return Samples.of(np.concatenate([each.read() for each in shards]), labels)
    return world.train.take(np.concatenate(world.positions)).relabelled(labels)
