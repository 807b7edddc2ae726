"""Dealing samples out to clients. Each function returns positions in `labels`, per client."""

import numpy as np

from mechanism.arrays import Indices


def iid(
    labels: Indices, clients: int, size: int, alpha: float, rng: np.random.Generator
) -> list[Indices]:
    return list(rng.permutation(len(labels))[: clients * size].reshape(clients, size))


def dirichlet(
    labels: Indices, clients: int, size: int, alpha: float, rng: np.random.Generator
) -> list[Indices]:
    """Equal sizes, and a mix of classes drawn per client; a class that runs out is replaced."""
    pools = _by_class(rng.permutation(len(labels)), labels)
    left = np.array([len(pool) for pool in pools])
    shards = []
    for mix in rng.dirichlet(np.full(len(pools), alpha), clients):
        counts = np.zeros_like(left)
        while missing := size - counts.sum():
            odds = (mix + 1e-12) * (left > counts)
            counts = np.minimum(counts + rng.multinomial(missing, odds / odds.sum()), left)
        left -= counts
        taken = zip(pools, left, counts, strict=True)
        shards.append(np.concatenate([pool[at : at + count] for pool, at, count in taken]))
    return [shards[index] for index in rng.permutation(clients)]  # the last got the leftovers


def dirichlet_uneven(
    labels: Indices, clients: int, size: int, alpha: float, rng: np.random.Generator
) -> list[Indices]:
    """Each class is split among the clients by its own draw, so sizes differ and can be zero."""
    pieces = [
        np.split(pool, rng.multinomial(len(pool), rng.dirichlet([alpha] * clients)).cumsum()[:-1])
        for pool in _by_class(rng.permutation(len(labels))[: clients * size], labels)
    ]
    return [np.concatenate(own) for own in zip(*pieces, strict=True)]


def _by_class(positions: Indices, labels: Indices) -> list[Indices]:
    return [positions[labels[positions] == label] for label in np.unique(labels[positions])]


PARTITIONS = {"iid": iid, "dirichlet": dirichlet, "dirichlet-uneven": dirichlet_uneven}
