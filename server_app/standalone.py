"""Standalone training, for the report: what the same data gives without a federation."""

import math
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
from flwr.serverapp import Grid

from fpin_core.base.progress import counted
from fpin_core.data.store import Samples
from fpin_core.learning.alone import best_alone, headline
from fpin_core.learning.model_file import read_model
from fpin_core.ledger.scores import Metrics
from fpin_core.protocol.messages import EVALUATE
from fpin_core.protocol.records import to_record
from mechanism.metrics import Tally
from server_app.report.alternatives import Alternative, Alternatives, Kind
from strategies import PaidFederation
from strategies.federation import Federation
from strategies.round.evaluation import reported_scores, usable_reports
from strategies.transport.broadcast import Broadcast

if TYPE_CHECKING:
    from client_app.simulation.world import World

MOST_SITES, SPREAD = 12, 5  # of a larger market, only so many train alone
MOST_WORK = 5 * 10**10  # samples × epochs × parameters: some ten seconds on one core


def on_the_server(federation: Federation, round: int) -> Alternatives:
    found = Alternatives(round=round, metric=headline(federation.learner.schema))
    if federation.validation:
        found.rows.append(_trained(federation, round, federation.validation, "validation"))
    return found


def on_nodes(
    grid: Grid, strategy: PaidFederation, volunteers: Collection[str], found: Alternatives
) -> None:
    """Those who have offered to. Each scores both models on the samples that it holds out."""
    server, learner = strategy.server, strategy.federation.learner
    members = server.federation.roster.connected(grid)
    if not (volunteers and server.sender.hold_out):
        return
    final = to_record(learner.travelling(read_model(strategy.ledger.model_file())))
    start = to_record(learner.starting_weights())
    question = Broadcast(server.sender, EVALUATE, found.round, strategy.settings.train_deadline)
    for account in sorted(members.keys() & volunteers):
        fields = {"data_schema": learner.schema, "details": True, "alone": True}
        question.ask(account, members[account], final, start, **fields)
    for account, reply in usable_reports(server, question.send(grid)).items():
        together = reported_scores([reply], learner.schema.classes)
        alone = reply.alone and reported_scores([reply.alone], learner.schema.classes)
        if together and alone:
            name, ours = members[account].label, together.metrics
            found.rows.append(
                Alternative(kind="site", name=name, metrics=alone.metrics, federation=ours)
            )


def in_simulation(world: "World", federation: Federation, found: Alternatives) -> None:
    """Unless the settings ask for all, it trains a spread of the sites, if that is quick."""
    settings, sizes = world.settings, np.array([len(own) for own in world.positions])
    everything = settings.alternatives == "all"
    holders = np.flatnonzero(sizes)
    sites = holders[np.argsort(-(sizes * (1 - world.rates))[holders], kind="stable")]
    if not everything and len(sites) > MOST_SITES:  # from the most right labels to the fewest
        sites = sites[np.linspace(0, len(sites) - 1, SPREAD).round().astype(int)]
    # The pool gets about as many passes over its samples as the winners made over theirs.
    epochs = math.ceil(settings.local_epochs * min(settings.winners / len(holders), 1))
    passes = found.round * (sizes[sites].sum() * settings.local_epochs + sizes.sum() * epochs)
    if not everything and float(passes) * _work_per_sample(federation) > MOST_WORK:
        found.left_out = len(holders) + 1
        return
    found.left_out = len(holders) - len(sites)
    for [client] in counted(sites.tolist(), 1, "Training sites alone"):
        own = world.shard(client).samples
        found.rows.append(_trained(federation, found.round, own, "site", world.accounts[client]))
    found.rows.append(_trained(federation, found.round, _pooled(world), "pooled", epochs=epochs))


def _trained(
    federation: Federation, rounds: int, train: Samples, kind: Kind, name: str = "", epochs: int = 0
) -> Alternative:
    learner, test = federation.learner, federation.test
    assert test
    logits = best_alone(learner, learner.starting_weights(), train, test, rounds, epochs)
    metrics = Metrics.of(Tally.of(logits, test.labels), learner.schema.classes)
    brief = metrics.model_copy(update={"confusion": {}})
    return Alternative(kind=kind, name=name, samples=len(train), metrics=brief)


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
