"""Each simulated client training alone, and all of their data pooled."""

import math

import numpy as np

from fpin.base.progress import counted
from fpin.data.store import Samples
from fpin.report.alternatives import Alternatives
from fpin_lab.simulation.world import World
from server_app.alone import trained
from strategies.federation import Federation

MOST_SITES, SPREAD = 12, 5  # of a larger market, only so many train alone
MOST_WORK = 5 * 10**10  # samples × epochs × parameters: some ten seconds on one core


def train_alone(world: World, federation: Federation, found: Alternatives) -> None:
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
        found.rows.append(trained(federation, found.round, own, "site", world.accounts[client]))
    found.rows.append(trained(federation, found.round, _pooled(world), "pooled", epochs=epochs))


def _work_per_sample(federation: Federation) -> float:
    """A convolution uses its parameters at many places of a picture."""
    shape = federation.learner.schema.shape
    places = max(math.prod(shape[:2]) / 64, 1) if len(shape) == 3 else 1
    return places * sum(each.numel() for each in federation.learner.model.parameters())


def _pooled(world: World) -> Samples:
    """As the clients store them, wrong labels included."""
    shards = [world.shard(client).samples for client in range(len(world.accounts))]
    labels = np.concatenate([each.labels for each in shards])
    if world.noise.to_images:
        return Samples.of(np.concatenate([each.read() for each in shards]), labels)
    return world.train.take(np.concatenate(world.positions)).relabelled(labels)
